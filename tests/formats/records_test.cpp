#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>
#include <map>
#include <random>

#include "formats/file_index.hpp"
#include "formats/file_window.hpp"
#include "formats/scratch.hpp"

namespace tailrace::formats {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

/// Each source's bytes in each frame.
using Frames = std::map<std::uint64_t, std::map<std::uint32_t, std::string>>;

struct Indexed {
  Frames frames;
  std::vector<std::uint32_t> sources;
  std::string fault;
  std::string warning;
  std::vector<std::size_t> piece_sizes;
};

/// Reads a file as a file source does, and checks the order and numbering of its pieces.
Indexed read_indexed(const std::string& path, const Layout& layout,
                     const IndexLimits& limits = {}) {
  const os::File file = os::File::for_reading(path);
  FileIndex index(file, layout, limits);
  Indexed result{{}, index.sources(), index.fault(), index.warning(), {}};
  ScatterReader reader;
  Piece before;
  for (Piece piece; index.next(piece); before = piece) {
    const auto place = std::pair(piece.frame, piece.source);
    const auto place_before = std::pair(before.frame, before.source);
    EXPECT_TRUE(before.last ? before.runs.empty() || place > place_before : place == place_before);
    EXPECT_EQ(piece.index, before.last ? 0 : before.index + 1);
    std::string bytes(piece.size, '?');
    auto room = std::as_writable_bytes(std::span(bytes));
    for (const Run& run : piece.runs) {
      reader.add(run.offset, room.first(run.size));
      room = room.subspan(run.size);
    }
    reader.read(file);
    result.frames[piece.frame][piece.source] += bytes;
    result.piece_sizes.push_back(piece.size);
  }
  EXPECT_TRUE(before.last);
  return result;
}

Indexed index_bytes(const std::string& bytes, const Layout& layout = {},
                    const IndexLimits& limits = {}) {
  const Scratch scratch;
  return read_indexed(scratch.write("data.raw", bytes), layout, limits);
}

template <class T>
std::string with(std::string bytes, std::size_t offset, T value) {
  std::memcpy(&bytes.at(offset), &value, sizeof(value));
  return bytes;
}

std::string page(std::uint8_t link, std::uint32_t orbit, std::uint16_t size = 80) {
  std::string bytes = with<std::uint16_t>(std::string(size, '\0'), 0, 0x4007);
  bytes = with(with(bytes, 8, size), 10, size);
  return with(with(with<std::uint16_t>(bytes, 2, 100 + link), 12, link), 20, orbit);
}

std::string vdif_frame(std::uint32_t word0, std::uint32_t number, std::uint32_t size,
                       std::uint32_t thread, std::uint32_t station = 1) {
  const std::array words{word0, number, size / 8, thread << 16U | station};
  return with(std::string(std::max(size, 16U), 'v'), 0, words);
}

/// Records of a source byte and a frame byte.
const Layout two_bytes{
    .format = Format::records, .record_size = 2, .source = Field{}, .frame = {.offset = 1}};

std::string tiny(unsigned source, unsigned frame) {
  return {static_cast<char>(source), static_cast<char>(frame)};
}

std::vector<std::size_t> frame_sizes(const Frames& frames) {
  std::vector<std::size_t> sizes;
  for (const auto& frame : frames) {
    sizes.push_back(0);
    for (const auto& share : frame.second) sizes.back() += share.second.size();
  }
  return sizes;
}

class RealData : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(SHARED_DATA)) GTEST_SKIP() << SHARED_DATA " is absent";
  }
};

TEST_F(RealData, AliceFilesGiveTheirLinksOrbitsAndSizes) {
  const Indexed twelve = read_indexed(SHARED_DATA "/alice/12_links_2hbf.raw", {});
  EXPECT_EQ(twelve.fault + twelve.warning, "");
  EXPECT_THAT(twelve.sources, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  EXPECT_THAT(twelve.frames, ElementsAre(Key(1043926912), Key(1043926913)));
  EXPECT_THAT(frame_sizes(twelve.frames), ElementsAre(104080, 104080));

  const Indexed ten = read_indexed(SHARED_DATA "/alice/10_rdh.raw", {});
  EXPECT_THAT(ten.sources, ElementsAre(8));
  EXPECT_THAT(ten.frames, ElementsAre(Key(512), Key(513), Key(514), Key(515), Key(516)));
  EXPECT_THAT(frame_sizes(ten.frames), testing::Each(240));

  const std::string path = SHARED_DATA "/alice/tdh_no_data_ihw.raw";
  Indexed five = read_indexed(path, {});
  EXPECT_THAT(frame_sizes(five.frames), ElementsAre(5376, 5488, 5440, 5360, 5536));
  EXPECT_EQ(five.frames[202070528][11], contents_of(path).substr(0, 5376));
}

TEST_F(RealData, TwoAliceLinksWithOneIdAreRefusedUnlessTheSourceIsTheFrontEnd) {
  const std::string both = contents_of(SHARED_DATA "/alice/10_rdh.raw") +
                           contents_of(SHARED_DATA "/alice/12_links_2hbf.raw");
  EXPECT_THAT(index_bytes(both).fault, AllOf(HasSubstr("linkID 8"), HasSubstr("cruID 23,"),
                                             HasSubstr("cruID 183,"), HasSubstr("\"fee\"")));
  const Indexed by_fee = index_bytes(both, {.source_is_fee = true});
  EXPECT_EQ(by_fee.fault, "");
  EXPECT_EQ(by_fee.sources.size(), 13);
}

TEST_F(RealData, VdifFilesGiveTheirThreadsAndTimes) {
  constexpr std::uint64_t right = std::uint64_t{14363767} << 24U;
  constexpr std::uint64_t wrong = std::uint64_t{11383} << 24U;
  const Indexed sample = read_indexed(SHARED_DATA "/vdif/sample.vdif", {.format = Format::vdif});
  EXPECT_THAT(sample.sources, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(sample.frames, ElementsAre(Key(right), Key(right + 1)));
  EXPECT_THAT(frame_sizes(sample.frames), testing::Each(8 * 5032));

  Indexed faulty = read_indexed(SHARED_DATA "/vdif/sample_vlbi.vdif", {.format = Format::vdif});
  EXPECT_THAT(faulty.frames, ElementsAre(Key(wrong), Key(wrong + 1), Key(right), Key(right + 1)));
  EXPECT_THAT(faulty.frames[wrong], ElementsAre(Key(0), Key(2), Key(4), Key(6)));
}

TEST(Rdh, ABadPageIsNamedByFileOffsetAndCauseAndWhatCameBeforeIsKept) {
  const std::string good = page(1, 5);
  const std::vector<std::pair<std::string, std::string>> faults{
      {with<std::uint8_t>(good, 0, 5), "version is 5"},
      {with<std::uint8_t>(good, 1, 32), "header size is 32"},
      {with<std::uint16_t>(good, 8, 0), "next page is 0"},
      {page(1, 5, 8208), "next page is 8208"},
      {with<std::uint16_t>(good, 10, 96), "used size is 96"},
      {with<std::uint16_t>(good, 14, 0x1000), "cruID 0, end point 1"},
      {good.substr(0, 63), "truncated"},
      {good.substr(0, 79), "needs 80 bytes, and 79 remain"}};
  for (const auto& [bad, cause] : faults) {
    const Indexed found = index_bytes(good + good + bad);
    EXPECT_THAT(found.fault, AllOf(HasSubstr("data.raw: offset 160: "), HasSubstr(cause)));
    EXPECT_EQ(found.frames, (Frames{{5, {{1, good + good}}}}));
  }
}

TEST(Rdh, AnEmptyFileHasNoFramesAndNoFault) {
  const Indexed found = index_bytes("");
  EXPECT_TRUE(found.frames.empty());
  EXPECT_EQ(found.fault, "");
}

TEST(Rdh, SeveralFrontEndsOnOneLinkAreOneSourceWithAWarning) {
  const Indexed found = index_bytes(page(1, 5) + with<std::uint16_t>(page(1, 5), 2, 7));
  EXPECT_EQ(found.fault, "");
  EXPECT_THAT(found.warning, HasSubstr("feeId 101 and feeId 7"));
  EXPECT_THAT(frame_sizes(found.frames), ElementsAre(160));
}

TEST(Rdh, OrbitsAreGroupedFromTheFirstFrameAndMayNotPrecedeIt) {
  const Indexed found = index_bytes(page(0, 100) + page(0, 131) + page(0, 132) + page(1, 99),
                                    {.first_frame = 100, .frame_length = 32});
  EXPECT_THAT(found.frames, ElementsAre(Key(0), Key(1)));
  EXPECT_THAT(frame_sizes(found.frames), ElementsAre(160, 80));
  EXPECT_THAT(found.sources, ElementsAre(0));
  EXPECT_THAT(found.fault, HasSubstr("offset 240: orbit 99 comes before `first_frame`"));
  EXPECT_THAT(index_bytes(page(0, 99), {.first_frame = 100}).fault, HasSubstr("offset 0: orbit"));
}

TEST(Rdh, TheOrbitIsWidenedWhicheverSideOfTheWrapComesFirstOnDisk) {
  const std::string before = page(0, 0xffffffff) + page(0, 0);
  const std::string after = page(1, 0) + page(1, 1);
  for (const std::string& bytes : {before + after, after + before}) {
    Indexed found = index_bytes(bytes);
    EXPECT_THAT(found.frames, ElementsAre(Key(0xffffffff), Key(0x100000000), Key(0x100000001)));
    EXPECT_THAT(found.frames[0x100000000], ElementsAre(Key(0), Key(1)));
    EXPECT_THAT(index_bytes(bytes, {.first_frame = 0xfffffffe}).frames,
                ElementsAre(Key(1), Key(2), Key(3)));
  }
}

TEST(Vdif, LegacyFramesMayBeShorterThanAFullHeader) {
  constexpr std::uint32_t legacy = 1U << 30U;
  const Indexed found = index_bytes(vdif_frame(legacy | 2, 7, 24, 3) + vdif_frame(2, 8, 24, 3),
                                    {.format = Format::vdif});
  EXPECT_THAT(found.frames, ElementsAre(Key((2 << 24) + 7)));
  EXPECT_THAT(found.fault, HasSubstr("offset 24: the VDIF frame length is 24 bytes"));
}

TEST(Vdif, TwoStationsOnOneThreadAreRefusedButInvalidFramesHaveNoStation) {
  constexpr std::uint32_t invalid = 1U << 31U;
  const Indexed found = index_bytes(
      vdif_frame(invalid, 0, 32, 3, 0) + vdif_frame(0, 1, 32, 3, 5) + vdif_frame(0, 1, 32, 3, 6),
      {.format = Format::vdif});
  EXPECT_THAT(found.frames, ElementsAre(Key(0), Key(1)));
  EXPECT_THAT(found.fault, HasSubstr("offset 64: stations 5 and 6 both use thread id 3"));
}

TEST(Records, AFieldIsShiftedAndThenMasked) {
  const std::array<std::uint8_t, 9> bytes{0, 0x12, 0x34, 0x56, 0x78, 0x9a, 0xbc, 0xde, 0xf0};
  EXPECT_EQ((Field{1, 2, false}.read(bytes_of(bytes))), 0x3412);
  EXPECT_EQ((Field{1, 4, true}.read(bytes_of(bytes))), 0x12345678);
  EXPECT_EQ((Field{1, 8, true}.read(bytes_of(bytes))), 0x123456789abcdef0);
  EXPECT_EQ((Field{1, 4, true, 12, 0xff}.read(bytes_of(bytes))), 0x45);
  EXPECT_EQ((Field{1, 4, true, 12, 0xff}.bits()), 8);
  EXPECT_EQ((Field{1, 4, true, 12}.bits()), 20);
}

TEST(Records, ALengthFieldIsScaledAndMustCoverTheFields) {
  Layout layout{.format = Format::records, .length = Field{}, .frame = {.offset = 2}};
  const Indexed plain = index_bytes("\4.\1a\3.\2\2.\3", layout);
  EXPECT_EQ(plain.frames, (Frames{{1, {{0, "\4.\1a"}}}, {2, {{0, "\3.\2"}}}}));
  EXPECT_THAT(plain.fault, HasSubstr("offset 7: the record's length is 2 bytes"));
  layout.length_scale = 2;
  layout.length_add = 3;
  EXPECT_THAT(frame_sizes(index_bytes("\1.\1ab\2.\2abcd", layout).frames), ElementsAre(5, 7));
}

TEST(Records, ThoseThatCannotBeSentAreFaults) {
  const Layout wide{.format = Format::records, .record_size = 8, .source = Field{.size = 8}};
  EXPECT_THAT(index_bytes("12345678", wide).fault, HasSubstr("does not fit in 32 bits"));
  EXPECT_THAT(index_bytes(page(0, 0, 4096), {}, {.record_size = 1024}).fault,
              HasSubstr("more than the 1 KiB that `memory` allows"));
}

TEST(Records, NarrowIdsAreWidenedOverManyWrapsInAnyArrangementOfSources) {
  for (const unsigned block : {1U, 7U, 300U, 900U}) {
    std::string bytes;
    Frames expected;
    for (unsigned first = 0; first < 900; first += block) {
      for (unsigned source = 0; source < 3; ++source) {
        for (unsigned frame = 200 + first; frame < 200 + first + block; ++frame) {
          bytes += expected[frame][source] = tiny(source, frame);
        }
      }
    }
    EXPECT_EQ(index_bytes(bytes, two_bytes).frames, expected) << "in blocks of " << block;
  }
}

TEST(Records, ASourceThatJoinsLateOrIsLongSilentKeepsStepWithTheOthers) {
  std::string bytes;
  Frames expected;
  for (unsigned frame = 0; frame < 1000; ++frame) {
    bytes += expected[frame][0] = tiny(0, frame);
    if (frame % 200 == 0) bytes += expected[frame][1] = tiny(1, frame);
    if (frame >= 512) bytes += expected[frame][2] = tiny(2, frame);
  }
  EXPECT_EQ(index_bytes(bytes, two_bytes).frames, expected);
}

TEST(Records, ALongJumpIsNotMistakenForTheTimeBeforeAWrap) {
  EXPECT_THAT(index_bytes(tiny(0, 1) + tiny(0, 200), two_bytes).frames,
              ElementsAre(Key(1), Key(200)));
}

TEST(FileIndex, GivesEveryShareInOrderWhateverTheOrderOnDiskAndTheLimits) {
  EXPECT_TRUE(rc::check([] {
    std::minstd_rand random(*rc::gen::arbitrary<std::uint32_t>());
    std::string bytes;
    Frames expected;
    for (std::uint32_t count = *rc::gen::inRange(0U, 600U); count != 0; --count) {
      const auto link = static_cast<std::uint8_t>(random() % 3);
      const auto orbit = static_cast<std::uint32_t>(random() % 4);
      const auto size = static_cast<std::uint16_t>(random() % 20 == 0 ? 8192 : 64 + random() % 64);
      const std::string record = with(page(link, orbit, size), 32, count);
      bytes += record;
      expected[orbit][link] += record;
    }
    const IndexLimits limits{.piece_size = *rc::gen::element<std::size_t>(1, 9000, 1 << 20),
                             .runs_in_memory = *rc::gen::element<std::size_t>(2, 50, 1000)};
    const Indexed found = index_bytes(bytes, {}, limits);
    RC_ASSERT((found.frames == expected));
    for (const std::size_t size : found.piece_sizes) {
      RC_ASSERT(size <= std::max<std::size_t>(limits.piece_size, 8192));
    }
  }));
}

TEST(FileIndex, CutsALargeShareAtRecordBoundaries) {
  const std::string bytes = page(0, 0) + page(0, 0) + page(0, 0) + page(0, 0, 400) + page(0, 0);
  EXPECT_THAT(index_bytes(bytes, {}, {.piece_size = 200}).piece_sizes,
              ElementsAre(160, 80, 400, 80));
}

TEST(Sorter, SortsMoreStretchesThanItCanMergeAtOnce) {
  std::minstd_rand random(1);
  std::vector<std::uint64_t> expected(70'000);
  Sorter<std::uint64_t> sorter(200);
  for (std::uint64_t& item : expected) sorter.add(item = random() % 50'000);
  sorter.finish();
  std::vector<std::uint64_t> found;
  for (; sorter.front() != nullptr; sorter.pop()) found.push_back(*sorter.front());
  std::sort(expected.begin(), expected.end());
  EXPECT_EQ(found, expected);
}

TEST(ScatterReader, SaysSoWhenTheFileHasShrunk) {
  const Scratch scratch;
  const os::File file = os::File::for_reading(scratch.write("short.raw", "abc"));
  std::array<std::byte, 4> place{};
  ScatterReader reader;
  reader.add(1, place);
  EXPECT_THAT([&] { reader.read(file); },
              testing::ThrowsMessage<InputError>(HasSubstr("short.raw: offset 3")));
}

}  // namespace
}  // namespace tailrace::formats

// Real and made-up data files, from a file source to a recording and out again.

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using testing::HasSubstr;

/// The bytes that each source has in each frame, worked out here from the records' own headers.
using Shares = std::map<std::uint32_t, std::map<std::uint64_t, std::string>>;

std::uint64_t little_endian(const std::string& bytes, std::size_t at, std::size_t width) {
  std::uint64_t value = 0;
  while (width-- > 0) value = value << 8U | static_cast<unsigned char>(bytes.at(at + width));
  return value;
}

Shares split_file(const std::string& bytes, const std::string& format) {
  Shares shares;
  for (std::size_t at = 0, size = 0; at < bytes.size(); at += size) {
    const auto field = [&](std::size_t offset, std::size_t width) {
      return little_endian(bytes, at + offset, width);
    };
    const bool rdh = format == "rdh";
    size = rdh ? field(8, 2) : field(8, 3) * 8;
    const auto source = static_cast<std::uint32_t>(rdh ? field(12, 1) : field(14, 2) & 0x3FFU);
    const std::uint64_t frame =
        rdh ? field(20, 4) : (field(0, 4) & 0x3FFFFFFFU) << 24U | field(4, 3);
    shares[source][frame] += bytes.substr(at, size);
  }
  return shares;
}

std::string rdh_page(int link, int orbit) {
  std::string page(256, static_cast<char>(link * 16 + orbit));
  page.replace(0, 64, 64, '\0');
  page[0] = 7;
  page[1] = 64;
  page[2] = page[12] = static_cast<char>(link);
  page[9] = page[11] = page[38] = 1;
  page[20] = static_cast<char>(orbit);
  return page;
}

std::string pipeline(const std::string& source_keys, int readouts = 1, int builders = 1) {
  return stock("readout", "file-source", fmt::format("{}; replicas = {}", source_keys, readouts)) +
         stock("builder", "builder", fmt::format("replicas = {}; timeout = '20s'", builders)) +
         store() + channel("readout", "builder", "pattern = 'by-frame'") +
         channel("builder", "store");
}

struct Data : RunTest {
  void expect_recorded(const Shares& shares, const std::string& recording = "out.tlr") const {
    for (const auto& [source, by_frame] : shares) {
      std::string bytes;
      for (const auto& [frame, share] : by_frame) bytes += share;
      EXPECT_TRUE(extract(source, recording) == bytes) << "source " << source << " differs";
    }
  }
};

struct Frame {
  std::uint64_t id;
  std::uint64_t bytes;
  std::string sources;
  std::string missing = "[]";
};

struct Sample {
  std::string name;
  std::string file;
  std::string format;
  std::vector<Frame> frames;
};

std::ostream& operator<<(std::ostream& out, const Sample& sample) { return out << sample.name; }

std::vector<Sample> samples() {
  const std::string links = "[0,1,2,3,4,5,6,7,8,9,10,11]";
  const std::string threads = "[0,1,2,3,4,5,6,7]";
  const std::string even = "[0,2,4,6]";
  const std::string odd = "[1,3,5,7]";
  constexpr std::uint64_t right = std::uint64_t{14363767} << 24U;
  constexpr std::uint64_t wrong = std::uint64_t{11383} << 24U;
  return {{"TwelveLinks",
           "alice/12_links_2hbf.raw",
           "rdh",
           {{1043926912, 104080, links}, {1043926913, 104080, links}}},
          {"TenPages",
           "alice/10_rdh.raw",
           "rdh",
           {{512, 240, "[8]"},
            {513, 240, "[8]"},
            {514, 240, "[8]"},
            {515, 240, "[8]"},
            {516, 240, "[8]"}}},
          {"NoData",
           "alice/tdh_no_data_ihw.raw",
           "rdh",
           {{202070528, 5376, "[11]"},
            {202070529, 5488, "[11]"},
            {202070530, 5440, "[11]"},
            {202070531, 5360, "[11]"},
            {202070532, 5536, "[11]"}}},
          {"Telescope",
           "vdif/sample.vdif",
           "vdif",
           {{right, 40256, threads}, {right + 1, 40256, threads}}},
          {"ClockFault",
           "vdif/sample_vlbi.vdif",
           "vdif",
           {{wrong, 20128, even, odd},
            {wrong + 1, 20128, even, odd},
            {right, 20128, odd, even},
            {right + 1, 20128, odd, even}}}};
}

struct RealData : Data, testing::WithParamInterface<std::tuple<Sample, bool>> {};

TEST_P(RealData, GivesTheKnownFramesWithAnyNumberOfReplicas) {
  if (!std::filesystem::exists(SHARED_DATA)) GTEST_SKIP() << SHARED_DATA << " is absent";
  const auto& [sample, threads] = GetParam();
  const std::string file = SHARED_DATA "/" + sample.file;
  const Shares shares = split_file(read_file(file), sample.format);
  for (int shape = 0; shape < 12; ++shape) {
    const std::string topology =
        pipeline(fmt::format("path = '{}'; format = '{}'", file, sample.format), 1 + shape / 3,
                 1 + shape % 3);
    SCOPED_TRACE(topology);
    const Ended ended = run(topology, threads ? Words{"--threads"} : Words{});
    ASSERT_EXIT_STATUS(ended, 0);
    const std::vector<Json> found = frames();
    ASSERT_EQ(found.size(), sample.frames.size());
    for (std::size_t at = 0; at < found.size(); ++at) {
      const Frame& known = sample.frames[at];
      EXPECT_EQ(found[at].number("frame"), known.id);
      EXPECT_EQ(found[at].number("bytes"), known.bytes);
      EXPECT_EQ(found[at].dump("sources"), known.sources);
      EXPECT_EQ(found[at].dump("missing"), known.missing);
      EXPECT_EQ(found[at].dump("complete"), known.missing == "[]" ? "true" : "false");
    }
    const bool whole = sample.frames[0].missing == "[]";
    EXPECT_EQ(report().number("frames/complete"), whole ? found.size() : 0);
    EXPECT_EQ(report().number("frames/incomplete"), whole ? 0 : found.size());
    expect_recorded(shares);
  }
}

INSTANTIATE_TEST_SUITE_P(Files, RealData,
                         testing::Combine(testing::ValuesIn(samples()), testing::Bool()),
                         [](const auto& each) {
                           return std::get<0>(each.param).name +
                                  (std::get<1>(each.param) ? "InThreads" : "InProcesses");
                         });

std::string ten_orbits_of_two_links() {
  std::string bytes;
  for (int page = 0; page < 20; ++page) bytes += rdh_page(page % 2, page / 2);
  return bytes;
}

TEST_F(Data, SurvivesCompressionReplayAndDecompression) {
  const std::string bytes = ten_orbits_of_two_links();
  write("in.raw", bytes);
  for (const std::string codec : {"zstd", "lz4"}) {
    const Ended packed = run(
        stock("readout", "file-source", "path = 'in.raw'; format = 'rdh'") +
            stock("builder", "builder") + stock("pack", "compress", "replicas = 2") + store() +
            channel("readout", "builder") + channel("builder", "pack") + channel("pack", "store"),
        {"--set", "pack.codec=" + codec, "--set", "store.path=packed.tlr"});
    ASSERT_EXIT_STATUS(packed, 0);
    EXPECT_LT(report().device("store").number("bytes_in"), bytes.size() / 2);
    expect_recorded(split_file(bytes, "rdh"), "packed.tlr");

    const Ended unpacked =
        run(stock("again", "replay", "path = 'packed.tlr'") + stock("unpack", "decompress") +
            store() + channel("again", "unpack") + channel("unpack", "store"));
    ASSERT_EXIT_STATUS(unpacked, 0);
    EXPECT_EQ(report().device("store").number("bytes_in"), bytes.size());
    EXPECT_EQ(report().number("frames/complete"), 10U);
    expect_recorded(split_file(bytes, "rdh"));
  }
}

const std::string record_keys =
    "path = 'in.raw'; format = 'records'; source = { offset = 0, type = 'u16le' }; "
    "frame = { offset = 2, type = 'u16be' }; record_size = ";

std::string record(int source, int frame, std::size_t size) {
  return std::string{static_cast<char>(source), 0, static_cast<char>(frame / 256),
                     static_cast<char>(frame % 256)} +
         std::string(size - 4, static_cast<char>(source + frame));
}

TEST_F(Data, DescribedRecordsAreSortedIntoFrames) {
  Shares shares;
  std::string bytes;
  for (int at = 0; at < 900; ++at) {
    const int frame = 299 - at % 300;
    bytes += shares[at / 300][frame] = record(at / 300, frame, 512);
  }
  write("in.raw", bytes);
  const Ended ended = run(pipeline(record_keys + "512", 2, 2));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().number("frames/complete"), 300U);
  expect_recorded(shares);
}

TEST_F(Data, AFileTenTimesAllPoolsRunsInFlatMemory) {
  constexpr std::uint64_t pools = 3 * (std::uint64_t{4} << 20U);
  const auto peak_for = [&](int frame_count) {
    std::ofstream file(path("in.raw"), std::ios::binary);
    for (int at = 0; at < 4 * frame_count; ++at) file << record(at % 4, at / 4, 32768);
    file.close();
    const Ended ended = run(pipeline(record_keys + "32768"),
                            {"--set", "readout.memory=4MiB", "--set", "builder.memory=4MiB",
                             "--set", "store.memory=4MiB", "--set", "store.path=/dev/null"});
    EXPECT_EQ(ended.status, 0) << ended.err;
    EXPECT_EQ(report().number("frames/complete"), static_cast<std::uint64_t>(frame_count));
    return ended.peak_bytes;
  };
  const std::uint64_t small = peak_for(100);
  EXPECT_LT(peak_for(1000), small + pools);
  EXPECT_GE(report().device("store").number("bytes_in"), 10 * pools);
}

TEST_F(Data, WhatCameBeforeTheDamageIsRecorded) {
  const std::string bytes = ten_orbits_of_two_links();
  constexpr std::size_t damage = std::size_t{12} * 256;
  std::string corrupt = bytes;
  corrupt.replace(damage, 12, 12, '\0');
  for (const std::string& damaged : {bytes.substr(0, damage + 100), corrupt}) {
    write("in.raw", damaged);
    const Ended ended =
        run(pipeline("path = 'in.raw'; format = 'rdh'; restart = 'on-failure'", 3, 2));
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.err, HasSubstr("in.raw"));
    EXPECT_EQ(occurrences(ended.err, std::to_string(damage)), 1U) << ended.err;
    EXPECT_EQ(report().number("frames/complete"), 6U);
    EXPECT_EQ(report().number("restarts"), 0U);
    expect_recorded(split_file(bytes.substr(0, damage), "rdh"));
  }
}

TEST_F(Data, AFullDiskFailsTheRun) {
  write("in.raw", ten_orbits_of_two_links());
  for (const Words& more : {Words{"--set", "store.path=/dev/full"},
                            Words{"--set", "store.path=/dev/full", "--threads"}}) {
    const Ended ended = run(pipeline("path = 'in.raw'; format = 'rdh'"), more);
    EXPECT_EQ(ended.status, 1);
    EXPECT_THAT(ended.err, HasSubstr("No space left"));
    EXPECT_EQ(report().device("store").text("state"), "failed");
  }
  const Ended unreported = tailrace({"run", "t.toml", "--report", "/dev/full"});
  EXPECT_EQ(unreported.status, 1);
  EXPECT_THAT(unreported.err, HasSubstr("cannot write the report"));
}

}  // namespace
}  // namespace tailrace::test

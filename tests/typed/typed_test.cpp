#include <numeric>

#include "typed/fixture.hpp"

namespace tailrace::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Links, TypedLink, OverEveryLink::schemes(), OverEveryLink::label);

TEST_P(TypedLink, AStructIsFilledAndReadInPlace) {
  auto calibration = make<Calibration>(node).value();
  EXPECT_EQ(calibration->version, 3);
  EXPECT_EQ(calibration->gains[50], 0);
  calibration->gains[99] = 1.5F;
  Calibration* const senders = &*calibration;

  const Message got = pass(to_message({.source = 2, .frame = 7}, std::move(calibration)));
  EXPECT_EQ(got[0].header.frame, 7U);
  EXPECT_EQ(got[0].header.type, type_id<Calibration>);
  const Calibration& seen = read<Calibration>(got);
  EXPECT_EQ(seen.gains[99], 1.5F);
  senders->version = 4;  // Only the very same memory would show this.
  EXPECT_EQ(static_cast<const volatile int&>(seen.version), 4);
  EXPECT_EQ(bytes_copied(), 0U);
  EXPECT_ERROR(to_message({}, std::move(calibration)), "sent already");
}

TEST_P(TypedLink, SpansOfAnyLengthKeepTheirType) {
  for (const std::size_t count : {0, 1, 4, 5, 10'000}) {
    auto tracks = make<Track[]>(node, count).value();
    for (std::size_t i = 0; i < count; ++i) tracks[i] = {static_cast<double>(i), 0, 0};
    const Message got = pass(to_message({}, std::move(tracks)));
    const std::span<const Track> seen = read<Track[]>(got);
    ASSERT_EQ(seen.size(), count);
    EXPECT_TRUE(count == 0 || seen.back().pt == static_cast<double>(count - 1));
  }
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_P(TypedLink, AnArrayKeepsItsShapeInRowMajorOrder) {
  auto cube = make<Array<int, 3>>(node, {4, 5, 6}).value();
  std::iota(cube->begin(), cube->end(), 0);
  cube(3, 4, 5) = -1;
  Message got = pass(to_message({}, std::move(cube)));
  const Array<const int, 3> seen = edit<Array<int, 3>>(got);
  EXPECT_THAT(seen.shape(), ElementsAre(4, 5, 6));
  EXPECT_EQ(seen(1, 2, 3), 30 + 12 + 3);
  EXPECT_EQ(seen.data()[119], -1);
  EXPECT_EQ(bytes_copied(), 0U);

  got = pass(to_message({}, make<Array<char, 6>>(node, {1, 2, 3, 0, 5, 1LL << 40}).value()));
  const auto empty = read<Array<char, 6>>(got);
  EXPECT_EQ(empty.size(), 0U);
  EXPECT_EQ(empty.extent(5), 1ULL << 40);
}

TEST_P(TypedLink, AReceiverEditsInPlaceUnlessThePayloadIsShared) {
  Message got = pass(to_message({}, make<Calibration>(node).value()));
  edit<Calibration>(got).version = 9;
  Message again = pass(got.share());
  EXPECT_EQ(read<Calibration>(again).version, 9);
  EXPECT_ERROR(edit<Calibration>(again), "read-only");
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_P(TypedLink, ASliceIsLabelledWithNoCopy) {
  Buffer whole = node.allocate(4000).value();
  const float mark = 2.5F;
  std::memcpy(&whole.bytes()[400], &mark, sizeof mark);
  const Message got = pass(to_message<float[]>({}, whole.slice(400, 800)));
  EXPECT_EQ(read<float[]>(got).size(), 200U);
  EXPECT_EQ(read<float[]>(got)[0], mark);
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_P(TypedLink, ReadingAsAnythingElseIsAnError) {
  Message got = pass(to_message({.source = 2, .frame = 7}, make<Track[]>(node, 10).value()));
  EXPECT_ERROR(read<Track>(got),
               "source 2 in frame 7 as physics::Track: it holds physics::Track[]");
  EXPECT_ERROR(edit<double[]>(got), "another name, size or alignment");

  Part part{got[0].header, got[0].payload.slice(0, 100)};
  EXPECT_ERROR(read<Track[]>(part), "100 bytes are not a multiple of 24");
  const Message odd = pass({part.header, got[0].payload.slice(4, 120)});
  EXPECT_ERROR(read<Track[]>(odd), "not aligned to 8 bytes");
  part.header.type = type_id<Track>;
  EXPECT_ERROR(read<Track>(part), "it has 100 bytes, not 24");
  part.header.encoding = Encoding::lz4;
  EXPECT_ERROR(read<Track>(part), "still compressed with lz4");
  part.header = {};
  EXPECT_ERROR(read<Track>(part), "gives no type");
  part.header = {.flags = flag::missing};
  EXPECT_ERROR(read<Track>(part), "a source that is missing");

  got.append(to_message({}, make<Array<float, 2>>(node, {2, 2}).value()));
  EXPECT_ERROR(read<Track[]>(got), "has 2 parts");
  EXPECT_ERROR((read<Array<float, 3>>(got[1])), "it holds Array<f32, 2>");
  got = {};
  EXPECT_ERROR(read<Track[]>(got), "has 0 parts");
}

TEST_F(TypedNode, BytesThatCannotBeTheTypeAreNotLabelledAndNotLost) {
  Buffer bytes = node.allocate(1001).value();
  EXPECT_ERROR(to_message<int[]>({}, std::move(bytes)), "not a multiple of 4");
  EXPECT_ERROR((to_message<Array<int, 1>>({}, std::move(bytes))), "cannot read a part as Array");
  EXPECT_ERROR(to_message<char[]>({.encoding = Encoding::zstd}, std::move(bytes)), "compressed");
  bytes.split(1);
  EXPECT_ERROR(to_message<int[]>({}, std::move(bytes)), "not aligned");
  EXPECT_EQ(bytes.size(), 1000U);
}

TEST_F(TypedNode, AHeaderThatIsUsedAgainSaysWhatTheNewPayloadIs) {
  const Header old{.flags = flag::packed | flag::late, .encoding = Encoding::zstd, .type = 5};
  const Message message = to_message(old, make<int>(node).value());
  EXPECT_EQ(read<int>(message), 0);
  EXPECT_EQ(message[0].header.flags, flag::late);
}

TEST_F(TypedNode, ASpanRunsInitialisersAndGivesBackItsUnusedEnd) {
  auto many = make<Calibration[]>(node, 100).value();
  EXPECT_EQ(many[99].version, 3);
  EXPECT_ERROR(many.truncate(101), "cannot keep 101 elements of a span of 100");
  many.truncate(2);
  EXPECT_EQ(many->size(), 2U);
  EXPECT_EQ(allocated(), 2 * sizeof(Calibration));
}

TEST_F(TypedNode, SizesThatOverflowOrDoNotFitAreRefused) {
  EXPECT_THAT(make<double[]>(node, (1ULL << 61) + 1).reason(), HasSubstr("overflows"));
  EXPECT_EQ(make<double[]>(node, mib).status(), Status::too_large);
  using Cube = Array<char, 3>;
  EXPECT_THAT(make<Cube>(node, {1LL << 32, 1LL << 32, 1}).reason(), HasSubstr("overflows"));
  EXPECT_EQ(make<Cube>(node, {0, 1LL << 32, 1LL << 32}).status(), Status::too_large);
  EXPECT_EQ(make<Cube>(node, {-1, 1, 1}).status(), Status::too_large);
  const Buffer all = node.allocate(mib).value();
  EXPECT_EQ(make<Calibration>(node, Deadline::immediate()).status(), Status::would_block);
}

TEST_F(TypedNode, AnArraysPrefixIsAsDocumentedAndIsValidated) {
  using Image = Array<std::uint16_t, 2>;
  Message message = to_message({}, make<Image>(node, {3, 50}).value());
  Buffer& payload = message[0].payload;
  const std::array<std::uint64_t, 8> sound{0x00000002'41524c54, 2, 3, 50};
  ASSERT_EQ(payload.size(), 64U + 300);
  EXPECT_EQ(std::memcmp(payload.view().data(), sound.data(), 64), 0);

  const auto read_with = [&](std::size_t word, std::uint64_t value) {
    std::array<std::uint64_t, 8> prefix = sound;
    prefix[word] = value;
    std::memcpy(payload.bytes().data(), prefix.data(), 64);
    read<Image>(message);
  };
  EXPECT_ERROR(read_with(0, 0x00000002'00000000), "does not begin with an array's prefix");
  EXPECT_ERROR(read_with(0, 0x00000007'41524c54), "gives 7 dimensions");
  EXPECT_ERROR(read_with(1, 4), "elements of 4 bytes");
  EXPECT_ERROR(read_with(2, 4), "364 bytes, and the prefix with 4 x 50 elements would have 464");
  EXPECT_ERROR(read_with(2, (1ULL << 63) + 3), "overflows");  // It would wrap to the right size.
  EXPECT_ERROR(read_with(7, 1), "more extents than dimensions");
  payload.truncate(63);
  EXPECT_ERROR(read<Image>(message), "too few");
}

}  // namespace
}  // namespace tailrace::test

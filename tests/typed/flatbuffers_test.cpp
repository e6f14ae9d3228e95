#include <tailrace/flatbuffers.hpp>

#include "flatbuffers_event_generated.h"
#include "typed/fixture.hpp"

namespace tailrace::test {
namespace {

static_assert(type_id<demo::Event> == 0xca1b8a46U);

/// Each cluster has a hundred energies, all equal to its place.
flatbuffers::Offset<demo::Event> build_event(FlatBuilder& builder, std::size_t count) {
  std::vector<flatbuffers::Offset<demo::Cluster>> clusters;
  while (clusters.size() < count) {
    const std::vector<float> energies(100, static_cast<float>(clusters.size()));
    clusters.push_back(demo::CreateClusterDirect(builder, "barrel", &energies));
  }
  return demo::CreateEventDirect(builder, 42, &clusters);
}

float last_energy(const Part& part) {
  const auto& clusters = *read<demo::Event>(part).clusters();
  return clusters[clusters.size() - 1]->energies()->Get(99);
}

TEST_P(TypedLink, FlatBuffersAreBuiltAndReadInPlace) {
  FlatBuilder builder(node);
  const auto root = build_event(builder, 100);
  const void* const end = builder.GetCurrentBufferPointer() + builder.GetSize();
  Message message = builder.finish({.frame = 7}, root, demo::EventIdentifier());
  EXPECT_EQ(message[0].payload.view().data() + message[0].payload.size(), end);

  Message first = pass(std::move(message));
  const Message second = pass(builder.finish({}, build_event(builder, 2)));
  const Message tiny = pass(builder.finish({}, demo::CreateCluster(builder)));
  EXPECT_EQ(last_energy(first[0]), 99);
  EXPECT_EQ(last_energy(second[0]), 1);
  EXPECT_EQ(read<demo::Cluster>(tiny).detector(), nullptr);
  EXPECT_TRUE(demo::EventBufferHasIdentifier(first[0].payload.view().data()));
  EXPECT_TRUE(edit<demo::Event>(first).mutate_number(43));
  EXPECT_EQ(read<demo::Event>(first).number(), 43U);
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_F(TypedNode, AFlatBufferThatOutgrowsItsCapacityIsMovedAndCounted) {
  {
    FlatBuilder builder(node, 0);
    const Message message = builder.finish({}, build_event(builder, 100));
    EXPECT_EQ(last_energy(message[0]), 99);
    EXPECT_GT(node.stats().bytes_copied, 20 * kib);
    build_event(builder, 10);  // Never finished.
  }
  EXPECT_EQ(allocated(), 0U);
}

TEST_F(TypedNode, ABuilderThatFindsNoMemoryIsEmptyAndUsable) {
  FlatBuilder builder(node);
  EXPECT_ERROR(build_event(builder, 3000), "no room for");
  EXPECT_EQ(builder.GetSize(), 0U);
  EXPECT_EQ(allocated(), 0U);
  const Message message = builder.finish({}, build_event(builder, 3));
  EXPECT_EQ(last_energy(message[0]), 2);

  FlatBuilder huge(node, SIZE_MAX);
  EXPECT_ERROR(build_event(huge, 1), "under 2 GiB");
}

TEST_F(TypedNode, ABuilderRefusesARootThatItCannotFinish) {
  FlatBuilder builder(node);
  auto root = build_event(builder, 1);
  builder.finish({}, root);
  EXPECT_ERROR(builder.finish({}, root), "not in this builder");
  root = build_event(builder, 1);
  builder.Finish(root);
  EXPECT_ERROR(builder.finish({}, root), "finished already");
  builder.Clear();
  root = build_event(builder, 1);
  builder.StartTable();
  EXPECT_ERROR(builder.finish({}, root), "has not been ended");
}

TEST_F(TypedNode, AFlatBufferIsVerifiedBeforeItIsRead) {
  FlatBuilder builder(node);
  Message message = builder.finish({}, build_event(builder, 5));
  EXPECT_ERROR(read<demo::Cluster>(message), "another name");
  Buffer& payload = message[0].payload;
  payload.truncate(payload.size() - 200);
  EXPECT_ERROR(read<demo::Event>(message), "fail the FlatBuffers verifier");
  EXPECT_ERROR(to_message<demo::Event>({}, std::move(payload)), "fail the FlatBuffers verifier");
  payload.split(4);
  EXPECT_ERROR(read<demo::Event>(message), "not aligned to 8");
  payload = {};
  EXPECT_ERROR(read<demo::Event>(message), "its 0 bytes fail");
}

using TypedProcesses = Sandbox;

TEST_F(TypedProcesses, EveryFormReachesAnotherProcessWithNoCopy) {
  Child sender([&] {
    Node node = make_node();
    Sender out = node.push("local://data");
    auto calibration = make<Calibration>(node).value();
    calibration->gains[7] = 1.5F;
    auto image = make<Array<float, 2>>(node, {100, 200}).value();
    image(99, 199) = 2.5F;
    PoolResource pool(node);
    FlatBuilder builder(node);

    Message message = to_message({}, std::move(calibration));
    message.append(to_message({}, std::move(image)));
    message.append(to_message({}, std::pmr::vector<Track>(1000, {1, 2, 3}, &pool)));
    message.append(builder.finish({}, build_event(builder, 50)));
    out.send(std::move(message), ample).value();
    out.close(ample).value();
    EXPECT_EQ(node.stats().bytes_copied, 0U);
  });
  Node node = make_node();
  Receiver in = node.pull("local://data");
  const Message got = in.receive(ample).value();
  ASSERT_TRUE(sender.succeeds());
  EXPECT_EQ(read<Calibration>(got[0]).gains[7], 1.5F);
  EXPECT_EQ((read<Array<float, 2>>(got[1])(99, 199)), 2.5F);
  EXPECT_EQ(read<Track[]>(got[2])[999].phi, 3);
  EXPECT_EQ(last_energy(got[3]), 49);
  EXPECT_EQ(node.stats().bytes_copied, 0U);
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

}  // namespace
}  // namespace tailrace::test

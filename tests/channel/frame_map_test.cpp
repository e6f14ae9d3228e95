#include "channel/frame_map.hpp"

#include <gtest/gtest.h>

#include <array>

namespace tailrace::detail {
namespace {

TEST(FrameMap, ATableChangesNoFrameBeforeItsOwn) {
  FrameMap map(3);
  map.hold(1000);
  EXPECT_FALSE(map.holds(999));
  EXPECT_TRUE(map.holds(1000));
  map.share({{2000, {0, 1024, 0, 3072}}}, 2);
  EXPECT_FALSE(map.holds(1000));

  std::array<int, 4> counts{};
  for (std::uint64_t frame = 0; frame < 2000; ++frame) {
    ASSERT_EQ(map.receiver(frame), receiver_of(frame, 3));
    ++counts.at(map.receiver(2000 + frame));
  }
  EXPECT_EQ(counts[0] + counts[2], 0);
  EXPECT_NEAR(counts[1], 500, 10);
}

TEST(FrameMap, ASenderThatHasHeardOfFewerLossesChoosesTheSameReceiverOrALostOne) {
  for (const std::uint32_t receivers : {2U, 5U, 64U}) {
    std::vector<FrameMap> heard(receivers, FrameMap(receivers));
    for (std::uint32_t lost = 1; lost < receivers; ++lost) {
      for (std::uint32_t sender = lost; sender < receivers; ++sender) heard[sender].lose(lost);
    }
    for (std::uint64_t frame = 0; frame < 500; ++frame) {
      for (std::uint32_t sender = 1; sender < receivers; ++sender) {
        const std::uint32_t before = heard[sender - 1].receiver(frame);
        const std::uint32_t after = heard[sender].receiver(frame);
        ASSERT_TRUE(before == sender ? after == 0 || after > sender : after == before) << frame;
      }
    }
  }
}

TEST(FrameMap, SpreadsALostReceiversFramesOverTheLiving) {
  FrameMap map(5);
  map.lose(2);
  std::array<int, 5> counts{};
  for (std::uint64_t frame = 0; frame < 8000; ++frame) ++counts.at(map.receiver(frame));
  for (std::size_t receiver = 0; receiver < 5; ++receiver) {
    EXPECT_NEAR(counts.at(receiver), receiver == 2 ? 0 : 2000, receiver == 2 ? 0 : 100);
  }
}

}  // namespace
}  // namespace tailrace::detail

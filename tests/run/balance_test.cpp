#include "run/root/balance.hpp"

#include <gmock/gmock.h>

#include <numeric>

namespace tailrace::runner {
namespace {

using std::chrono::milliseconds;

/// Blames the receiver that takes longest over its share, for so many periods. Returns the frames a
/// second that the last table allows.
double settle(Balance& balance, const std::vector<double>& speeds, int periods) {
  double pace = 0;
  for (int period = 0; period < periods; ++period) {
    const std::vector<std::uint16_t> slots = balance.slots();
    EXPECT_EQ(std::accumulate(slots.begin(), slots.end(), 0), 4096);
    std::uint32_t worst = 0;
    for (std::uint32_t one = 0; one < speeds.size(); ++one) {
      if (slots[one] / speeds[one] > slots[worst] / speeds[worst]) worst = one;
    }
    pace = speeds[worst] * 4096 / slots[worst];
    balance.blame(worst, Clock::time_point() + std::chrono::hours(1) + period * milliseconds(250));
  }
  return pace;
}

TEST(Balance, ASlowReceiverStopsSettingThePace) {
  Balance balance(4);
  EXPECT_GT(settle(balance, {100, 100, 5, 100}, 40), 0.7 * 305);
}

TEST(Balance, EqualReceiversLoseLittleByBeingBlamed) {
  for (int periods = 1; periods < 60; ++periods) {
    Balance balance(3);
    EXPECT_GT(settle(balance, {100, 101, 99}, periods), 0.85 * 300) << periods;
  }
}

TEST(Balance, SharesComeBackWhileNobodyIsBlamed) {
  Balance balance(2);
  settle(balance, {100, 5}, 20);
  EXPECT_LT(balance.slots()[1], 512);
  while (balance.relax(balance.relax_at())) continue;
  EXPECT_THAT(balance.slots(), testing::ElementsAre(2048, 2048));
  EXPECT_EQ(balance.relax_at(), Clock::time_point::max());
}

}  // namespace
}  // namespace tailrace::runner

#include "run/root/balance.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "device/hold_ups.hpp"
#include "link/terms.hpp"

namespace tailrace::runner {
namespace {

/// By the length of the streak. A single complaint may be of a restart, or of a moment's delay.
constexpr std::array cuts{1.0, 0.9, 0.75, 0.5};
constexpr double least_weight = 1.0 / 256;
constexpr double recovery = 1.25;
constexpr std::chrono::seconds calm{2};

}  // namespace

bool Balance::blame(std::uint32_t receiver, Clock::time_point now) {
  constexpr auto period = detail::HoldUps::period;
  const auto is_in_use = [](double weight) { return weight > 0; };
  if (receiver >= weights_.size() || weights_[receiver] == 0 ||
      std::ranges::count_if(weights_, is_in_use) < 2)
    return false;
  streaks_.resize(weights_.size());
  Streak& streak = streaks_[receiver];
  // Many senders complain of the same period.
  if (now - streak.last < period * 3 / 4) return false;
  streak = {
      now - streak.last > calm / 2 ? 0 : std::min<unsigned>(streak.length + 1, cuts.size() - 1),
      now};
  relax_at_ = now + calm;
  if (streak.length == 0 || weights_[receiver] <= least_weight) return false;

  weights_[receiver] = std::max(weights_[receiver] * cuts.at(streak.length), least_weight);
  const double most = std::ranges::max(weights_);
  for (double& weight : weights_) weight /= most;
  return true;
}

bool Balance::relax(Clock::time_point now) {
  if (now < relax_at_) return false;
  bool changed = false;
  for (double& weight : weights_) {
    changed = changed || (weight > 0 && weight < 1);
    weight = std::min(weight * recovery, 1.0);
  }
  relax_at_ = changed ? now + calm : Clock::time_point::max();
  return changed;
}

std::vector<std::uint16_t> Balance::slots() const {
  const double total = std::accumulate(weights_.begin(), weights_.end(), 0.0);
  if (total == 0) return {};
  std::vector<std::uint16_t> runs;
  double so_far = 0;
  std::uint32_t dealt = 0;
  for (const double weight : weights_) {
    so_far += weight;  // The same sums as above, so the last is the total exactly.
    const auto end = static_cast<std::uint32_t>(so_far / total * detail::frame_slots);
    runs.push_back(static_cast<std::uint16_t>(end - std::exchange(dealt, end)));
  }
  return runs;
}

}  // namespace tailrace::runner

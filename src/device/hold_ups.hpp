#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <tailrace/deadline.hpp>

namespace tailrace::detail {

/// Finds the receiver of a by-frame channel that sets its sender's pace. Not thread-safe.
class HoldUps {
 public:
  static constexpr auto period = std::chrono::milliseconds(250);

  /// Notes a wait for one receiver. At the end of a period, gives the one that took half of it.
  std::optional<std::uint32_t> add(std::uint32_t receiver, Clock::time_point from,
                                   Clock::time_point to) {
    if (waits_.empty()) began_ = from;
    waits_[receiver] += to - from;
    if (to - began_ < period) return std::nullopt;
    const auto [worst, waited] = *std::ranges::max_element(waits_, {}, &Waits::value_type::second);
    waits_.clear();
    return 2 * waited > to - began_ ? std::optional(worst) : std::nullopt;
  }

 private:
  using Waits = std::map<std::uint32_t, Clock::duration>;

  Waits waits_;
  Clock::time_point began_{};
};

}  // namespace tailrace::detail

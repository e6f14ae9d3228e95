#pragma once

#include <chrono>

#pragma GCC visibility push(default)
namespace tailrace {

/// The clock of every deadline.
using Clock = std::chrono::steady_clock;

/// When a call gives up. Pass a duration, counted from now, or a time on the steady clock.
class Deadline {
 public:
  static constexpr Deadline never() noexcept { return {Clock::time_point::max()}; }
  /// Makes a call non-blocking: it fails with Status::would_block.
  static constexpr Deadline immediate() noexcept { return {Clock::time_point::min()}; }

  constexpr Deadline(Clock::time_point time) noexcept : time_(time) {}

  /// The clock is read here, so one Deadline can bound several calls. A wait of 0 is not
  /// immediate(): it fails with Status::timeout.
  template <class Rep, class Period>
  Deadline(std::chrono::duration<Rep, Period> wait) noexcept : time_(Clock::time_point::max()) {
    // A longer wait, such as hours::max(), would overflow the clock.
    constexpr std::chrono::duration<double> century{100 * 365 * 86400.0};
    if (wait < wait.zero()) wait = wait.zero();
    if (wait < century) time_ = Clock::now() + std::chrono::ceil<Clock::duration>(wait);
  }

  constexpr Clock::time_point time() const noexcept { return time_; }
  constexpr bool is_never() const noexcept { return time_ == Clock::time_point::max(); }
  constexpr bool is_immediate() const noexcept { return time_ == Clock::time_point::min(); }
  bool passed() const noexcept { return is_immediate() || (!is_never() && Clock::now() >= time_); }

 private:
  Clock::time_point time_;
};

}  // namespace tailrace
#pragma GCC visibility pop

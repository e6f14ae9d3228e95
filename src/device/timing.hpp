#pragma once

#include <cstdint>
#include <tailrace/deadline.hpp>

#include "cluster/counters.hpp"

namespace tailrace::detail {

inline std::uint64_t nanoseconds_since(Clock::time_point start) {
  return std::chrono::nanoseconds(Clock::now() - start).count();
}

/// Runs a stopwatch for as long as it lives, and with it one for a part of that time. Within
/// another spell of the same, it does nothing.
class Spell {
 public:
  explicit Spell(Stopwatch& whole, Stopwatch* part = nullptr)
      : whole_(whole.running() ? nullptr : &whole), part_(part) {
    if (whole_ == nullptr) return;
    whole_->start(start_);
    if (part_ != nullptr) part_->start(start_);
  }
  Spell(const Spell&) = delete;
  Spell& operator=(const Spell&) = delete;
  ~Spell() {
    if (whole_ == nullptr) return;
    const Clock::time_point now = Clock::now();
    if (part_ != nullptr) part_->stop(now);
    whole_->stop(now);
  }

  Clock::time_point start() const noexcept { return start_; }

 private:
  Stopwatch* const whole_;
  Stopwatch* const part_;
  const Clock::time_point start_ = Clock::now();
};

/// Times a wait for credit or memory. A crash meanwhile is not the fault of the message in hand.
class Blocked {
 public:
  explicit Blocked(Counters& counters, Stopwatch Counters::* cause = &Counters::outside_ns)
      : counters_(counters),
        handling_(counters.handling.get()),
        spell_(counters.blocked_ns, &(counters.*cause)) {
    counters_.handling.set(0);
  }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
  ~Blocked() { counters_.handling.set(handling_); }

  Clock::time_point start() const noexcept { return spell_.start(); }

 private:
  Counters& counters_;
  const std::uint64_t handling_;
  const Spell spell_;
};

}  // namespace tailrace::detail

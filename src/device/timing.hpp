#pragma once

#include <cstdint>
#include <tailrace/deadline.hpp>

#include "cluster/counters.hpp"

namespace tailrace::detail {

inline std::uint64_t nanoseconds_since(Clock::time_point start) {
  return std::chrono::nanoseconds(Clock::now() - start).count();
}

/// Times a wait for credit or memory. A crash meanwhile is not the fault of the message in hand.
class Blocked {
 public:
  explicit Blocked(Counters& counters) : counters_(counters), handling_(counters.handling.get()) {
    counters_.handling.set(0);
  }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
  ~Blocked() {
    counters_.blocked_ns.add(nanoseconds_since(start_));
    counters_.handling.set(handling_);
  }

  Clock::time_point start() const noexcept { return start_; }

 private:
  Counters& counters_;
  const std::uint64_t handling_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace tailrace::detail

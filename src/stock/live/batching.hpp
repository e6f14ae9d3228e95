#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <tailrace/deadline.hpp>

namespace tailrace::stock::live {

/// Decides when to sleep for a fixed time, rather than until the next datagram.
///
/// Being woken costs more than receiving does, and so does waking the next device. So while
/// datagrams come thick and fast they are left to gather, as a network card does with interrupts.
class Batching {
 public:
  explicit Batching(Clock::duration time)
      : time_(std::min<Clock::duration>(time, std::chrono::seconds(1))) {}

  /// Shortens the time to what a socket's buffer holds at 100 Gbit/s.
  void fit(std::size_t buffer) noexcept {
    time_ = std::min(time_, Clock::duration(std::chrono::nanoseconds(buffer * 8 / 100)));
    // Linux lets a timer run 50 µs over.
    if (time_ < std::chrono::microseconds(50)) time_ = {};
  }

  void note(Clock::time_point looked, std::uint64_t datagrams) noexcept {
    constexpr std::uint64_t worth_a_wait = 4;
    count_ += datagrams;
    looked_ = looked;
    if (looked - since_ < time_) return;
    // A whole period must have been dense, or one short burst would wait for its own tail.
    dense_ = time_.count() != 0 && looked - since_ < 2 * time_ && count_ >= worth_a_wait;
    since_ = looked;
    count_ = 0;
  }

  bool is_dense() const noexcept { return dense_; }
  Clock::time_point next_look() const noexcept { return looked_ + time_; }

 private:
  Clock::duration time_;
  Clock::time_point since_{};
  Clock::time_point looked_{};
  std::uint64_t count_ = 0;
  bool dense_ = false;
};

}  // namespace tailrace::stock::live

#pragma once

// Numbers that one thread at a time writes and any process reads. Relaxed: they order nothing else.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <tailrace/deadline.hpp>

namespace tailrace::detail {

class Counter {
 public:
  Counter() noexcept = default;
  Counter(const Counter& other) noexcept : value_(other.get()) {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it stores what it has just loaded
  Counter& operator=(const Counter& other) noexcept {
    set(other.get());
    return *this;
  }

  [[gnu::always_inline]] std::uint64_t get() const noexcept {
    return value_.load(std::memory_order_relaxed);
  }
  [[gnu::always_inline]] void set(std::uint64_t value) noexcept {
    value_.store(value, std::memory_order_relaxed);
  }
  [[gnu::always_inline]] void add(std::uint64_t amount = 1) noexcept { set(get() + amount); }

 private:
  std::atomic<std::uint64_t> value_;
};

/// Nanoseconds spent in some state, including a spell that is still going on.
///
/// It is one word, so that a reader cannot see the end of a spell without its length: twice the
/// total while it is stopped, and twice the total less the start, plus one, while it runs.
class Stopwatch {
 public:
  bool running() const noexcept { return word_.get() % 2 == 1; }
  /// Each does nothing if it is so already.
  void start(Clock::time_point now) noexcept {
    if (!running()) word_.add(1 - 2 * ticks(now));
  }
  void stop(Clock::time_point now) noexcept {
    if (running()) word_.set(2 * total(word_.get(), now));
  }
  void add(std::uint64_t nanoseconds) noexcept { word_.add(2 * nanoseconds); }

  /// Reads the clock if it is running, so only the writer's host may ask then.
  std::uint64_t get() const noexcept {
    const std::uint64_t word = word_.get();
    return word % 2 == 0 ? word / 2 : total(word, Clock::now());
  }

 private:
  static std::uint64_t ticks(Clock::time_point time) noexcept {
    return std::chrono::nanoseconds(time.time_since_epoch()).count();
  }
  /// Not negative, even if `now` was read before the spell began.
  static std::uint64_t total(std::uint64_t word, Clock::time_point now) noexcept {
    return std::max<std::int64_t>(static_cast<std::int64_t>(word - 1 + 2 * ticks(now)), 0) / 2;
  }

  Counter word_;
};

}  // namespace tailrace::detail

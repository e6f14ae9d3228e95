#pragma once

// How a thread waits: it spins briefly; then it announces its sleep to whoever could end it, looks
// once more, and sleeps until one of them rings a bell. No other thread is in the way.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <tailrace/deadline.hpp>
#include <vector>

#include "os/events.hpp"
#include "os/spin_lock.hpp"

namespace tailrace::detail {

/// Says that a thread wants a bell rung. It may live in shared memory.
///
/// [sleep] The sleeper raises it and then looks for work; the waker publishes work and then looks
/// at it. A full fence lies between each pair, so at least one of them sees the other.
class WakeFlag {
 public:
  void raise() noexcept {
    raised_.store(1, std::memory_order_seq_cst);
    os::full_fence();
  }
  /// Only a hint, unless the caller has fenced.
  bool raised() const noexcept { return raised_.load(std::memory_order_acquire) != 0; }
  /// Call after publishing work.
  bool wanted() const noexcept {
    os::full_fence();
    return raised();
  }
  void answer(const os::Bell& bell) noexcept {
    if (raised_.exchange(0, std::memory_order_acq_rel) != 0) bell.ring();
  }
  /// Call after publishing work.
  void wake(const os::Bell& bell) noexcept {
    if (wanted()) answer(bell);
  }

 private:
  std::atomic<std::uint32_t> raised_{0};
};

/// A flag that may be read without a lock to steer a guess. Relaxed: it orders nothing.
class Hint {
 public:
  Hint& operator=(bool value) noexcept {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  operator bool() const noexcept { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> value_{false};
};

/// Lets a moment pass without touching any memory that another core is using.
inline void linger(std::chrono::nanoseconds time) noexcept {
  for (const Clock::time_point end = Clock::now() + time; Clock::now() < end;) os::relax();
}

/// Spins for a condition, and gives the habit up while it does not pay. Thread-safe.
class Spinner {
 public:
  explicit Spinner(std::chrono::nanoseconds limit) : limit_(limit) {}

  /// A `gap` for an answer that is about to come: no pause in the first round, since one takes as
  /// long as a cache line's trip.
  static constexpr unsigned eagerly = 0;

  /// Returns whether `done` came true. It pauses `gap` times between looks.
  template <class Done>
  bool spin(Deadline deadline, unsigned gap, Done done) {
    // Relaxed: the count only steers a heuristic.
    const unsigned misses = misses_.load(std::memory_order_relaxed);
    if (limit_.count() > 0 && (misses < patience || misses % probe_every == 0) &&
        look_until(deadline, gap, done)) {
      if (misses != 0) misses_.store(0, std::memory_order_relaxed);
      return true;
    }
    misses_.store(misses + 1, std::memory_order_relaxed);
    return false;
  }

  std::chrono::nanoseconds limit() const noexcept { return limit_; }

 private:
  static constexpr unsigned patience = 4;
  static constexpr unsigned probe_every = 32;
  static constexpr unsigned pauses_a_round = 128;

  /// A yield that takes this long has let another thread run.
  static constexpr auto displaced = std::chrono::microseconds(2);

  template <class Done>
  bool look_until(Deadline deadline, unsigned gap, Done& done) {
    std::chrono::nanoseconds left = limit_;
    for (Clock::time_point since{};;) {
      // On a shared core, whoever would end the wait may need the core to do it.
      for (unsigned pauses = 0; pauses < pauses_a_round && !sharing_core_;
           pauses += std::max(gap, 1U)) {
        for (unsigned i = 0; i < gap; ++i) os::relax();
        if (done()) return true;
      }
      const Clock::time_point now = Clock::now();
      if (since != Clock::time_point{}) left -= now - since;
      if (left.count() <= 0 || now >= deadline.time()) return false;
      if (gap == eagerly) {
        gap = 1;
        since = now;
        if (!sharing_core_) continue;
      }
      os::yield();
      since = Clock::now();
      // Time that another thread used is not time wasted.
      sharing_core_ = since - now > displaced;
      left -= std::min<std::chrono::nanoseconds>(since - now, displaced);
      if (done()) return true;
    }
  }

  const std::chrono::nanoseconds limit_;
  std::atomic<unsigned> misses_{0};
  Hint sharing_core_;
};

/// Gives each sleeping thread an event set of its own over the same bells. Thread-safe.
class Sleepers {
 public:
  /// Take one before announcing a sleep: it remembers every ring from then on.
  class Bed {
   public:
    explicit Bed(Sleepers& owner) : owner_(owner), events_(owner.take()) {}
    Bed(const Bed&) = delete;
    Bed& operator=(const Bed&) = delete;
    ~Bed() { owner_.give(std::move(events_)); }

    /// May return early.
    void sleep(Deadline deadline) const noexcept;

   private:
    Sleepers& owner_;
    std::optional<os::EventSet> events_;  ///< With no descriptor to spare, the thread takes naps.
  };

  /// The bells must outlive this. The first set is made now, while failing is still easy.
  explicit Sleepers(std::vector<const os::Bell*> bells) : bells_(std::move(bells)) { give(make()); }

 private:
  os::EventSet make() const;
  std::optional<os::EventSet> take();
  void give(std::optional<os::EventSet> events) noexcept;

  const std::vector<const os::Bell*> bells_;
  std::mutex mutex_;
  std::vector<os::EventSet> spare_;
};

}  // namespace tailrace::detail

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "link/link.hpp"

namespace tailrace::detail {

/// Tells every receiver of a node when back-pressure holds the node up, whichever channel or pool
/// is the cause: a frame builder must not take such a sender for a silent one. Thread-safe; never
/// call it under a channel's lock.
class Stalls {
 public:
  static constexpr std::uint64_t no_frame = ~std::uint64_t{0};

  void add(const std::shared_ptr<SendEnd>& end);
  /// For a node that forwards: gives the lowest frame still held up on its way in, or no_frame.
  void set_upstream(std::function<std::uint64_t()> lowest_frame);

  /// A forwarder that has `caught_up` holds nothing back: any frame that it has not sent, below the
  /// one held up on its way in, was filtered out.
  void begin(bool on_memory, bool caught_up);
  /// The stall is a long one: idle forwarders downstream are woken to pass it on.
  /// Returns when to insist again.
  Clock::time_point insist();
  void end();
  /// Between the two calls, any stall is told as Stall::no_more.
  void set_spent(bool spent);

 private:
  void tell(bool wake);

  std::mutex mutex_;
  std::vector<std::weak_ptr<SendEnd>> ends_;
  std::function<std::uint64_t()> upstream_;
  Stall stall_;
  std::size_t stalled_threads_ = 0;
  int spent_ = 0;
  bool insisted_ = false;
  bool caught_up_ = false;
};

/// One blocked call's stall. It begins only if the call has to sleep.
class StallNotice {
 public:
  StallNotice(Stalls& stalls, bool on_memory, bool caught_up = false)
      : stalls_(stalls), on_memory_(on_memory), caught_up_(caught_up) {}
  StallNotice(const StallNotice&) = delete;
  StallNotice& operator=(const StallNotice&) = delete;
  ~StallNotice() {
    if (begun()) stalls_.end();
  }

  bool begun() const noexcept { return begun_; }
  /// Returns when to wake at the latest, and call this again. The first sleep is a short one.
  Clock::time_point before_sleep() {
    if (std::exchange(begun_, true)) return stalls_.insist();
    stalls_.begin(on_memory_, caught_up_);
    return Clock::now() + std::chrono::milliseconds(1);
  }

 private:
  Stalls& stalls_;
  const bool on_memory_;
  const bool caught_up_;
  bool begun_ = false;
};

/// A stall that is known to be long, and lasts as long as this does.
class LongStall {
 public:
  explicit LongStall(Stalls& stalls, bool spent = false)
      : stalls_(stalls), spent_(spent), notice_(stalls, false) {
    if (spent_) stalls_.set_spent(true);
    notice_.before_sleep();
    notice_.before_sleep();
  }
  ~LongStall() {
    if (spent_) stalls_.set_spent(false);
  }

 private:
  Stalls& stalls_;
  const bool spent_;
  StallNotice notice_;
};

}  // namespace tailrace::detail

#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "channel/stalls.hpp"

namespace tailrace::detail {

/// The stall of a sender that was turned away and now waits elsewhere, in a Poller or its own event
/// loop. It may never come back, so the engine ends the stall once there is room. Thread-safe;
/// never call it under the channel's lock.
class PolledStall {
 public:
  /// `end` owns this.
  explicit PolledStall(SendEnd& end) : end_(end) {}

  void begin();
  /// For good.
  void stop() noexcept;

 private:
  void start();
  void review();

  SendEnd& end_;
  std::mutex mutex_;
  std::optional<StallNotice> notice_;
  std::unique_ptr<Task> task_;
  os::Fd bell_;  ///< A duplicate, since the engine gives each descriptor to one task.
  std::uint64_t accepted_before_ = 0;
  bool stopped_ = false;
};

}  // namespace tailrace::detail

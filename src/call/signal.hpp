#pragma once

// Lets a thread sleep without driving the links, and so without being woken for every message.
// Thread-safe; its lock is a leaf.

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <tailrace/deadline.hpp>

namespace tailrace::detail {

class CallSignal {
 public:
  /// Read it under the lock that guards the condition, and then let go of that and wait().
  std::uint64_t count() {
    const std::lock_guard lock(mutex_);
    return count_;
  }
  void raise() noexcept {
    const std::lock_guard lock(mutex_);
    ++count_;
    raised_.notify_all();
  }
  void wait(std::uint64_t seen, Deadline deadline) {
    std::unique_lock lock(mutex_);
    const auto done = [&] { return count_ != seen; };
    if (deadline.is_never()) return raised_.wait(lock, done);
    if (!deadline.is_immediate()) raised_.wait_until(lock, deadline.time(), done);
  }

 private:
  std::mutex mutex_;
  std::condition_variable raised_;
  std::uint64_t count_ = 0;
};

}  // namespace tailrace::detail

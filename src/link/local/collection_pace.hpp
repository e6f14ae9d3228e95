#pragma once

#include <algorithm>
#include <chrono>
#include <tailrace/deadline.hpp>

#include "progress/wait.hpp"

namespace tailrace::detail {

/// How long a returned buffer may wait before it goes on up a chain. A ring for each one would cost
/// the borrower a system call a message, and each tick costs a wake-up, which adds up on a host
/// with many forwarders. So the ticks thin out for as long as no lender upstream is asking.
class CollectionPace {
 public:
  static constexpr Clock::duration quickest = std::chrono::milliseconds(1);
  static constexpr Clock::duration slowest = std::chrono::milliseconds(8);

  /// A loan has gone back to its lender. For any thread.
  void note_return(bool was_asked_for) noexcept { (was_asked_for ? asked_ : unasked_) = true; }

  /// The time until the next tick. For one thread at a time. What came back may be no loan at all,
  /// but a region or another node's memory, whose owner has no way to ask.
  Clock::duration next() noexcept {
    interval_ = unasked_ && !asked_ ? std::min(2 * interval_, slowest) : quickest;
    asked_ = false;
    unasked_ = false;
    return interval_;
  }

 private:
  Hint asked_, unasked_;
  Clock::duration interval_ = quickest;
};

}  // namespace tailrace::detail

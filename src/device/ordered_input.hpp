#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "channel/receive_end.hpp"

namespace tailrace::detail {

/// Merges a channel's senders by frame id, taking each to send in frame order.
///
/// It holds one message of each sender and reads no more of it, so those ahead wait on their
/// credit. The lowest message goes on once no sender could still have a lower one. One that is
/// spent could not: a worker's stream ends only when the other workers have taken their last. A
/// sender that has kept the others waiting for the timeout is passed over until it sends again, or
/// until all have paused for twice as long. A packed message is decoded only as it goes on. Not
/// thread-safe.
class OrderedInput {
 public:
  /// The timeout does not run while the sender is restarting, nor while it is held back. The
  /// latter is no excuse `in_diamond`, where this input may itself be the cause.
  OrderedInput(ReceiveEnd& end, std::chrono::nanoseconds timeout, bool in_diamond);

  /// Takes at most one message, without waiting. A success may leave `message` empty: call again.
  /// After would_block with `arm`, sleep on the channel's bell until next_check().
  /// With `emptying`, it waits for no sender.
  Result<> step(Message& message, bool arm, bool emptying = false);
  bool empty() const noexcept { return held_.empty(); }
  Clock::time_point next_check() const noexcept { return next_check_; }
  /// Messages that are held here, and that their senders would not repeat.
  std::uint64_t at_risk() const noexcept { return at_risk_; }

 private:
  struct Held {
    Message message;
    std::uint64_t feed = 0;
  };
  struct Lead {
    std::size_t held = 0;
    Clock::duration kept_waiting{};  ///< Since its last message, and while it was free to send.
    bool was_free = false;           ///< At the last look.
  };

  void steer();
  void hold(Message message, std::uint64_t feed);
  bool owes(const FeedState& feed);
  bool must_wait();
  Result<> release(Message& message, bool arm);

  ReceiveEnd& end_;
  const Clock::duration timeout_;
  const bool in_diamond_;
  std::multimap<std::uint64_t, Held> held_;  ///< By frame, and then in order of arrival.
  std::unordered_map<std::uint64_t, Lead> leads_;
  std::uint64_t reached_ = 0;  ///< The highest frame that has gone on.
  std::uint64_t at_risk_ = 0;

  std::optional<Clock::time_point> last_look_;     ///< Set while the lowest message waits.
  std::optional<Clock::time_point> last_arrival_;  ///< Set once a sender has been passed over.
  Clock::time_point next_check_ = Clock::time_point::max();
  std::vector<FeedState> feeds_;
  std::vector<std::uint64_t> muted_;
};

}  // namespace tailrace::detail

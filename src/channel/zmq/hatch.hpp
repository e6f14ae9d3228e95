#pragma once

// The queues between a channel's ends and the pump that serves their socket. Thread-safe: one lock
// guards everything, and is a leaf.
//
// A message that is put waits in the outbox, is flying from when the pump takes it until libzmq has
// let go of it, and is unsettled until the pump has seen the kernel's queues empty.

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "link/rendezvous.hpp"

namespace tailrace::detail::zmq {

class Hatch {
 public:
  using Half = std::shared_ptr<const EndInfo>;

  /// What the pump is to do.
  struct Wishes {
    Half sender;
    Half receiver;
    bool ending = false;    ///< The stream of what comes in.
    bool stopping = false;  ///< Every end has left.
    bool waited_for = false;
    Clock::time_point give_up_at = Clock::time_point::max();
  };

  /// The inbox takes more than `inbox_limit` bytes only as one message for a receiver that waits.
  explicit Hatch(std::size_t inbox_limit) : inbox_limit_(inbox_limit) {}

  // For the node.

  void join(Half half);
  /// After the last end has left, the pump stops once all is delivered or no peer is left. If there
  /// is nothing to deliver, this waits for that.
  void leave(bool sends);
  void end_stream();
  /// Only if every end has left.
  void give_up_at(Clock::time_point time);
  /// Likewise.
  void wait_until_stopped();
  bool stopped();

  // For the links.

  bool has_room(const Demand& demand);
  void put(Message& message, const Demand& demand);
  void arm_sender(bool patient);
  std::uint64_t queued();
  std::vector<Message> take_back();
  bool take(Message& message);
  bool has_message();
  void arm_receiver();
  bool ended();
  std::uint64_t dropped();
  /// The link that puts, or the one that takes, has been made or destroyed.
  void note_carrier(bool sends, bool made);

  // For the pump.

  const os::Bell& bell() const noexcept { return bell_; }
  Wishes begin_turn();
  /// Returns false if anything has changed since begin_turn(). If not, the next change rings.
  bool doze();
  void mark_stopped();
  bool has_carrier(bool either_way);

  /// The next message now flies, unless there is none.
  bool launch(Message& message);
  /// For a message of the pump's own.
  void launch_own();
  /// Undoes launch().
  void put_back(Message message);
  /// libzmq has let go of a message. It is called on any thread.
  void land(std::size_t bytes);
  std::size_t flying();
  /// With several peers to take turns, what flies is left out of the window. Otherwise one that is
  /// stuck would have it all.
  void set_shared(bool shared);
  /// Whether messages have left, and none is in the outbox or flies, but they are not yet settled.
  bool awaits_settling();
  void settle();
  bool all_delivered();

  /// Whether the inbox has room, after any dropping of the oldest. If not, room rings the bell.
  bool admit(std::size_t bytes, bool evicting);
  bool inbox_is_empty();
  void deliver(Message message);
  void note_drop();
  void mark_ended();

 private:
  using Lock = std::unique_lock<std::mutex>;

  std::size_t held() const noexcept { return outbox_.size() + (shared_ ? 0 : flying_); }
  bool is_empty() const noexcept { return outbox_.empty() && flying_ == 0; }
  void note_want(Lock& lock);
  // These release the lock.
  void poke(Lock& lock);
  void wake_sender(Lock& lock);
  void wake_receiver(Lock& lock);

  const std::size_t inbox_limit_;
  const os::Bell bell_;

  std::mutex mutex_;
  std::condition_variable stopped_changed_;
  Wishes wishes_;
  bool poked_ = false;
  bool asleep_ = false;
  bool stopped_ = false;
  bool carries_out_ = false;
  bool carries_in_ = false;

  std::deque<Message> outbox_;
  std::size_t window_ = 0;
  std::size_t outbox_bytes_ = 0;
  std::size_t flying_ = 0;
  std::size_t flying_bytes_ = 0;
  bool shared_ = false;
  bool unsettled_ = false;
  std::optional<std::size_t> wake_sender_at_;  ///< When no more than this is held.

  std::deque<Message> inbox_;
  std::size_t inbox_bytes_ = 0;
  std::uint64_t dropped_ = 0;
  bool receiver_armed_ = false;
  bool wanted_ = false;  ///< The receiver has found the inbox empty.
  bool turned_away_ = false;
  bool ended_ = false;
};

}  // namespace tailrace::detail::zmq

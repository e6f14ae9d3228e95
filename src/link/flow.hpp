#pragma once

// Credit, wake-ups and end of stream, for links whose two ends share memory: a heap block between
// threads, a mapped page between processes. Each word has one writer, apart from the wake flags,
// and any value in it is harmless to the reader.
//
// Towards a drop-oldest subscriber the head of the queue is shared, and both ends write the counts
// of what has been taken. [claim] The oldest message belongs to whichever end moves `taken_slots`
// past it, by compare-and-swap. That end adds to the other two counts afterwards.

#include <atomic>
#include <cstdint>
#include <memory>

#include "link/link.hpp"
#include "os/events.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail {

/// Two cache lines, since processors fetch them in pairs.
inline constexpr std::size_t line_pair = 128;

struct FlowState {
  // The receiver writes these at every message. The sender reads them only when it runs short.
  alignas(line_pair) std::atomic<std::uint64_t> taken_slots;
  std::atomic<std::uint64_t> taken_bytes;
  std::atomic<std::uint64_t> taken_messages;

  alignas(line_pair) WakeFlag message_wanted;

  // The sender wants a ring once this much has been taken.
  alignas(line_pair) WakeFlag credit_wanted;
  std::atomic<std::uint64_t> wake_at_slots;
  std::atomic<std::uint64_t> wake_at_bytes;
  WakeFlag acknowledgement_wanted;

  // The sender writes these, seldom.
  alignas(line_pair) std::atomic<std::uint32_t> ended;
  std::atomic<std::uint32_t> stall_epoch;
  std::atomic<std::uint64_t> stall_frame;
  std::atomic<std::uint32_t> stall_on_memory;
  std::atomic<std::uint32_t> goodbye;  ///< Relaxed: it is read after the hang-up.
  std::atomic<std::uint64_t> dropped;
};

static_assert(sizeof(FlowState) == 4 * line_pair);
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

class FlowOut : public OutLink {
 public:
  const ReceiverTerms* terms() const noexcept final { return bell_ ? &terms_ : nullptr; }
  void end() final;
  void say_goodbye() final { state_->goodbye.store(1, std::memory_order_relaxed); }
  void arm(bool patient) final;
  std::uint64_t queued() final;
  Credit credit() final;
  void arm_for_acknowledgement() final { state_->acknowledgement_wanted.raise(); }
  void note_drop() final;
  void note_stall(const Stall& stall, bool wake) final;

 protected:
  FlowOut(FlowState& state, std::size_t capacity, std::size_t window)
      : state_(&state), capacity_(capacity), window_(window) {}

  /// The receiver has answered. A `window` of 0 leaves the sender's own in force.
  void open(ReceiverTerms terms, std::shared_ptr<const os::Bell> bell, std::size_t window,
            bool follows_stalls);

  /// By the credit that is known of already.
  bool within_window(std::size_t slots, std::size_t bytes) const noexcept {
    return put_slots_ - taken_slots_ + slots <= capacity_ &&
           put_bytes_ - taken_bytes_ + bytes <= window_;
  }
  /// Likewise. An empty link takes one message of any size.
  bool fits(std::size_t slots, std::size_t bytes) const noexcept {
    return within_window(slots, bytes) || (put_slots_ == taken_slots_ && slots <= capacity_);
  }
  bool has_credit(std::size_t slots, std::size_t bytes) noexcept {
    return fits(slots, bytes) || fetch_credit(slots, bytes);
  }
  /// Call once the message is visible to the receiver. Returns true, so that it can be a tail call.
  bool count_put(std::size_t slots, std::size_t bytes) noexcept {
    put_slots_ += slots;
    put_bytes_ += bytes;
    ++put_messages_;
    return !state_->message_wanted.wanted() || wake_receiver();
  }

  /// Whether this end has won the message at taken_slots(). If so, count_drop() must follow.
  bool claim(std::size_t slots) noexcept;
  void count_drop(std::size_t bytes) noexcept;

  void refresh() noexcept;
  std::uint64_t put_slots() const noexcept { return put_slots_; }
  /// As of the last refresh.
  std::uint64_t taken_slots() const noexcept { return taken_slots_; }

 private:
  bool fetch_credit(std::size_t slots, std::size_t bytes) noexcept;
  bool wake_receiver() noexcept;

  FlowState* state_;
  std::size_t capacity_;
  std::size_t window_;
  std::uint64_t put_slots_ = 0;
  std::uint64_t put_bytes_ = 0;
  std::uint64_t put_messages_ = 0;
  std::uint64_t taken_slots_ = 0;
  std::uint64_t taken_bytes_ = 0;
  std::shared_ptr<const os::Bell> bell_;
  bool follows_stalls_ = false;
  ReceiverTerms terms_;
};

class FlowIn : public InLink {
 public:
  const std::string& sender() const noexcept final { return sender_; }
  bool ended() const noexcept final {
    return state_->ended.load(std::memory_order_acquire) != 0;  // [ended]
  }
  bool said_goodbye() const noexcept final {
    return state_->goodbye.load(std::memory_order_relaxed) != 0;
  }
  void arm() noexcept final { state_->message_wanted.raise(); }
  std::uint64_t dropped() const noexcept final;
  Stall stall() const noexcept final;

 protected:
  FlowIn(FlowState& state, std::shared_ptr<const os::Bell> senders_bell, std::string sender)
      : state_(&state), bell_(std::move(senders_bell)), sender_(std::move(sender)) {}

  /// Call when the slots have been read, and before anyone can see the message: from here on the
  /// sender will not give it to another receiver.
  Take count_take(std::size_t slots, std::size_t bytes) noexcept {
    FlowState& state = *state_;
    const std::uint64_t all_slots = taken_slots_ += slots;
    // Relaxed: published by [taken], and only ever too low without it.
    state.taken_bytes.store(taken_bytes_ += bytes, std::memory_order_relaxed);
    state.taken_messages.store(++taken_messages_, std::memory_order_relaxed);
    state.taken_slots.store(all_slots, std::memory_order_release);  // [taken]
    return state.credit_wanted.wanted() ? offer_credit() : Take::message;
  }

  std::uint64_t taken_slots() const noexcept { return taken_slots_; }
  std::uint64_t taken_messages() const noexcept { return taken_messages_; }

  // With a shared head.

  /// Moves taken_slots() to it. Returns whether that changed anything.
  bool catch_up() noexcept;
  /// Whether this end has won the message at taken_slots(). If so, count_claimed() must follow.
  bool claim(std::size_t slots) noexcept;
  Take count_claimed(std::size_t bytes) noexcept;

 private:
  Take offer_credit() noexcept;

  FlowState* state_;
  std::uint64_t taken_slots_ = 0;
  std::uint64_t taken_bytes_ = 0;
  std::uint64_t taken_messages_ = 0;
  std::shared_ptr<const os::Bell> bell_;
  std::string sender_;
};

}  // namespace tailrace::detail

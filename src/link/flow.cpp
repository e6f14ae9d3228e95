#include "link/flow.hpp"

#include <algorithm>

namespace tailrace::detail {
namespace {

bool advance_head(FlowState& state, std::uint64_t& head, std::size_t slots) noexcept {
  std::uint64_t expected = head;
  // [claim] [taken]
  if (!state.taken_slots.compare_exchange_strong(expected, head + slots,
                                                 std::memory_order_acq_rel)) {
    return false;
  }
  head += slots;
  // Relaxed, as are the bytes: a count that lags only makes the queue seem longer.
  state.taken_messages.fetch_add(1, std::memory_order_relaxed);
  return true;
}

}  // namespace

void FlowOut::open(ReceiverTerms terms, std::shared_ptr<const os::Bell> bell, std::size_t window,
                   bool follows_stalls) {
  terms_ = std::move(terms);
  bell_ = std::move(bell);
  if (window != 0) window_ = window;
  terms_.window = window_;
  follows_stalls_ = follows_stalls;
}

void FlowOut::refresh() noexcept {
  // [taken] Clamped, since a faulty receiver could have written anything.
  taken_slots_ =
      std::clamp(state_->taken_slots.load(std::memory_order_acquire), taken_slots_, put_slots_);
  taken_bytes_ =
      std::clamp(state_->taken_bytes.load(std::memory_order_relaxed), taken_bytes_, put_bytes_);
}

bool FlowOut::fetch_credit(std::size_t slots, std::size_t bytes) noexcept {
  const std::uint64_t before = taken_slots_;
  refresh();
  // Each look stalls the receiver on its next store. Taking a full ring's credit a few slots at a
  // time would keep it slow, and the ring full, for good; so credit is left to build up.
  constexpr std::uint64_t worthwhile = 64;
  if (taken_slots_ != before && capacity_ - (put_slots_ - taken_slots_) < worthwhile) {
    linger(std::chrono::microseconds(8));
    refresh();
  }
  return fits(slots, bytes);
}

bool FlowOut::wake_receiver() noexcept {
  state_->message_wanted.answer(*bell_);
  return true;
}

void FlowOut::end() {
  state_->ended.store(1, std::memory_order_release);  // [ended]
  // With no bell yet, the receiver finds the flag when it accepts the link or sees it hang up.
  if (bell_) state_->message_wanted.wake(*bell_);
}

void FlowOut::arm(bool patient) {
  // Another thread may be waiting for less.
  if (patient && state_->credit_wanted.raised()) {
    if (state_->wake_at_slots.load(std::memory_order_relaxed) == 0) patient = false;
  }
  // Relaxed: raising the flag publishes both.
  state_->wake_at_slots.store(patient ? put_slots_ - (put_slots_ - taken_slots_) / 2 : 0,
                              std::memory_order_relaxed);
  state_->wake_at_bytes.store(patient ? put_bytes_ - (put_bytes_ - taken_bytes_) / 2 : 0,
                              std::memory_order_relaxed);
  state_->credit_wanted.raise();
}

std::uint64_t FlowOut::queued() {
  refresh();
  if (taken_slots_ == put_slots_) return 0;
  const std::uint64_t taken = state_->taken_messages.load(std::memory_order_relaxed);  // [taken]
  return put_messages_ - std::min(taken, put_messages_ - 1);
}

Credit FlowOut::credit() {
  refresh();
  return {put_bytes_ - taken_bytes_, window_, put_slots_ - taken_slots_, capacity_};
}

void FlowOut::note_drop() { state_->dropped.fetch_add(1, std::memory_order_relaxed); }

bool FlowOut::claim(std::size_t slots) noexcept {
  return advance_head(*state_, taken_slots_, slots);
}

void FlowOut::count_drop(std::size_t bytes) noexcept {
  state_->taken_bytes.fetch_add(bytes, std::memory_order_relaxed);
  note_drop();
  refresh();
}

void FlowOut::note_stall(const Stall& stall, bool wake) {
  // A reader may pair one stall's epoch with the next one's frame, which it would soon see anyway.
  state_->stall_frame.store(stall.frame, std::memory_order_relaxed);
  state_->stall_on_memory.store(stall.on_memory ? 1 : 0, std::memory_order_relaxed);
  state_->stall_epoch.store(stall.epoch, std::memory_order_release);  // [stall]
  if (wake && follows_stalls_) state_->message_wanted.wake(*bell_);
}

Take FlowIn::offer_credit() noexcept {
  // Relaxed: seeing the flag raised has acquired both.
  if (taken_slots_ >= state_->wake_at_slots.load(std::memory_order_relaxed) &&
      taken_bytes_ >= state_->wake_at_bytes.load(std::memory_order_relaxed)) {
    state_->credit_wanted.answer(*bell_);
  }
  return Take::message;
}

bool FlowIn::catch_up() noexcept {
  const std::uint64_t head = state_->taken_slots.load(std::memory_order_acquire);  // [claim]
  return std::exchange(taken_slots_, head) != head;
}

bool FlowIn::claim(std::size_t slots) noexcept {
  return advance_head(*state_, taken_slots_, slots);
}

Take FlowIn::count_claimed(std::size_t bytes) noexcept {
  ++taken_messages_;
  taken_bytes_ = state_->taken_bytes.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  return state_->credit_wanted.wanted() ? offer_credit() : Take::message;
}

std::uint64_t FlowIn::dropped() const noexcept {
  return state_->dropped.load(std::memory_order_relaxed);
}

Stall FlowIn::stall() const noexcept {
  const std::uint32_t epoch = state_->stall_epoch.load(std::memory_order_acquire);  // [stall]
  return {epoch, state_->stall_frame.load(std::memory_order_relaxed),
          state_->stall_on_memory.load(std::memory_order_relaxed) != 0};
}

}  // namespace tailrace::detail

#include "channel/zmq/hatch.hpp"

#include <algorithm>
#include <limits>

namespace tailrace::detail::zmq {
namespace {

constexpr std::size_t most_outgoing = 4096;
constexpr std::size_t most_incoming = 1024;

}  // namespace

void Hatch::poke(Lock& lock) {
  poked_ = true;
  const bool asleep = std::exchange(asleep_, false);
  lock.unlock();
  if (asleep) bell_.ring();
}

void Hatch::wake_sender(Lock& lock) {
  if (!wake_sender_at_ || held() > *wake_sender_at_ || !wishes_.sender) return lock.unlock();
  wake_sender_at_.reset();
  const auto bell = wishes_.sender->bell;
  lock.unlock();
  bell->ring();
}

void Hatch::wake_receiver(Lock& lock) {
  if (!std::exchange(receiver_armed_, false) || !wishes_.receiver) return lock.unlock();
  const auto bell = wishes_.receiver->bell;
  lock.unlock();
  bell->ring();
}

void Hatch::join(Half half) {
  Lock lock(mutex_);
  if (half->shape.sends) window_ = half->window;
  (half->shape.sends ? wishes_.sender : wishes_.receiver) = std::move(half);
  poke(lock);
}

void Hatch::leave(bool sends) {
  std::deque<Message> unread;
  Lock lock(mutex_);
  (sends ? wishes_.sender : wishes_.receiver).reset();
  if (!sends) unread.swap(inbox_);
  wishes_.stopping = !wishes_.sender && !wishes_.receiver;
  const bool at_once = is_empty() && !unsettled_;
  poke(lock);
  if (at_once) wait_until_stopped();
}

void Hatch::end_stream() {
  Lock lock(mutex_);
  wishes_.ending = true;
  poke(lock);
}

void Hatch::give_up_at(Clock::time_point time) {
  Lock lock(mutex_);
  if (wishes_.stopping) wishes_.give_up_at = std::min(wishes_.give_up_at, time);
  poke(lock);
}

void Hatch::wait_until_stopped() {
  Lock lock(mutex_);
  stopped_changed_.wait(lock, [&] { return stopped_ || !wishes_.stopping; });
}

bool Hatch::stopped() {
  const Lock lock(mutex_);
  return stopped_;
}

bool Hatch::has_room(const Demand& demand) {
  const Lock lock(mutex_);
  const std::size_t bytes = outbox_bytes_ + (shared_ ? 0 : flying_bytes_);
  return held() == 0 || (held() < most_outgoing && bytes + demand.bytes <= window_);
}

void Hatch::put(Message& message, const Demand& demand) {
  Lock lock(mutex_);
  outbox_.push_back(std::move(message));
  outbox_bytes_ += demand.bytes;
  wishes_.waited_for = false;
  if (outbox_.size() == 1) poke(lock);
}

void Hatch::arm_sender(bool patient) {
  const Lock lock(mutex_);
  const std::size_t at = patient ? held() / 2 : std::numeric_limits<std::size_t>::max();
  wake_sender_at_ = std::max(wake_sender_at_.value_or(0), at);
}

std::uint64_t Hatch::queued() {
  Lock lock(mutex_);
  const std::uint64_t count = is_empty() ? (unsettled_ ? 1 : 0) : outbox_.size() + flying_;
  if (count != 0 && !std::exchange(wishes_.waited_for, true)) poke(lock);
  return count;
}

std::vector<Message> Hatch::take_back() {
  const Lock lock(mutex_);
  std::vector<Message> untaken;
  for (; !outbox_.empty(); outbox_.pop_front()) untaken.push_back(std::move(outbox_.front()));
  outbox_bytes_ = 0;
  return untaken;
}

void Hatch::note_want(Lock& lock) {
  if (inbox_.empty() && !std::exchange(wanted_, true) && turned_away_) poke(lock);
}

bool Hatch::take(Message& message) {
  Lock lock(mutex_);
  if (inbox_.empty()) {
    note_want(lock);
    return false;
  }
  message = std::move(inbox_.front());
  inbox_.pop_front();
  inbox_bytes_ -= message.payload_bytes();
  if (turned_away_ && inbox_.size() <= most_incoming / 2 && inbox_bytes_ <= inbox_limit_ / 2) {
    poke(lock);
  }
  return true;
}

bool Hatch::has_message() {
  Lock lock(mutex_);
  if (!inbox_.empty()) return true;
  note_want(lock);
  return false;
}

void Hatch::arm_receiver() {
  const Lock lock(mutex_);
  receiver_armed_ = true;
}

bool Hatch::ended() {
  const Lock lock(mutex_);
  return ended_;
}

std::uint64_t Hatch::dropped() {
  const Lock lock(mutex_);
  return dropped_;
}

void Hatch::note_carrier(bool sends, bool made) {
  Lock lock(mutex_);
  (sends ? carries_out_ : carries_in_) = made;
  poke(lock);
}

Hatch::Wishes Hatch::begin_turn() {
  const Lock lock(mutex_);
  poked_ = false;
  asleep_ = false;
  return wishes_;
}

bool Hatch::doze() {
  const Lock lock(mutex_);
  asleep_ = !poked_;
  return asleep_;
}

void Hatch::mark_stopped() {
  take_back();
  const Lock lock(mutex_);
  stopped_ = true;
  stopped_changed_.notify_all();
}

bool Hatch::has_carrier(bool either_way) {
  const Lock lock(mutex_);
  return carries_out_ || (either_way && carries_in_);
}

bool Hatch::launch(Message& message) {
  Lock lock(mutex_);
  if (outbox_.empty()) return false;
  message = std::move(outbox_.front());
  outbox_.pop_front();
  const std::size_t bytes = message.payload_bytes();
  outbox_bytes_ -= bytes;
  flying_bytes_ += bytes;
  ++flying_;
  unsettled_ = true;
  if (shared_) wake_sender(lock);
  return true;
}

void Hatch::launch_own() {
  const Lock lock(mutex_);
  ++flying_;
  unsettled_ = true;
}

void Hatch::put_back(Message message) {
  const Lock lock(mutex_);
  const std::size_t bytes = message.payload_bytes();
  outbox_bytes_ += bytes;
  flying_bytes_ -= bytes;
  --flying_;
  outbox_.push_front(std::move(message));
}

void Hatch::land(std::size_t bytes) {
  Lock lock(mutex_);
  flying_bytes_ -= bytes;
  const bool last = --flying_ == 0;
  wake_sender(lock);
  if (!last) return;
  lock.lock();
  poke(lock);
}

std::size_t Hatch::flying() {
  const Lock lock(mutex_);
  return flying_;
}

void Hatch::set_shared(bool shared) {
  Lock lock(mutex_);
  if (std::exchange(shared_, shared) != shared) wake_sender(lock);
}

bool Hatch::awaits_settling() {
  const Lock lock(mutex_);
  return unsettled_ && is_empty();
}

void Hatch::settle() {
  Lock lock(mutex_);
  unsettled_ = false;
  wake_sender(lock);
}

bool Hatch::all_delivered() {
  const Lock lock(mutex_);
  return is_empty() && !unsettled_;
}

bool Hatch::admit(std::size_t bytes, bool evicting) {
  std::vector<Message> evicted;  // Their buffers go back after the lock has been released.
  const Lock lock(mutex_);
  const auto fits = [&] {
    return inbox_.size() < most_incoming && inbox_bytes_ + bytes <= inbox_limit_;
  };
  for (; evicting && !fits() && !inbox_.empty(); inbox_.pop_front()) {
    inbox_bytes_ -= evicted.emplace_back(std::move(inbox_.front())).payload_bytes();
    ++dropped_;
  }
  turned_away_ = !fits() && !(inbox_.empty() && (wanted_ || evicting));
  return !turned_away_;
}

bool Hatch::inbox_is_empty() {
  const Lock lock(mutex_);
  return inbox_.empty();
}

void Hatch::deliver(Message message) {
  Lock lock(mutex_);
  if (!wishes_.receiver) return lock.unlock();
  inbox_bytes_ += message.payload_bytes();
  inbox_.push_back(std::move(message));
  wanted_ = false;
  wake_receiver(lock);
}

void Hatch::note_drop() {
  const Lock lock(mutex_);
  ++dropped_;
}

void Hatch::mark_ended() {
  Lock lock(mutex_);
  ended_ = true;
  wake_receiver(lock);
}

}  // namespace tailrace::detail::zmq

// The part of a ReceiveEnd that deals with packed messages.
//
// One that has been taken from its link is a parcel, and holds up that link alone until there is
// room for it. Room is found under the lock, which fixes the order. The thread that is handed the
// parcel then decodes it with no lock held, so several threads decode at once.

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"

namespace tailrace::detail {

void ReceiveEnd::set_unpacking(bool wanted, std::size_t limit) {
  const std::lock_guard lock(lock_);
  unpacks_ = wanted;
  decoded_limit_ = limit;
}

void ReceiveEnd::park(Inlet& inlet, Message& message) {
  Unpacking unpacking(*node_, message, decoded_limit_);
  inlet.parcel = std::make_unique<Parcel>(Parcel{std::move(message), std::move(unpacking)});
  express_ = false;
}

Result<> ReceiveEnd::reserve(Unpacking& unpacking, bool arm) {
  Result<> room = unpacking.reserve(false);
  if (room.status() != Status::would_block || !arm) return room;
  if (!room_task_) {
    room_task_ = std::make_unique<Task>(node_->host().engine, shared_from_this(),
                                        &ReceiveEnd::look_for_room);
  }
  if (!room_watch_) room_watch_.emplace(*node_, *room_task_);
  room_watch_->renew();
  return unpacking.reserve(true);
}

/// Rings only once there is room, so that a descriptor is not readable for nothing.
void ReceiveEnd::look_for_room() {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  bool waiting = false;
  const auto look = [&](Unpacking& unpacking) {
    if (reserve(unpacking, true).status() == Status::would_block) {
      waiting = true;
    } else {
      bell_->ring();
    }
  };
  if (frame_) look(*frame_);
  for (Inlet& inlet : inlets_) {
    if (inlet.parcel && !unpacks_frames_) look(inlet.parcel->unpacking);
  }
  if (!waiting) room_watch_.reset();
}

/// Whether a take from the inlet would not block.
bool ReceiveEnd::can_give(Inlet& inlet, bool arm) {
  if (!unpacks_ || unpacks_frames_) return inlet.has_message();
  if (!inlet.parcel) {
    if (!inlet.link->has_message()) return false;
    // While there is room it stays on the link, from where its sender can still take it back.
    const std::size_t wanted = inlet.link->room_wanted();
    if (wanted == 0 || wanted <= node_->memory() - node_->pool().allocated()) return true;
    Message message;
    if (inlet.link->take(message) != Take::message) return true;
    park(inlet, message);
  }
  return reserve(inlet.parcel->unpacking, arm).status() != Status::would_block;
}

bool ReceiveEnd::lacks_room() const {
  const std::lock_guard lock(lock_);
  if (unpacks_frames_) return frame_ && frame_->lacks_room();
  return std::any_of(inlets_.begin(), inlets_.end(), [](const Inlet& inlet) {
    return inlet.parcel && inlet.parcel->unpacking.lacks_room();
  });
}

Result<> ReceiveEnd::open(Parcel& parcel, Message& message) {
  Result<> outcome;
  if (!unpacks_frames_ || parcel.unpacking.refused())
    outcome = parcel.unpacking.run(parcel.message);
  if (outcome) message = std::move(parcel.message);
  const std::lock_guard lock(lock_);
  ++(outcome ? stats_.messages : stats_.refused);
  stats_.bytes += outcome ? parcel.unpacking.bytes() : 0;
  if (device_ != nullptr)
    outcome ? device_->count_taken(parcel.unpacking.bytes()) : device_->lost.add();
  return outcome;
}

void ReceiveEnd::unpack_whole_frames() {
  const std::lock_guard lock(lock_);
  unpacks_frames_ = true;
}

Result<> ReceiveEnd::make_room_for(const Message& frame, bool arm) {
  if (!unpacks_ || !has_packed_part(frame)) return {};
  const std::lock_guard lock(lock_);
  if (!frame_) frame_ = std::make_unique<Unpacking>(*node_, frame, 0);
  Result<> room = reserve(*frame_, arm && !closed_);
  if (room.status() == Status::would_block && closed_) return Status::closed;
  return room;
}

Result<> ReceiveEnd::unpack_frame(Message& frame) {
  if (!unpacks_ || !has_packed_part(frame)) return {};
  std::unique_lock lock(lock_);
  const std::unique_ptr<Unpacking> unpacking = std::move(frame_);
  lock.unlock();
  Result<> outcome = unpacking->run(frame);
  if (outcome) return outcome;
  MessageAccess::clear(frame);
  lock.lock();
  ++stats_.refused;
  if (device_ != nullptr) device_->lost.add();
  return outcome;
}

Result<> ReceiveEnd::wait_and_unpack(Message& message) {
  if (!unpacks_ || !has_packed_part(message)) return {};
  Unpacking unpacking(*node_, message, 0);
  if (Result<> room = unpacking.wait_for_room(Deadline::never()); !room) return room;
  return unpacking.run(message);
}

}  // namespace tailrace::detail

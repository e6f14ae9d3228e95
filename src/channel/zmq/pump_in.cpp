// The half of a Pump that receives. libzmq reads into memory of its own, so each payload is copied
// once, into the node's pool, from where it can be lent on.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "channel/node_core.hpp"
#include "channel/zmq/pump.hpp"
#include "link/net/network.hpp"
#include "message/packing.hpp"
#include "os/text.hpp"

namespace tailrace::detail::zmq {

bool Pump::reads() const noexcept {
  // What comes to a sender is discarded, or its peer could be stuck in sending it.
  if (role_ == Role::sender) return address_.kind != Kind::push;
  return wishes_.receiver && !ended_;
}

/// Returns whether there may be more.
bool Pump::receive_some() {
  constexpr int most_at_once = 256;
  if (!reads()) {
    frames_.clear();
    return false;
  }
  for (int count = 0; count < most_at_once; ++count) {
    if (frames_.empty()) {
      if (last_messages_ == 0 || !socket_.receive(frames_)) return false;
      if (last_messages_) --*last_messages_;
      for (const Frame& frame : frames_) {
        bytes_taken_ += frame.size() + (frame.size() < 256 ? 2 : 9);
      }
      ending_ = {};
      if (address_.kind == Kind::pub) peers_.note_subscription(frames_[0].text());
      found_ = envelopes_.unwrap(frames_);
    }
    if (role_ != Role::sender && found_.wanted && found_.skip < frames_.size() && !place()) {
      return false;
    }
    frames_.clear();
  }
  return true;
}

/// Returns false if the message has to wait for room.
bool Pump::place() {
  std::size_t bytes = 0;
  std::size_t needed = 0;
  for (std::size_t at = found_.skip; at < frames_.size(); ++at) {
    bytes += frames_[at].size();
    needed += pool_room(frames_[at].size());
  }
  const bool has_docket = role_ == Role::client || role_ == Role::server;
  if (needed > node_->memory() ||
      frames_.size() - found_.skip + (has_docket ? 1 : 0) > Message::part_limit) {
    refuse(bytes);
    return true;
  }
  const Overflow overflow = wishes_.receiver->overflow;
  if (!hatch_->admit(bytes, overflow == Overflow::drop_oldest)) {
    if (overflow != Overflow::drop_newest || hatch_->inbox_is_empty()) return false;
    ++received_;
    hatch_->note_drop();
    return true;
  }
  Buffer room;
  if (needed != 0 && !find_room(needed, room)) return false;
  Message body = copy_body(std::move(room));
  if (!sieve_) sieve_.emplace(wishes_.receiver->filter);
  if (!sieve_->passes(body[0].header)) return true;  // All parts are alike to a filter.
  Prefix answer = envelopes_.accept(frames_, found_, body);
  hatch_->deliver(std::move(body));
  send_own(std::move(answer));
  return true;
}

void Pump::refuse(std::size_t bytes) {
  const std::string reason = fmt::format(
      "a message of {} in {} frames on {} was discarded: the limits are the `memory` of {}, and {} "
      "parts",
      text::bytes(bytes), frames_.size() - found_.skip, address_.label(),
      text::bytes(node_->memory()), Message::part_limit);
  ++received_;
  hatch_->note_drop();
  Message notice;
  send_own(envelopes_.refuse(frames_, found_, reason, notice));
  if (!notice.empty()) return hatch_->deliver(std::move(notice));
  if (role_ != Role::server) complain(Status::too_large, reason);
}

/// After a failure, whatever frees memory ends the pump's sleep.
bool Pump::find_room(std::size_t size, Buffer& room) {
  Pool& pool = node_->pool();
  Ledger& ledger = *node_->host().ledger;
  retry_at_ = Clock::time_point::max();
  try {
    room = std::move(*node_->allocate(size, Deadline::immediate()));
    if (room.empty()) {
      if (!waiting_for_memory_) waiting_for_memory_.emplace(ledger);
      events_.watch(pool.bell().descriptor());
      events_.watch(ledger.bell().descriptor());
      ledger.collect(true);
      node_->host().network->collect(true);
      room = pool.allocate(size, Pool::Effort::grow_or_ring);
    }
  } catch (const Error&) {
    // The system is short of descriptors or memory, which may pass.
    retry_at_ = Clock::now() + std::chrono::milliseconds(50);
  }
  if (room.empty()) return false;
  if (waiting_for_memory_) {
    events_.unwatch(pool.bell().descriptor());
    events_.unwatch(ledger.bell().descriptor());
    waiting_for_memory_.reset();
  }
  return true;
}

/// A message is one source's whole share of a frame, whose id counts the messages.
Message Pump::copy_body(Buffer room) {
  Message body;
  const std::uint64_t frame = received_++;
  for (std::size_t at = found_.skip; at < frames_.size(); ++at) {
    const std::string_view bytes = frames_[at].text();
    Buffer payload;
    if (bytes.size() > inline_limit) {
      payload = room.split(pool_room(bytes.size()));
      payload.truncate(bytes.size());
      node_->count_copy(bytes.size());
    } else if (!bytes.empty()) {
      SmallBlock::Cache::take()->fill(payload, bytes.size(), true);
    }
    if (!bytes.empty()) std::memcpy(payload.bytes().data(), bytes.data(), bytes.size());
    body.add({.source = address_.source,
              .frame = frame,
              .index = static_cast<std::uint32_t>(at - found_.skip),
              .last = at + 1 == frames_.size()},
             std::move(payload));
  }
  return body;
}

bool Pump::has_caught_up() const {
  const auto idle = [&] { return peers_.all_read() && (socket_.events() & ZMQ_POLLIN) == 0; };
  if (!frames_.empty() || !idle()) return false;
  socket_.wait_for_worker();
  return idle();
}

/// What the peers had sent is still taken, from the kernel's buffers too. One that never pauses is
/// cut off, after as many further messages as libzmq may hold.
void Pump::set_last_call() {
  constexpr auto shortest = std::chrono::milliseconds(500);
  constexpr auto longest = std::chrono::seconds(5);
  constexpr std::size_t most_buffered = std::size_t{16} << 20U;  // By two kernels, for one peer.
  if (!wishes_.ending || last_messages_ || role_ != Role::receiver) return;
  const Clock::time_point now = Clock::now();
  if (!backlog_) backlog_ = {now, now + longest, bytes_taken_, peers_.unread_bytes()};
  const std::size_t taken = bytes_taken_ - backlog_->taken_before;
  // What had reached this host is waited for, however slow the receiver is.
  if (taken < backlog_->bytes && !frames_.empty()) backlog_->give_up_at = now + longest;
  if (now < backlog_->since + shortest) return;
  const std::size_t peers = std::max<std::size_t>(peers_.count(), 1);
  if (taken > backlog_->bytes + most_buffered * peers || now >= backlog_->give_up_at ||
      has_caught_up()) {
    last_messages_ = socket_.queue() * peers;
  }
}

void Pump::end_stream() {
  if (!backlog_ || ended_ || !frames_.empty()) return;
  const auto quiet = [&] { return last_messages_ || peers_.all_read(); };
  if (last_messages_ != 0 && !ending_.passed(quiet)) return;
  const bool cut_off = !has_caught_up();
  if (cut_off && !last_messages_) {
    ending_.next = Clock::now();
    return;
  }
  if (last_messages_ != 0 && (socket_.events() & ZMQ_POLLIN) != 0) return;
  if (cut_off && address_.kind != Kind::sub) {
    complain(Status::refused,
             fmt::format("a peer on {} was still sending, and is cut off", address_.label()));
  }
  ending_ = {};
  ended_ = true;
  hatch_->mark_ended();
}

}  // namespace tailrace::detail::zmq

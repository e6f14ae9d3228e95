// The rails' half of an Inbound: frames into parcels.

#include <algorithm>

#include "link/local/ledger.hpp"
#include "link/net/inbound.hpp"
#include "link/net/siblings.hpp"
#include "memory/pool.hpp"

namespace tailrace::detail::net {

/// Null if the parcel has come already, or is no longer wanted.
Inbound::Parcel* Inbound::parcel_for(std::uint64_t number, std::uint64_t body_size) {
  if (number < arrived_ || leaving_) return nullptr;
  if (number - taken_messages_.load(std::memory_order_relaxed) > slot_limit) {
    throw ProtocolError("it sent more messages than its credit allows");
  }
  if (const auto known = partial_.find(number); known != partial_.end()) {
    if (known->second.body_size != body_size) throw ProtocolError("it changed a body's size");
    return &known->second;
  }
  if (body_size > host_.landing->limit() ||
      (body_bytes_ != 0 && body_bytes_ + body_size > terms.window + slot_limit * body_alignment)) {
    throw ProtocolError("it sent more bytes than its credit allows");
  }
  Parcel& parcel = partial_[number];
  parcel.body_size = body_size;
  body_bytes_ += body_size;
  return &parcel;
}

bool Inbound::direct(Track& track) {
  const FrameHead& head = track.head();
  if (head.type == FrameType::chunk) return direct_chunk(track);
  if (head.type != FrameType::table) return Session::direct(track);
  const std::uint64_t messages = head.detail & 0xffffffffU;
  const std::uint64_t riders = head.detail >> 32U;
  if (head.length > table_limit || messages == 0 || riders > (siblings_ ? rider_limit : 0) ||
      head.length < riders * sizeof(Rider) + messages * sizeof(PartRecord)) {
    throw ProtocolError("it sent a malformed table");
  }
  track.keep_content();
  return true;
}

bool Inbound::direct_chunk(Track& track) {
  constexpr std::size_t most_early_runs = 65536;
  const FrameHead& head = track.head();
  if (head.length == 0 || head.detail > head.body_size ||
      head.length > head.body_size - head.detail) {
    throw ProtocolError("it sent a chunk that lies outside its body");
  }
  Parcel* const parcel = parcel_for(head.number, head.body_size);
  if (parcel == nullptr || head.detail + head.length <= parcel->filled) {
    track.discard_content();
    return true;
  }
  if (parcel->beyond.size() > most_early_runs) throw ProtocolError("it scattered a body's chunks");
  if (parcel->body.empty()) parcel->body = allocate_body(head.number, head.body_size);
  if (parcel->body.empty()) {
    if (!track.starved) schedule({});
    return false;
  }
  track.land_content(parcel->body, head.detail);
  return true;
}

/// Empty if there is no room.
Buffer Inbound::allocate_body(std::uint64_t number, std::size_t size) {
  try {
    Buffer body = host_.ledger->reuse(*host_.landing, size);
    if (!body.empty()) return body;
    host_.ledger->collect(false);
    body = host_.landing->allocate(size, Pool::Effort::grow);
    const auto has_body = [](const auto& later) { return !later.second.body.empty(); };
    if (!body.empty() ||
        (!terms.overdraws && std::none_of(partial_.upper_bound(number), partial_.end(), has_body)))
      return body;
    // Later bodies, which came by a faster rail, cannot be let go before this one is delivered. So
    // it gets memory beyond the pool's limit, which the link's window bounds.
    const auto overdraft = std::make_shared<Pool>(size, host_.landing->shared());
    body = overdraft->allocate(size, Pool::Effort::grow);
    overdraft->close();
    return body;
  } catch (const os::SystemError&) {
    return {};  // The system is short of descriptors or address space, which may pass.
  }
}

// What a lost rail was carrying is sent again behind what the others have already. If one of those
// waits for memory, the two may wait for each other; closing it has all sent again in order.
void Inbound::clear_the_way() {
  const auto for_next = [&](const Track& track) {
    return (track.starved || track.landing()) && track.head().number == arrived_;
  };
  const bool stuck =
      starved() && whole_.empty() && std::none_of(tracks_.begin(), tracks_.end(), for_next);
  beats_stuck_ = stuck && std::exchange(stuck_at_, arrived_) == arrived_ ? beats_stuck_ + 1 : 0;
  if (beats_stuck_ < 2 * silence) return;
  beats_stuck_ = 0;
  for (Track& track : tracks_) {
    if (track.starved) give_up(track, true);
  }
}

void Inbound::accept(Track& track) {
  const FrameHead& head = track.head();
  Parcel* const parcel = parcel_for(head.number, head.body_size);
  if (parcel == nullptr) return;
  if (head.type == FrameType::chunk) {
    std::uint64_t& end = parcel->beyond[head.detail];
    end = std::max(end, head.detail + head.length);
    for (auto run = parcel->beyond.begin();
         run != parcel->beyond.end() && run->first <= parcel->filled;
         run = parcel->beyond.erase(run)) {
      parcel->filled = std::max(parcel->filled, run->second);
    }
    track.let_body_go();
  } else if (parcel->messages == 0) {
    table_bytes_ += head.length;
    if (table_bytes_ > 2 * table_limit + terms.window) {
      throw ProtocolError("it sent more headers than its credit allows");
    }
    parcel->messages = static_cast<std::uint32_t>(head.detail);
    parcel->riders = static_cast<std::uint32_t>(head.detail >> 32U);
    parcel->table = std::exchange(track.content, {});
    if (!spare_tables_.empty()) {
      track.content = std::move(spare_tables_.back());
      spare_tables_.pop_back();
    }
  }
  note_arrivals();
}

void Inbound::note_arrivals() {
  while (!partial_.empty()) {
    auto& [number, parcel] = *partial_.begin();
    if (number < arrived_) throw ProtocolError("it sent parcels that overlap");
    if (number != arrived_ || parcel.messages == 0 || parcel.filled != parcel.body_size) break;
    // The sender has given up on a rail that is still part of the way through this body, and the
    // bytes are about to be the application's.
    for (Track& track : tracks_) {
      if (track.landing() && track.head().number == number) track.cut_off();
    }
    for (std::uint32_t i = 0; i < parcel.riders && parcel.body_size > inline_limit; ++i) {
      siblings_->lend(record_at<Rider>(&parcel.table.span()[i * sizeof(Rider)]),
                      parcel.body.share());
    }
    arrived_ += parcel.messages;
    whole_.push_back(std::move(parcel));
    partial_.erase(partial_.begin());
    has_whole_ = true;
    wake_owner();
  }
  if (peers_.has(Standing::ended) && arrived_ == peers_.messages && !ended()) {
    ended_.store(true, std::memory_order_release);  // [ended]
    terms.bell->ring();
  }
}

void Inbound::adopt_body(std::uint64_t number, Buffer body) {
  const std::lock_guard lock(mutex_);
  if (over()) return;
  try {
    Parcel* const parcel = parcel_for(number, body.size());
    if (parcel == nullptr || !parcel->body.empty()) return;
    parcel->body = std::move(body);
    parcel->filled = parcel->body_size;
    note_arrivals();
  } catch (const ProtocolError& error) {
    break_off(error);
  }
  schedule({});
}

void Inbound::hear(const Standing& peers) {
  if (peers.acknowledgements < acknowledgements_heard_ ||
      peers.acknowledgements - acknowledgements_heard_ > unheard_.size()) {
    throw ProtocolError("it claimed acknowledgements that had not been sent");
  }
  for (; acknowledgements_heard_ < peers.acknowledgements; ++acknowledgements_heard_)
    unheard_.pop_front();
  acknowledgements_sent_ = std::max(acknowledgements_sent_, acknowledgements_heard_);
  const bool stall_changed =
      peers.stall_epoch != peers_.stall_epoch || peers.stall_frame != peers_.stall_frame;
  if (stall_changed && terms.follows_stalls) wake_owner();
  peers_ = peers;
  note_arrivals();
}

void Inbound::describe(Standing& own) {
  if (starved()) own.flags |= Standing::short_of_memory;
  if (ended()) own.flags |= Standing::ended;
  own.acknowledgements = acknowledgements_heard_ + unheard_.size();
  own.messages = arrived_;
  own.taken_messages = taken_messages_.load(std::memory_order_relaxed);
  own.taken_slots = taken_slots_.load(std::memory_order_relaxed);
  own.taken_bytes = taken_bytes_.load(std::memory_order_relaxed);
  reported_ = own;
}

void Inbound::load(Track& track) {
  const std::size_t sent = acknowledgements_sent_ - acknowledgements_heard_;
  const std::size_t count = std::min(unheard_.size() - sent, acknowledgements_a_frame);
  // They keep to one rail, so that they stay in order.
  if (count == 0 || &track != &tracks_.front()) return;
  const auto frame = std::make_shared<ByteRun>();
  frame->append(bytes_of(FrameHead{FrameType::acknowledgements,
                                   static_cast<std::uint32_t>(count * sizeof(std::uint32_t)),
                                   acknowledgements_sent_}));
  for (std::size_t i = 0; i < count; ++i) frame->append(bytes_of(unheard_[sent + i]));
  track.add_frame(frame->span());
  track.hold(frame);
  acknowledgements_sent_ += count;
}

void Inbound::unload(Track& /*track*/) {
  acknowledgements_sent_ = acknowledgements_heard_;
  for (Track& track : tracks_) track.owes_standing = true;
}

}  // namespace tailrace::detail::net

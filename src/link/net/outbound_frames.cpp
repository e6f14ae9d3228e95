// The rails' half of an Outbound: what goes down each, and what comes back.

#include <algorithm>

#include "link/net/outbound.hpp"

namespace tailrace::detail::net {
namespace {

/// A lone rail takes large chunks, which cost fewer calls. Several take small ones, so that the
/// slowest does not keep a message waiting.
constexpr std::uint64_t lone_chunk = std::uint64_t{4} << 20U;
constexpr std::uint64_t shared_chunk = std::uint64_t{256} << 10U;

constexpr std::array<std::byte, body_alignment> body_padding{};

}  // namespace

std::shared_ptr<Outbound::Parcel> Outbound::find(std::uint64_t number) const {
  if (parcels_.empty() || number < parcels_.front()->number) return nullptr;
  if (number == parcels_.back()->number) return parcels_.back();
  return *std::partition_point(parcels_.begin(), parcels_.end(),
                               [&](const auto& parcel) { return parcel->number < number; });
}

void Outbound::load(Track& track) {
  if (waiting_.empty()) seal();
  // A table, and then a chunk if one is next.
  for (bool has_table = false; !waiting_.empty();) {
    Piece piece = waiting_.front();
    const std::shared_ptr<Parcel> parcel = find(piece.number);
    if (parcel && piece.length == 0 && has_table) return;
    piece.length = std::min(piece.length, tracks_.size() == 1 ? lone_chunk : shared_chunk);
    piece.frame = track.frames_added();
    waiting_.front().offset += piece.length;
    waiting_.front().length -= piece.length;
    if (!parcel || waiting_.front().length == 0) waiting_.pop_front();
    if (!parcel) continue;
    unproven_[&track].push_back(piece);
    track.hold(parcel);
    if (piece.length != 0) return add_body(track, *parcel, piece);
    track.add_frame(parcel->frame.span());
    has_table = parcel->table_sent = true;
  }
}

void Outbound::add_body(Track& track, const Parcel& parcel, const Piece& piece) {
  track.add_head({FrameType::chunk, static_cast<std::uint32_t>(piece.length), parcel.number,
                  parcel.body_size, piece.offset});
  const std::uint64_t end = piece.offset + piece.length;
  auto payload = std::partition_point(
      parcel.payloads.begin(), parcel.payloads.end(),
      [&](const auto& one) { return one.first + one.second.size() <= piece.offset; });
  for (std::uint64_t at = piece.offset; at < end;) {
    const auto& [offset, buffer] = *payload;
    auto bytes = at < offset ? std::span(body_padding).first(offset - at)
                             : (payload++, buffer.view().subspan(at - offset));
    bytes = bytes.first(std::min<std::uint64_t>(bytes.size(), end - at));
    track.add_content(bytes);
    at += bytes.size();
  }
}

void Outbound::unload(Track& track) {
  const auto lost = unproven_.extract(&track);
  if (lost.empty()) return;
  waiting_.insert(waiting_.begin(), lost.mapped().begin(), lost.mapped().end());
  std::stable_sort(waiting_.begin(), waiting_.end(),
                   [](const Piece& a, const Piece& b) { return a.number < b.number; });
}

void Outbound::note_frames_read(Track& track, std::uint64_t count) {
  std::deque<Piece>& pieces = unproven_[&track];
  while (!pieces.empty() &&
         (pieces.front().frame < count || pieces.front().number < taken_.messages)) {
    pieces.pop_front();
  }
}

void Outbound::describe(Standing& own) {
  own.flags |= ended_ ? Standing::ended : 0U;
  own.flags |= goodbye_ ? Standing::goodbye : 0U;
  own.messages = put_.messages;
  own.acknowledgements = acknowledgements_;
  own.dropped = dropped_;
  own.stall_epoch = stall_.epoch;
  own.stall_frame = stall_.frame;
}

void Outbound::hear(const Standing& peers) {
  const std::uint64_t sealed = packing_ ? packing_->number : put_.messages;
  if (peers.messages > sealed || peers.taken_messages > peers.messages ||
      peers.taken_slots > put_.slots || peers.taken_bytes > put_.bytes ||
      peers.taken_messages < taken_.messages) {
    throw ProtocolError("it claimed messages that had not been sent");
  }
  peers_ = peers;
  carriage_->arrived.store(peers.messages, std::memory_order_relaxed);
  if (!open_) tell_owner();
  open_ = true;
  if (peers.taken_messages != taken_.messages || peers.taken_bytes != taken_.bytes ||
      peers.taken_slots != taken_.slots) {
    wake_owner();
  }
  taken_ = {peers.taken_messages, peers.taken_slots, peers.taken_bytes};
  constexpr std::size_t most_spare = 64;
  while (!parcels_.empty() &&
         parcels_.front()->number + parcels_.front()->messages <= taken_.messages) {
    std::shared_ptr<Parcel> parcel = std::move(parcels_.front());
    parcels_.pop_front();
    // A rail may still be writing a copy that another has delivered.
    if (parcel.use_count() != 1 || spare_.size() == most_spare ||
        parcel->frame.capacity() > 4 * full_parcel)
      continue;
    parcel->frame.clear();
    parcel->payloads.clear();
    *parcel = {
        .frame = std::move(parcel->frame), .payloads = std::move(parcel->payloads), .ride = {}};
    spare_.push_back(std::move(parcel));
  }
}

bool Outbound::direct(Track& track) {
  const FrameHead& head = track.head();
  if (head.type != FrameType::acknowledgements) return Session::direct(track);
  if (!terms.at_least_once || head.length > acknowledgements_a_frame * sizeof(std::uint32_t)) {
    throw ProtocolError("it sent malformed acknowledgements");
  }
  track.keep_content();
  return true;
}

void Outbound::accept(Track& track) {
  const std::uint64_t first = track.head().number;
  const std::uint64_t count = track.content.size() / sizeof(std::uint32_t);
  // Some may have come before, by a rail that then failed.
  for (; acknowledgements_ >= first && acknowledgements_ - first < count; ++acknowledgements_) {
    acknowledged_.push_back(record_at<std::uint32_t>(
        &track.content.span()[(acknowledgements_ - first) * sizeof(std::uint32_t)]));
  }
  if (acknowledgements_ > put_.messages) throw ProtocolError("it acknowledged more than was sent");
  if (!std::exchange(news_, true)) schedule(std::chrono::milliseconds(10));
  terms.bell->ring();
}

/// Sends after all the bodies whose ride is not getting there.
void Outbound::recall_rides() {
  carriage_->stalled = peers_.has(Standing::short_of_memory) || !any_rail_is_lively();
  if (beats_shunning_ != 0) shuns_rides_ = --beats_shunning_ != 0;
  for (const auto& parcel : parcels_) {
    const Ride& ride = parcel->ride;
    if (!ride.carriage || parcel->number < peers_.messages) continue;
    const bool overdue = ride.carriage->arrived.load(std::memory_order_relaxed) > ride.number &&
                         !carriage_->stalled && ++parcel->beats_overdue >= silence / 2 + 1;
    if (!overdue && !ride.carriage->stalled) continue;
    if (overdue) beats_shunning_ = 5 * silence;
    shuns_rides_ = beats_shunning_ != 0;
    parcel->ride = {};
    waiting_.push_back({parcel->number, 0, parcel->body_size});
  }
}

}  // namespace tailrace::detail::net

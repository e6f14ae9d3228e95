// The notes of a session's transfers. Nothing in one is believed before it is checked.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "reorg/session.hpp"

namespace tailrace::detail::reorg {

void Session::post(Peer& peer, Message note) {
  if (status_ != Status::ok || peer.gone) return;
  if (peer.member == charter_.self) return hear_from(peer, std::move(note));
  courier_->send(peer.member, std::move(note));
}

void Session::hear(int member, Message note) {
  if (closed_) return;
  const auto kind = static_cast<Note>(note[0].header.index);
  try {
    if (kind == Note::hello) {
      if (status_ == Status::ok && !connected_) hear_hello(member, decode_hello(note));
      return;
    }
    Peer* const peer = find(member);
    if (peer == nullptr || (peer->connected && peer->said_all())) return;
    if (kind == Note::abort) return hear_abort(*peer, note);
    if (peer->connected && refusal_.empty()) hear_from(*peer, std::move(note));
  } catch (const Error& error) {
    fail(Status::refused, fmt::format("{} is faulty: {}", charter_.label(member), error.what()));
  }
}

void Session::hear_from(Peer& peer, Message note) {
  const std::uint64_t frame = note[0].header.frame;
  const auto kind = static_cast<Note>(note[0].header.index);
  const bool open = peer.in && !peer.in->ended;
  if ((kind == Note::share || kind == Note::chunk) && open && !peer.in->notes.full()) {
    begun_ = std::max(begun_, frame + 1);
    peer.in->notes.push(std::move(note));
  } else if (kind == Note::end && open) {
    peer.in->ended = true;
  } else if (kind == Note::credit && peer.out && frame <= peer.out->notes) {
    Outflow& out = *peer.out;
    for (; out.credited < frame; ++out.credited) {
      if (out.chunk == 0 && !out.transfers.empty()) out.transfers.pop();
    }
  } else if (kind == Note::bye && peer.out && peer.out->ended) {
    peer.out->finished = true;
  } else {
    throw Error("it sent a note out of turn");
  }
  if (kind == Note::end) wind_up(peer);
}

Message Session::note_of(Note kind, const Outflow& out, const Shape& shape, Buffer payload) const {
  Message note = plain_note(kind, out.transfer, std::move(payload));
  if (shape != planned_) note[0].header.user = UserBytes(std::as_bytes(std::span(shape)));
  return note;
}

Shape Session::shape_in(const Message& note) const {
  const std::span<const std::byte> given = note[0].header.user.view();
  if (given.empty()) return planned_;
  Shape shape{};
  if (given.size() == sizeof shape) std::memcpy(shape.data(), given.data(), sizeof shape);
  if (given.size() != sizeof shape || charter_.terms.static_only ||
      !std::equal(shape.begin(), shape.end(), planned_.begin(), std::less_equal<>())) {
    throw Error("it sent extents that were not planned for");
  }
  return shape;
}

void Session::put(const Transfer& transfer) {
  for (Peer& peer : peers_) {
    if (!peer.out) continue;
    Outflow& out = *peer.out;
    out.transfers.push(transfer);
    if (out.chunk != 0) continue;
    Message note = note_of(Note::share, out, transfer.shape, transfer.slot->memory.share());
    ++out.transfer;
    ++out.notes;
    post(peer, std::move(note));
  }
}

/// Says `end` and `bye` once each is due.
void Session::wind_up(Peer& peer) {
  if (peer.in && peer.in->ended && peer.in->notes.empty() && !peer.in->finished) {
    peer.in->finished = true;
    post(peer, plain_note(Note::bye));
  }
  if (peer.in && peer.in->finished) check_counts();
  if (disconnecting_ && peer.out && !peer.out->ended &&
      (peer.out->chunk == 0 || peer.out->transfers.empty())) {
    peer.out->ended = true;
    post(peer, plain_note(Note::end));
  }
}

/// A transfer that one sender has begun, and another never will, would hold up the first for ever.
void Session::check_counts() {
  if (disconnecting_ || arrivals_.empty()) return;
  for (const Peer& peer : peers_) {
    if (!peer.in || !peer.in->finished || peer.in->transfer >= taken_ + arrivals_.size()) continue;
    fail(Status::refused, fmt::format("{} disconnected after {} transfers, but {} put more",
                                      label(peer), peer.in->transfer,
                                      label(*find(arrivals_[arrivals_.size() - 1].first_sender))));
  }
}

std::optional<Status> Session::arrival() const noexcept {
  if (!arrivals_.empty() && arrivals_[0].missing == 0) return Status::ok;
  bool all_ended = arrivals_.empty();
  bool all_here = true;
  for (const Peer& peer : peers_) {
    if (!peer.in) continue;
    all_ended = all_ended && peer.in->finished;
    all_here = all_here && (peer.in->transfer > taken_ || !peer.in->notes.empty());
  }
  if (all_ended) return Status::end_of_stream;
  if (status_ != Status::ok && !all_here) return status_;
  return std::nullopt;
}

Transfer Session::take_arrival() noexcept {
  ++taken_;
  return arrivals_.pop().transfer;
}

std::string Session::awaited(Side side) const {
  if (side == Side::sending) {
    return labels([](const Peer& peer) { return peer.out && !peer.out->transfers.empty(); });
  }
  return labels([&](const Peer& peer) {
    return peer.in && peer.in->transfer <= taken_ && peer.in->notes.empty();
  });
}

}  // namespace tailrace::detail::reorg

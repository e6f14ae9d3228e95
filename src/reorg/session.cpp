// How a session begins and ends. Its transfers are in session_notes.cpp and session_work.cpp.

#include "reorg/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "os/identity.hpp"
#include "os/text.hpp"

namespace tailrace::detail::reorg {

std::string Charter::label(int member) const {
  if (!pipeline) return fmt::format("rank {}", member);
  return fmt::format("{} rank {}", to_string(side_of_member(member)), member / 2);
}

Result<> Charter::failure(Status status, const std::string& reason) const {
  return {status, fmt::format("reorg {}: {}", text::quoted(name), reason)};
}

Session::Session(Charter charter, std::shared_ptr<NodeCore> node, Memory memory)
    : charter_(std::move(charter)),
      planned_(charter_.terms.shape()),
      node_(std::move(node)),
      memory_(std::move(memory)),
      staging_(memory_.staging.bytes().data()),
      scratch_(memory_.scratch.bytes().data()),
      number_(os::random_id()) {}

std::string Session::label(const Peer& peer) const {
  const std::string rank = charter_.label(peer.member);
  return peer.node.empty() ? rank : fmt::format("{} ({})", rank, text::quoted(peer.node));
}

std::string Session::own_label() const {
  return label({.member = charter_.self, .node = node_->host().name});
}

void Session::start(std::shared_ptr<Courier> courier) {
  courier_ = std::move(courier);
  if (const auto& stock = memory_.stocks[Side::receiving])
    arrivals_ = Ring<Arrival>(stock->count());
  if (!charter_.pipeline) plan();
}

std::optional<Result<>> Session::connecting(Deadline deadline, Clock::time_point& due) {
  const auto absent = [](const Peer& peer) { return !peer.connected && !peer.gone; };
  const bool complete = planned_peers_ && std::none_of(peers_.begin(), peers_.end(), absent);
  if (!refusal_.empty()) {
    due = std::min(due, refusing_until_);
    if (complete || deadline.passed() || Clock::now() >= refusing_until_) {
      fail(Status::refused, refusal_);
    }
  }
  if (!complete && deadline.passed()) {
    const std::string& address = charter_.address;
    fail(expiry_of(deadline),
         fmt::format("{} waited in vain for {} to connect{}", own_label(),
                     planned_peers_
                         ? labels(absent)
                         : fmt::format("any rank of the {} side, in domain {} {},",
                                       to_string(opposite(side_of_member(charter_.self))),
                                       text::quoted(node_->host().domain.name()),
                                       address.empty() ? "on this host" : "at " + address),
                     hint_.empty() ? "" : "; " + hint_));
  }
  // A peer may have come and gone already. What it had put can still be got.
  connected_ = complete && status_ != Status::refused && status_ != Status::too_large &&
               std::all_of(peers_.begin(), peers_.end(), [](auto& one) { return one.connected; });
  if (connected_) return Result<>();
  if (status_ != Status::ok) return failure();
  return std::nullopt;
}

void Session::begin_disconnecting() {
  disconnecting_ = true;
  for (Peer& peer : peers_) wind_up(peer);
}

std::optional<Result<>> Session::disconnecting(Deadline deadline) {
  const std::string unread = labels([](auto& peer) { return peer.out && !peer.out->finished; });
  const std::string unended = labels([](auto& peer) { return peer.in && !peer.in->finished; });
  if (unread.empty() && unended.empty()) return failure();
  if (deadline.passed()) {
    fail(expiry_of(deadline), fmt::format("{} waited in vain for {}{}{}", own_label(),
                                          unread.empty() ? "" : unread + " to take what was put",
                                          unread.empty() || unended.empty() ? "" : ", and for ",
                                          unended.empty() ? "" : unended + " to disconnect"));
  }
  if (status_ != Status::ok) return failure();
  return std::nullopt;
}

void Session::refuse(std::string reason) {
  if (!refusal_.empty() || status_ != Status::ok) return;
  if (connected_) return fail(Status::refused, std::move(reason));
  refusal_ = std::move(reason);
  refusing_until_ = Clock::now() + std::chrono::seconds(1);
}

void Session::fail(Status status, std::string reason) {
  if (status_ != Status::ok || closed_) return;
  status_ = refusal_.empty() ? status : Status::refused;
  reason_ = refusal_.empty() ? std::move(reason) : refusal_;
  abandon_outflows();
  for (const Peer& peer : peers_) {
    const bool through = (!peer.out || peer.out->finished) && (!peer.in || peer.in->finished);
    if (peer.gone || peer.member == charter_.self || (peer.connected && through)) continue;
    courier_->send(peer.member, encode_abort(status_, reason_));
  }
}

void Session::hear_abort(Peer& peer, const Message& note) {
  const std::string reason = text::printable(text_of(note));
  if (!peer.connected) {
    hint_ = reason;
    return;
  }
  peer.gone = true;
  const std::uint64_t status = note[0].header.frame;
  if (status == static_cast<std::uint64_t>(Status::refused)) return refuse(reason);
  fail(Status::peer_lost, reason);
}

void Session::lost(int member, const std::string& why) {
  Peer* const peer = find(member);
  if (closed_ || peer == nullptr) return;
  // Only the link from it may have broken, so it is told too.
  if (!peer->said_all()) {
    fail(Status::peer_lost, fmt::format("{} went away without disconnecting{}{}", label(*peer),
                                        why.empty() ? "" : ": ", why));
  }
  peer->gone = true;
}

Result<> Session::failure() const {
  return status_ == Status::ok ? Result<>() : charter_.failure(status_, reason_);
}

void Session::abandon_outflows() noexcept {
  for (Peer& peer : peers_) {
    while (peer.out && !peer.out->transfers.empty()) {
      peer.out->transfers.pop().slot->in_doubt |= peer.out->chunk == 0;
    }
  }
}

std::uint64_t Session::close() noexcept {
  closed_ = true;
  abandon_outflows();
  for (Peer& peer : peers_) {
    if (peer.in) peer.in->notes.clear();
  }
  arrivals_.clear();
  if (!busy_) memory_.staging = {}, memory_.scratch = {};
  return begun_ - std::min(begun_, taken_);
}

}  // namespace tailrace::detail::reorg

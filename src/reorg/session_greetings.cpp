// How a session finds its peers. A member greets each peer, and answers each number that is new to
// it. So greetings that are lost, or left over from an earlier connection, do no harm, and
// whichever of two members comes later sets the exchange going.

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "os/text.hpp"
#include "reorg/session.hpp"

namespace tailrace::detail::reorg {
namespace {

bool has_zeros(const Dimension& dimension) noexcept {
  return (dimension.before.size != 0 && dimension.before.edge == Edge::zero) ||
         (dimension.after.size != 0 && dimension.after.edge == Edge::zero);
}

}  // namespace

Session::Peer* Session::find(int member) noexcept {
  const auto found = std::partition_point(peers_.begin(), peers_.end(),
                                          [&](const Peer& peer) { return peer.member < member; });
  return found != peers_.end() && found->member == member ? &*found : nullptr;
}

Session::Peer& Session::add_peer(int member) {
  if (Peer* const known = find(member)) return *known;
  const auto place = std::partition_point(peers_.begin(), peers_.end(),
                                          [&](const Peer& peer) { return peer.member < member; });
  return *peers_.insert(place, {.member = member});
}

void Session::plan() {
  const Terms& terms = charter_.terms;
  for (const Side own : both_sides) {
    if (!charter_.ranks[own] || !refusal_.empty()) continue;
    const Spread& from = *terms.spreads[Side::sending];
    const Spread& to = *terms.spreads[Side::receiving];
    const std::vector<int>& others = charter_.members[opposite(own)];
    for (std::size_t other = 0; other < others.size(); ++other) {
      const std::size_t sender = own == Side::sending ? *charter_.ranks[own] : other;
      const std::size_t receiver = own == Side::sending ? other : *charter_.ranks[own];
      const Tie tie = tie_between(from, sender, to, receiver, !terms.static_only);
      if (tie == Tie::none) continue;
      Piece piece = tie == Tie::data ? Piece(from, sender, to, receiver) : Piece();
      ++flows_[own];
      if (own == Side::sending) {
        add_peer(others[other]).out = Outflow{std::move(piece), from.share(sender).bytes()};
      } else {
        add_peer(others[other]).in = Inflow{std::move(piece), from.share(sender).bytes()};
      }
    }
    const auto dimensions = to.distribution().dimensions();
    for (std::size_t i = 0; i < dimensions.size() && own == Side::receiving; ++i) {
      if (has_zeros(dimensions[i])) zeros_.push_back(Piece::zeros(to, *charter_.ranks[own], i));
    }
  }
  planned_peers_ = true;

  std::size_t staged = 0;
  for (Peer& peer : peers_) {
    if (peer.out) peer.out->staging_at = staged++ * staging_for_each(Side::sending);
    if (peer.member == charter_.self) {
      peer.node = node_->host().name;
      peer.connected = true;
      const auto& stock = memory_.stocks[Side::sending];
      open_flows(peer, {.node = {}, .buffers = std::uint32_t(stock->count()), .terms = {}});
    } else if (const Result<> reachable = courier_->reach(peer.member); !reachable) {
      lost(peer.member, reachable.reason());
    } else if (!charter_.pipeline && status_ == Status::ok) {
      greet(peer.member, 0);
    }
  }
}

std::uint64_t Session::staging_for_each(Side side) const noexcept {
  return charter_.staging / std::max<std::size_t>(1, flows_[side]) / 64 * 64;
}

void Session::greet(int member, std::uint64_t echo) {
  const auto& stock = memory_.stocks[Side::sending];
  Hello hello{number_, echo,          node_->host().name, stock ? std::uint32_t(stock->count()) : 0,
              {},      charter_.terms};
  // An echo is to prove that there is a way to its sender, and the lobby is none.
  if (member == Courier::stranger) hello.number = 0;
  for (const Side side : both_sides) hello.staging[side] = staging_for_each(side);
  courier_->send(member, encode(hello));
}

void Session::reached(int member) {
  const Peer* const peer = find(member);
  if (closed_ || status_ != Status::ok || (peer != nullptr && peer->connected)) return;
  greet(member, peer != nullptr ? peer->number : 0);
}

void Session::learn_other_side(int member, const Hello& hello) {
  const Side other = opposite(side_of_member(charter_.self));
  const std::optional<Spread>& spread = hello.terms.spreads[other];
  if (side_of_member(member) != other || !spread) throw Error("it is on the wrong side");
  courier_->stop_searching();
  for (std::size_t rank = 0; rank < spread->ranks(); ++rank) {
    charter_.members[other].push_back(pipeline_member(other, rank));
  }
  std::string why = charter_.terms.disagreement(own_label(), hello.terms,
                                                label({.member = member, .node = hello.node}));
  if (why.empty()) {
    charter_.terms.spreads[other] = spread;
  } else {
    // With no plan, any rank over there may be waiting for this one.
    refuse(std::move(why));
    for (const int each : charter_.members[other]) add_peer(each);
  }
  plan();
}

void Session::hear_hello(int member, const Hello& hello) {
  if (!planned_peers_) learn_other_side(member, hello);
  Peer* const peer = find(member);
  if (peer != nullptr && (peer->connected || peer->gone)) return;
  const std::string why = charter_.terms.disagreement(
      own_label(), hello.terms, label({.member = member, .node = hello.node}));
  // A stranger, or a greeting that is not an answer, may be of another reorg with this name.
  if (!why.empty()) hint_ = why;
  if (peer == nullptr) return;
  if (std::exchange(peer->number, hello.number) != hello.number) greet(member, hello.number);
  if (hello.echo != number_) return;
  courier_->keep(member);
  peer->node = hello.node;
  peer->connected = true;
  open_flows(*peer, hello);
  if (!why.empty()) refuse(why);
}

void Session::open_flows(Peer& peer, const Hello& hello) {
  // Large enough to spread the cost of a system call, and small enough to stay in the cache.
  constexpr std::size_t usual_chunk = std::size_t{256} << 10U;
  const std::size_t element = charter_.terms.element_size;
  const auto chunk_within = [&](std::uint64_t senders, std::uint64_t receivers) {
    const std::size_t room = std::min(senders, receivers) / chunks_ahead / 64 * 64;
    return std::min(room, std::max(usual_chunk, (element + 63) / 64 * 64));
  };
  if (peer.in) {
    Inflow& in = *peer.in;
    in.notes = Ring<Message>(std::max<std::size_t>(hello.buffers, chunks_ahead));
    in.chunk = chunk_within(hello.staging[Side::sending], staging_for_each(Side::receiving));
    // A rank's own piece, in two halves, fills the waits for the others' notes and for their
    // credit.
    if (peer.member == charter_.self && flows_[Side::receiving] > 1) {
      const std::size_t over_half = in.bytes / flows_[Side::receiving] / 4 * 3;
      in.stretch = std::clamp(over_half, direct_window / 16, direct_window);
    }
    in.tiling = Tiling::choose(in.piece.pitch(Piece::Route::direct), in.bytes, scratch_);
  }
  if (!peer.out) return;
  const Stock& stock = *memory_.stocks[Side::sending];
  peer.out->transfers = Ring<Transfer>(stock.count());
  if (peer.member == charter_.self || (stock.lendable() && courier_->near(peer.member))) return;
  Outflow& out = *peer.out;
  out.chunk = chunk_within(staging_for_each(Side::sending), hello.staging[Side::receiving]);
  if (out.chunk >= element && staging_ != nullptr) {
    out.piece.plan(planned_, out.chunk);
    out.tiling = Tiling::choose(out.piece.pitch(Piece::Route::pack), out.bytes, nullptr);
    return;
  }
  fail(Status::too_large,
       fmt::format("{} and {} have too little `staging`: each needs room for {} elements, and 512 "
                   "bytes at least, for each of its peers",
                   own_label(), label(peer), chunks_ahead));
}

}  // namespace tailrace::detail::reorg

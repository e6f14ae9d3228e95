// A host's dealings with its children.

#include <algorithm>
#include <tailrace/error.hpp>

#include "cluster/tree.hpp"

namespace tailrace::detail {

void Tree::hear_child(WireId wire, tree::Frame frame, Wires::Bytes bytes) {
  if (const auto* const standing = std::get_if<tree::Standing>(&frame))
    return hear(wire, *standing);
  auto* const report = std::get_if<tree::Report>(&frame);
  if (report == nullptr || !children_.contains(wire)) throw Error("it spoke out of turn");
  is_root() ? hear(std::move(*report)) : wires_.send(parent_, std::move(bytes));
}

void Tree::hear(WireId wire, const tree::Standing& standing) {
  if (standing.run != terms_.run || shedding_ || stranded_) throw Error("it cannot attach here");
  const auto [entry, is_new] = children_.try_emplace(wire);
  if (is_new) send(wire, tree::Adopted{});
  Child& child = entry->second;
  child.standing = standing;
  child.standing.gained = child.standing.lost = {};
  for (const Rank rank : standing.lost) {
    if (child.below.erase(rank) != 0) unroute(rank, wire);
  }
  for (const Rank rank : standing.gained) {
    child.below.insert(rank);
    std::erase(routes_[rank], wire);
    routes_[rank].push_back(wire);
    lost_.erase(rank);
    gained_.insert(rank);
  }
}

void Tree::drop_child(WireId wire) {
  const auto child = children_.extract(wire);
  if (!child) return;
  for (const Rank rank : child.mapped().below) unroute(rank, wire);
}

void Tree::unroute(Rank rank, WireId wire) {
  std::vector<WireId>& wires = routes_.at(rank);
  std::erase(wires, wire);
  // What was sent by this way may be lost, so the root is to ask for it by the other.
  (wires.empty() ? gained_ : lost_).erase(rank);
  (wires.empty() ? lost_ : gained_).insert(rank);
  if (wires.empty()) routes_.erase(rank);
}

std::uint64_t Tree::acknowledged() const noexcept {
  std::uint64_t least = received_;
  for (const auto& [wire, child] : children_) least = std::min(least, child.standing.acknowledged);
  return least;
}

std::optional<tree::Answer> Tree::gather(std::uint64_t question) const {
  std::optional<tree::Answer> all = questions_.at(question);
  if (!all) return std::nullopt;
  for (const auto& [wire, child] : children_) {
    if (child.standing.broadcasts_before >= question) continue;
    const auto theirs =
        std::ranges::find(child.standing.answers, question, &tree::Answer::question);
    if (theirs == child.standing.answers.end()) return std::nullopt;
    if (all->complaint.empty()) all->complaint = theirs->complaint;
    all->highest = std::max(all->highest, theirs->highest);
    all->lowest = std::min(all->lowest, theirs->lowest);
  }
  return all;
}

Clock::time_point Tree::relay(Clock::time_point now) {
  for (auto entry = log_.rbegin(); entry != log_.rend() && !entry->second.came; ++entry) {
    entry->second.came = now;
  }
  Clock::time_point next = Clock::time_point::max();
  for (auto& [wire, child] : children_) {
    child.sent = std::max(child.sent, child.standing.own);
    for (auto entry = log_.upper_bound(child.sent); entry != log_.end(); ++entry) {
      const Clock::time_point due = entry->second.came.value_or(now) + multicast_head_start;
      if (multicast_ != nullptr && child.standing.hears_multicast && now < due) {
        next = std::min(next, due);
        break;
      }
      wires_.send(wire, entry->second.frame);
      child.sent = entry->first;
      ++counts_.sends;
    }
  }
  return next;
}

}  // namespace tailrace::detail

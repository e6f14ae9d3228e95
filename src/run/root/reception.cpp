#include "run/root/reception.hpp"

#include <fmt/core.h>

#include "os/text.hpp"

namespace tailrace::runner {

using detail::Tree;

Reception::Reception(const Membership& root, const RunOptions& options, Census& census,
                     const Herald& herald, Tree& tree)
    : root_(root),
      fan_out_(options.fan_out),
      census_(census),
      herald_(herald),
      tree_(tree),
      members_{{0, {root.own}}},
      keepers_{{root.own.directory, 0}},
      root_address_(root.joined_at) {
  census_.hosts[0] = {root.own.host_name};
}

std::string Reception::objection(const Application& application) const {
  if (!application.fault.empty()) return application.fault;
  if (application.topology != root_.own.topology) {
    return "its topology, or what it gives with --set, is not the same as the root's";
  }
  if (application.rank != 0 && members_.contains(application.rank)) {
    return fmt::format("rank {} has been taken already; a host that comes back needs a new one",
                       application.rank);
  }
  if (std::max(application.rank, lowest_free_) >= host_limit)
    return fmt::format("a run has at most {} hosts", host_limit);
  return "";
}

/// A host that is waiting may have been stopped, or may be calling again on a new wire.
void Reception::forget_if_gone(Rank rank, std::uint64_t caller) {
  if (!waiting_.contains(rank)) return;
  const Member& member = members_.at(rank);
  if (member.application.token != caller && !root_.wires->far_address(member.wire).empty()) return;
  waiting_.erase(rank);
  members_.erase(rank);
  lowest_free_ = std::min(lowest_free_, rank);
}

/// A supervisor that is started again may come before the root has given its last life up.
bool Reception::make_keeper(Rank rank) {
  Rank& keeper = keepers_.try_emplace(members_.at(rank).application.directory, rank).first->second;
  if (keeper != rank && keeper != 0 &&
      (census_.hosts.at(keeper).lost ||
       (herald_.state().started() && tree_.towards(keeper) == 0))) {
    keeper = rank;
  }
  return keeper == rank;
}

std::string Reception::admit(detail::WireId wire, const Application& application) {
  detail::TcpWires& wires = *root_.wires;
  if (application.rank != 0) forget_if_gone(application.rank, application.token);
  // Only a mixture of given and chosen ranks leaves hosts of the second kind waiting.
  for (const Rank rank : application.rank == 0 ? waiting_ : std::set<Rank>{})
    forget_if_gone(rank, application.token);
  if (const std::string why = objection(application); !why.empty()) {
    wires.send(wire, std::make_shared<const std::string>(pack(Welcome{.refusal = why})));
    wires.close(wire);
    return fmt::format("the host {} cannot join: {}", text::quoted(application.host_name), why);
  }

  Member member{application, wires.far_address(wire), wires.near_address(wire), wire};
  if (member.address.empty()) return "";  // It has hung up, and may call again.
  if (application.host == root_.own.host) member.address.clear();
  if (!member.address.empty() && (root_address_.empty() || root_address_.starts_with("127."))) {
    root_address_ = member.root_address;
  }
  const Rank rank = application.rank != 0 ? application.rank : lowest_free_;
  members_[rank] = std::move(member);
  waiting_.insert(rank);
  while (members_.contains(lowest_free_)) ++lowest_free_;
  if (census_.hosts.contains(Tree::parent_of(rank, fan_out_))) welcome(rank);
  return "";
}

void Reception::welcome(Rank rank) {
  waiting_.erase(rank);
  Member& member = members_.at(rank);
  Welcome welcome{.charter = root_.welcome.charter,
                  .rank = rank,
                  .broadcasts_before = tree_.received(),
                  .state = herald_.state(),
                  .address = member.address,
                  .keeps_persistent = make_keeper(rank)};
  for (Rank above = rank; above != 0;) {
    above = Tree::parent_of(above, fan_out_);
    const Member& ancestor = members_.at(above);
    const std::string& address = ancestor.address.empty() ? member.root_address : ancestor.address;
    if (census_.hosts.at(above).lost) continue;
    welcome.ancestors.push_back(
        {ancestor.application.token, {address + ancestor.application.port}});
  }
  root_.wires->send(member.wire, std::make_shared<const std::string>(pack(welcome)));
  root_.wires->close(std::exchange(member.wire, 0));
  tree_.expect(rank);
  census_.hosts[rank] = {member.application.host_name};
  joined_ += rank < root_.welcome.charter.hosts ? 1 : 0;

  const std::uint64_t first_child = std::uint64_t{rank} * fan_out_ + 1;
  if (first_child >= host_limit) return;
  const auto next_child = [&] { return waiting_.lower_bound(static_cast<Rank>(first_child)); };
  while (next_child() != waiting_.end() && *next_child() < first_child + fan_out_) {
    const Rank child = *next_child();
    forget_if_gone(child, 0);
    if (waiting_.contains(child)) this->welcome(child);
  }
}

std::vector<Rank> Reception::absentees() const {
  std::vector<Rank> ranks;
  for (Rank rank = 1; rank < root_.welcome.charter.hosts; ++rank) {
    if (!members_.contains(rank)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace tailrace::runner

#include "device/fellowship.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "group/group_core.hpp"
#include "workers/liaison.hpp"

namespace tailrace::detail {
namespace {

/// The root tells every replica of each door and of each end, unasked.
class ReplicaDirectory final : public Directory {
 public:
  ReplicaDirectory(std::shared_ptr<Liaison> liaison, std::uint32_t ranks, std::string name)
      : liaison_(std::move(liaison)), ranks_(ranks), name_(std::move(name)) {}

  void announce(const Door& own, Listener listener) override {
    liaison_->follow_ranks(ranks_, [tell = std::move(listener)](const SideNote& note) {
      if (const auto* const end = std::get_if<RankEnd>(&note)) {
        return tell.ended(static_cast<int>(end->replica), end->died, end->how);
      }
      tell.found(static_cast<int>(std::get<RankDoor>(note).replica), std::get<RankDoor>(note).door);
    });
    liaison_->send(RankDoor{.door = own});
  }
  void find(int /*rank*/) override {}
  bool reports_ends() const noexcept override { return true; }
  void leave(bool in_order) noexcept override {
    liaison_->send(RankEnd{.died = !in_order,
                           .how = fmt::format("({}) has {}", name_, in_order ? "left" : "failed")});
  }

 private:
  const std::shared_ptr<Liaison> liaison_;
  const std::uint32_t ranks_;
  const std::string name_;
};

}  // namespace

Fellowship::Fellowship(std::shared_ptr<NodeCore> node, const Plan& plan, Connect order,
                       std::shared_ptr<Liaison> liaison)
    : node_(std::move(node)), plan_(plan), order_(std::move(order)), liaison_(std::move(liaison)) {
  if (!plan.heap) liaison_->represent(*node_, order_.reach);
}

Fellowship::~Fellowship() { liaison_->withdraw(); }

Group& Fellowship::group() {
  if (group_) return *group_;
  const std::vector<std::uint32_t>& hosts = order_.fellow_hosts;
  if (plan_.replica >= hosts.size()) {
    throw Error(
        fmt::format("{} has no rank: it was added by `tailrace ctl scale`, and the group is the {} "
                    "that the run "
                    "started with",
                    plan_.name, hosts.size()));
  }
  if (!order_.first_life) {
    throw Error(fmt::format("{} has no rank: it has been restarted, and rank {} ended when it died",
                            plan_.name, plan_.replica));
  }
  Enlistment enlistment{.rank = static_cast<int>(plan_.replica),
                        .hosts = {hosts.begin(), hosts.end()},
                        .reach = order_.reach};
  if (std::ranges::count(hosts, hosts[0]) == std::ssize(hosts)) enlistment.reach.rails.clear();
  const auto ranks = static_cast<std::uint32_t>(hosts.size());
  group_ = std::make_unique<Group>(join_group(
      node_, enlistment, std::make_shared<ReplicaDirectory>(liaison_, ranks, plan_.name)));
  mesh_ = GroupAccess::core(*group_).team.tenure->mesh;
  return *group_;
}

void Fellowship::leave() noexcept {
  if (std::uncaught_exceptions() == 0) return group_.reset();
  // The device lives on for a moment, and may refer to the handle.
  if (const auto mesh = mesh_.lock()) mesh->close();
}

}  // namespace tailrace::detail

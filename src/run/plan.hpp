#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/run_state.hpp"
#include "run/topology.hpp"

namespace tailrace::runner {

/// What all the replicas of one host have in common.
struct Site {
  std::string domain{};
  bool threads = false;
  std::size_t cores = 0;
  bool launched = false;
  Clock::duration host_timeout{};  ///< 0 unless the run can have several hosts.
  detail::Reach reach{};           ///< Without its rails.
  std::string transport{};
  std::vector<std::string> addresses{};  ///< With none, it is the root's host.

  bool in_cluster() const noexcept { return host_timeout.count() != 0; }
  /// Those at which its devices take calls from other hosts.
  std::vector<std::string> addresses_in(const RunState& state) const;
  detail::Reach reach_in(const RunState& state) const;
};

/// For a life that starts now. Its `spin`, `crowded` and `restarted` are left to the caller.
detail::Plan make_plan(const Topology& topology, const RunState& state, ReplicaId id,
                       const Site& site);
/// What that life has missed, and its plan does not say.
std::vector<detail::Order> standing_orders(const Topology& topology, const RunState& state,
                                           ReplicaId id);
detail::Retire retirement(const DeviceSpec& device, const std::vector<std::uint32_t>& replicas);

/// What the replicas of one device have said of it during start-up.
struct Declaration : detail::Configured {
  std::optional<std::set<std::uint32_t>> announced;
  std::uint64_t last_run = 0;
  bool any_builds_frames = false;  ///< Configured has only the last replica's word.
};

/// What the nearest announcing devices upstream of a device's port "in" announced. Notes a mistake
/// if the device needs the list, and it cannot be complete. `declarations` has one for each device.
std::vector<std::uint32_t> sources_for(const Topology& topology, std::size_t device,
                                       const std::vector<Declaration>& declarations,
                                       Mistakes& mistakes);

}  // namespace tailrace::runner

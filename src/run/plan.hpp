#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/topology.hpp"

namespace tailrace::runner {

/// Where a topology's replicas run.
struct Placement {
  std::string domain;
  bool threads = false;
  std::size_t cores = 0;
};

detail::Plan make_plan(const Topology& topology, std::size_t device, std::uint32_t replica,
                       const Placement& placement);

/// What the replicas of one device have said of it during start-up.
struct Declaration {
  bool produces = false;
  bool needs_sources = false;
  std::optional<std::set<std::uint32_t>> announced;
};

/// What the nearest announcing devices upstream of a device's port "in" announced. Notes a mistake
/// if the device needs the list, and it cannot be complete. `declarations` has one for each device.
std::vector<std::uint32_t> sources_for(const Topology& topology, std::size_t device,
                                       const std::vector<Declaration>& declarations,
                                       Mistakes& mistakes);

}  // namespace tailrace::runner

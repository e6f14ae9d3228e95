#pragma once

#include <optional>
#include <string>

#include "run/watch/loads.hpp"

namespace tailrace::runner {

struct Bottleneck {
  std::string name;  ///< A replica's.
  /// "busy", "pace", "outside", "halted", "memory" or "link", as docs/monitoring.md explains.
  const char* cause = "busy";
  std::string reason;  ///< For people. It follows the name and a comma.
};

/// The replica that limited the run over that stretch. Time in a pause does not count.
Bottleneck find_bottleneck(const Topology& topology, const Census& census, const RunState& state,
                           Stretch stretch);

}  // namespace tailrace::runner

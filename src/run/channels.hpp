#pragma once

#include <string>

#include "run/topology.hpp"

namespace tailrace::runner {

/// Adds what a [[channel]] describes to a topology that has all its devices. A channel that does
/// not fit with the earlier ones is a mistake, and is left out.
void read_channel(const Table& table, Topology& topology, Mistakes& mistakes);

/// Whether `name` can be that of a device or a port, as `kind` says. If not, notes the mistake.
bool check_name(const std::string& kind, const std::string& name, const Place& place,
                Mistakes& mistakes);

}  // namespace tailrace::runner

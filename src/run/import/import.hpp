#pragma once

#include <string>

namespace tailrace::runner {

/// `tailrace import`: prints the topology that a FairMQ configuration describes, and warns of what
/// it leaves out. Returns the exit status.
int import_topology(const std::string& path);

}  // namespace tailrace::runner

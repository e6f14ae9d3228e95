#pragma once

#include <string>

#include "run/topology.hpp"

/// Which stock devices use which files, and the standard streams.
namespace tailrace::runner {

/// Checks that no stock device writes a file which another reads or writes.
void check_files(const Topology& topology, Mistakes& mistakes);

/// The stock device that reads or writes this regular file, or null.
const DeviceSpec* user_of_file(const Topology& topology, const std::string& path);

}  // namespace tailrace::runner

#pragma once

#include <chrono>
#include <string>
#include <vector>

/// The program's commands. Each returns the exit status, or throws: InputError for status 2, and
/// anything else for 1.
namespace tailrace::runner {

struct RunOptions {
  std::string topology;
  std::vector<std::string> overrides;  ///< Each is "DEVICE.KEY=VALUE".
  bool threads = false;
  std::string domain;  ///< Empty means a new one.
  std::string report;  ///< Empty means none.
  std::chrono::nanoseconds drain_timeout = std::chrono::seconds(30);
};

int check_topology(const RunOptions& options);

/// Takes over the process's signals and its limit on descriptors.
int run_topology(const RunOptions& options);

int show_status(const std::string& domain, bool json);

}  // namespace tailrace::runner

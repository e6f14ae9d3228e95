#pragma once

#include <string>

#include "run/run_options.hpp"

/// The program's commands. Each returns the exit status, or throws: InputError for status 2, and
/// anything else for 1.
namespace tailrace::runner {

int check_topology(const RunOptions& options);

/// Takes over the process's signals and its limit on descriptors.
int run_topology(const RunOptions& options);

/// An empty `domain` means the only live run.
int show_status(const std::string& domain, bool json);

}  // namespace tailrace::runner

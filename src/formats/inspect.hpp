#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace tailrace::formats {

/// Lists a recording's frames in rising order, as JSON or as a table with a summary.
///
/// That the recording was cut is said on `notes`, and is no error. Throws InputError for bad input,
/// after printing what came before the damage, and Error if `out` cannot be written.
void inspect(const std::vector<std::string>& paths, bool json, std::FILE* out, std::FILE* notes);

/// Prints the topology that made them. Throws InputError if they do not hold it.
void print_topology(const std::vector<std::string>& paths, std::FILE* out);

}  // namespace tailrace::formats

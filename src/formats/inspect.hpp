#pragma once

#include <cstdio>
#include <string>

namespace tailrace::formats {

/// Lists a recording's frames in rising order, as JSON or as a table with a summary.
///
/// That the recording was cut is said on `notes`, and is no error. Throws InputError for bad input,
/// after printing what came before the damage, and Error if `out` cannot be written.
void inspect(const std::string& path, bool json, std::FILE* out, std::FILE* notes);

}  // namespace tailrace::formats

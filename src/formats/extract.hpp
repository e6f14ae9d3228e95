#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace tailrace::formats {

/// Writes one source's payload, decompressed, in order of frame and index, late parts included.
///
/// That the recording was cut is said on `notes`, and is no error. Throws InputError for bad input,
/// after writing what came before the damage, and Error if `out` cannot be written.
void extract(const std::vector<std::string>& paths, std::uint32_t source, std::FILE* out,
             std::FILE* notes);

}  // namespace tailrace::formats

#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "formats/bytes.hpp"
#include "formats/recording_set.hpp"

/// What inspect() and extract() share. Each call throws Error if `out` cannot be written.
namespace tailrace::formats {

/// Rising ids as in "0-3,7", or "-" if there are none.
std::string id_ranges(const std::vector<std::uint32_t>& ids);

void put(std::FILE* out, Bytes bytes);
void put(std::FILE* out, std::string_view text);

/// Flushes `out`, and then says how the recording ended: a cut in a note, a fault as InputError.
void conclude(const RecordingSet& files, std::FILE* out, std::FILE* notes);

}  // namespace tailrace::formats

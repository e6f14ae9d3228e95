#pragma once

#include <cstdint>
#include <functional>

#include "formats/bytes.hpp"

namespace tailrace::formats {

/// XXH3, 64 bits, with no seed.
std::uint64_t checksum(Bytes bytes) noexcept;

/// The same, over the pieces that `next` gives until it gives an empty one.
std::uint64_t checksum_of_pieces(const std::function<Bytes()>& next);

}  // namespace tailrace::formats

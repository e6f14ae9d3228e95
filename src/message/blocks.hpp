#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <tailrace/header.hpp>

namespace tailrace::codec {

/// What a frame can decode to, going by its blocks' headers. It is exact for a block that is stored
/// or is one byte repeated; a compressed one holds at most the frame's block size.
struct SizeBounds {
  std::uint64_t least = 0;
  std::uint64_t most = 0;
};

/// Decodes nothing. Gives nothing unless the blocks end just where the payload does.
std::optional<SizeBounds> size_bounds(Encoding encoding,
                                      std::span<const std::byte> payload) noexcept;

}  // namespace tailrace::codec

#pragma once

// Copies a box of elements between any two strided layouts, in one pass.

#include <cstddef>
#include <span>
#include <tailrace/distribution.hpp>

namespace tailrace::detail::reorg {

/// One level of a nest of loops. The steps are in bytes.
struct Loop {
  std::size_t count = 1;
  std::size_t from = 0;
  std::size_t to = 0;
};
inline constexpr std::size_t loop_limit = 2 * dimension_limit;

/// How a transposition is cut up, and what kind of store it ends with.
struct Tiling {
  static constexpr std::size_t scratch_size = std::size_t{153} << 10U;

  std::size_t to_run = 256;    ///< Bytes that a tile has of each row of the destination.
  std::size_t from_run = 256;  ///< And of the source.
  bool wide = false;           ///< Whether it writes whole cache lines at once.
  /// With this, tiles are turned in it, and everything is stored past the caches.
  std::byte* scratch = nullptr;
  bool fetches = false;  ///< Whether a tile's destination is fetched, row by row, before the turn.

  /// Whether a destination of this size is better not kept in the caches.
  static bool streams(std::size_t bytes) noexcept;
  /// For a share of `bytes`, and a destination with rows `pitch` bytes apart. `scratch` is null
  /// unless it is to stream.
  static Tiling choose(std::size_t pitch, std::size_t bytes, std::byte* scratch) noexcept;
};

/// It changes `loops`. With no `from`, it writes zeros. No two elements go to the same place.
void copy_box(const std::byte* from, std::byte* to, std::size_t element, std::span<Loop> loops,
              const Tiling& tiling) noexcept;

}  // namespace tailrace::detail::reorg

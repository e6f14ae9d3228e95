#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>

#include "memory/block.hpp"

namespace tailrace::detail {

struct Arena;

/// A run of bytes in one of a pool's segments, free or in use.
struct Extent : Block {
  Arena* arena = nullptr;
  std::size_t offset = 0;
  std::size_t size = 0;
  Extent* before = nullptr;  ///< Its neighbours in the segment.
  Extent* after = nullptr;
  Extent* previous = nullptr;  ///< Its neighbours in a free list.
  Extent* next = nullptr;
  bool free = false;
};

/// Finds, splits and merges extents in constant time, by two-level segregated fit. Nothing is kept
/// inside the segments, where a peer could damage it. Not thread-safe.
class Extents {
 public:
  /// Every offset and size is a multiple of this.
  static constexpr std::size_t grain = 64;

  /// Adds the whole of a new segment as free.
  void add(Arena* arena, std::size_t size);
  /// Adds a part of a segment as free, with no neighbours but an empty marker after it, which
  /// stays for good and is returned.
  Extent& add_with_marker(Arena* arena, std::size_t offset, std::size_t size);
  /// A free extent of at least `size` bytes, or null.
  Extent* find(std::size_t size) const noexcept;
  /// Marks what find() gave as in use, and frees what is beyond `size`.
  void claim(Extent& extent, std::size_t size);
  /// Frees what is beyond `size` in an extent that is in use.
  void shorten(Extent& extent, std::size_t size);
  /// Lengthens an extent that is in use. The one after it must be free, and more than enough.
  void extend(Extent& extent, std::size_t size) noexcept;
  void give_back(Extent& extent) noexcept;

  template <class Visit>
  void for_each_free(Visit visit) const {
    for (const auto& row : lists_) {
      for (const Extent* first : row) {
        for (const Extent* extent = first; extent != nullptr; extent = extent->next) visit(*extent);
      }
    }
  }

 private:
  static constexpr std::size_t rows = 58;
  static constexpr std::size_t columns = 16;

  Extent& new_node();
  void link(Extent& extent) noexcept;
  void unlink(Extent& extent) noexcept;
  void absorb_after(Extent& extent) noexcept;

  std::array<std::array<Extent*, columns>, rows> lists_{};
  std::array<std::uint32_t, rows> filled_columns_{};
  std::uint64_t filled_rows_ = 0;
  std::deque<Extent> nodes_;
  Extent* spare_ = nullptr;
};

}  // namespace tailrace::detail

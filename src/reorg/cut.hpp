#pragma once

// The arithmetic of one dimension. It takes no time or memory in proportion to an extent.

#include <tailrace/distribution.hpp>

namespace tailrace::detail {
namespace reorg {

using Shape = std::array<std::uint64_t, dimension_limit>;

/// What the rank at `place`, of `ranks` along the dimension, owns.
Cut cut_of(const Dimension& dimension, std::uint32_t place, std::uint32_t ranks);

std::uint64_t block_count(const Cut& cut) noexcept;
Share::Block block_of(const Cut& cut, std::uint64_t number) noexcept;
/// The first block that ends after the global index. It may be block_count() or more.
std::uint64_t block_reaching(const Cut& cut, std::uint64_t global) noexcept;

}  // namespace reorg

struct ShareAccess {
  using Shape = reorg::Shape;

  static const Cut& cut(const Share& share, std::size_t dimension) noexcept {
    return share.cuts_[dimension];
  }
  static Shape shape(const Share& share) noexcept;
  /// Makes the array smaller, or as planned again. Owners and strides stay as they are.
  static void reshape(Share& share, const Shape& shape) noexcept;
  static Share make(const Distribution& distribution, std::span<const std::uint32_t> grid,
                    std::size_t rank, std::size_t element_size);
  /// Whether every index is in the same place in both.
  static bool alike(const Share& one, const Share& other) noexcept;
};

}  // namespace tailrace::detail

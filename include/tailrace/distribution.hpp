#pragma once

// How an array is spread over the ranks of a group, and how each rank lays its share out in memory.
//
//     const tailrace::Distribution by_rows({{rows, Split::block}, {columns}});
//     const tailrace::Distribution by_columns({{rows}, {columns, Split::block}},
//                                             {.order = {1, 0}});

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tailrace::detail {
struct ShareAccess;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// The most dimensions that a Distribution may have.
inline constexpr std::size_t dimension_limit = 6;

enum class Split : std::uint8_t {
  whole,   ///< Every rank has every index.
  block,   ///< One run of indices for each rank, as even as `minimum` and `multiple` allow.
  cyclic,  ///< Runs of `block` indices, dealt out in turn.
};

/// What an overlap holds where it reaches past the end of the array.
enum class Edge : std::uint8_t {
  truncate,   ///< Nothing: the overlap is shorter.
  wrap,       ///< The other end of the array.
  zero,       ///< Elements whose bytes are all 0.
  replicate,  ///< The nearest element, again and again.
};

/// Indices that a rank holds beside each of its blocks. They are received, but never sent.
struct Overlap {
  std::uint64_t size = 0;
  Edge edge = Edge::truncate;
};

/// One axis of the array, and how ranks share it out.
struct Dimension {
  std::uint64_t extent = 0;
  Split split = Split::whole;
  /// The process grid's extent here; 0 has it chosen. Along a whole dimension, ranks hold copies.
  std::uint32_t ranks = 0;
  /// Split::block. A rank has at least so many indices or none, unless the extent itself is less.
  std::uint64_t minimum = 0;
  /// Split::block. Every block starts at a multiple of this.
  std::uint64_t multiple = 1;
  /// Split::cyclic.
  std::uint64_t block = 1;
  Overlap before{};
  Overlap after{};
  /// Room for so many unused indices, after those that a rank holds.
  std::uint64_t padding = 0;
};

/// How a rank's share lies in its buffer.
struct LocalLayout {
  /// The dimensions, from the one that varies slowest in memory. Empty means 0, 1, 2 and so on.
  std::vector<std::size_t> order{};
  /// Each row of the fastest dimension starts at a multiple of so many bytes: a power of two, up
  /// to 4,096.
  std::size_t alignment = 1;
};

namespace detail {
/// The blocks that a rank owns along one dimension.
struct Cut {
  std::uint64_t extent = 0;  ///< Of the array.
  std::uint64_t first = 0;
  std::uint64_t length = 0;
  std::uint64_t period = 0;  ///< 0 if there is no second block.
  Overlap before{};
  Overlap after{};
};
}  // namespace detail

/// What one rank holds, and where. Along each dimension that is its blocks in rising order, each
/// between its overlaps. A dimension or a block that does not exist throws Error.
class Share {
 public:
  struct Block {
    std::uint64_t global = 0;  ///< Its first index in the array.
    std::uint64_t local = 0;   ///< The same index in the share.
    std::uint64_t length = 0;
    std::uint64_t before = 0;  ///< The overlaps, after any truncation.
    std::uint64_t after = 0;
  };

  std::size_t dimensions() const noexcept { return dimensions_; }
  /// How many indices it holds, with the overlaps.
  std::uint64_t extent(std::size_t dimension) const { return extents_[checked(dimension)]; }
  /// Of the whole array.
  std::uint64_t global_extent(std::size_t dimension) const {
    return cuts_[checked(dimension)].extent;
  }
  /// In elements.
  std::size_t stride(std::size_t dimension) const { return strides_[checked(dimension)]; }
  /// The size of a buffer for it, with padding.
  std::size_t bytes() const noexcept { return bytes_; }
  /// Whether it holds no element.
  bool empty() const noexcept;

  /// How many runs of indices it owns, and each of them.
  std::uint64_t blocks(std::size_t dimension) const;
  Block block(std::size_t dimension, std::uint64_t number) const;
  /// The index of the array that a local one holds; none in a zeroed overlap.
  std::optional<std::uint64_t> global(std::size_t dimension, std::uint64_t local) const;

  /// Where the element with these local indices is, in elements. They are not checked.
  std::size_t offset(std::span<const std::uint64_t> local) const noexcept {
    std::size_t at = 0;
    for (std::size_t i = 0; i < local.size(); ++i) at += local[i] * strides_[i];
    return at;
  }

 private:
  friend struct detail::ShareAccess;

  std::size_t checked(std::size_t dimension) const {
    if (dimension >= dimensions_) no_such(dimension);
    return dimension;
  }
  [[noreturn]] void no_such(std::size_t dimension) const;

  std::size_t dimensions_ = 0;
  std::size_t bytes_ = 0;
  std::array<std::uint64_t, dimension_limit> extents_{};
  std::array<std::size_t, dimension_limit> strides_{};
  std::array<detail::Cut, dimension_limit> cuts_{};
};

/// A description, which suits any number of ranks that its grid allows, and any element.
class Distribution {
 public:
  /// Throws Error if it makes no sense.
  explicit Distribution(std::vector<Dimension> dimensions, LocalLayout layout = {});

  std::span<const Dimension> dimensions() const noexcept { return dimensions_; }
  /// Its order is never empty.
  const LocalLayout& layout() const noexcept { return layout_; }

  /// The process grid, which ranks fill in row-major order. Dimensions that are split, and have no
  /// `ranks`, share out what the others leave. If all are whole, each rank has a copy. Throws
  /// Error if the given `ranks` do not fit.
  std::vector<std::uint32_t> grid(std::size_t ranks) const;

  /// Throws Error as grid() does, if there is no such rank, or if no memory could hold the share.
  Share share(std::size_t rank, std::size_t ranks, std::size_t element_size) const;
  template <class T>
  Share share(std::size_t rank, std::size_t ranks) const {
    return share(rank, ranks, sizeof(T));
  }

 private:
  std::vector<Dimension> dimensions_;
  LocalLayout layout_;
};

}  // namespace tailrace
#pragma GCC visibility pop

#pragma once

// What one sender has for one receiver. It is moved a window at a time: either straight from buffer
// to buffer, or packed into a chunk and unpacked from it. Both ends find the same windows.

#include "reorg/copy.hpp"
#include "reorg/runs.hpp"
#include "reorg/spread.hpp"

namespace tailrace::detail::reorg {

class Piece {
 public:
  enum class Route : std::uint8_t { direct, pack, unpack };

  /// One with no element.
  Piece() = default;
  Piece(const Spread& from, std::size_t sender, const Spread& to, std::size_t receiver);
  /// The receiver's zeroed overlaps in one dimension, to be copied from null.
  static Piece zeros(const Spread& to, std::size_t receiver, std::size_t dimension);

  /// A window will have at most `budget` bytes, or else one element. It does nothing if neither has
  /// changed, and allocates only for more runs than it has ever had.
  void plan(const Shape& shape, std::size_t budget);

  std::uint64_t windows() const noexcept { return windows_; }
  std::size_t bytes_in(std::uint64_t window) const noexcept;
  /// The bytes between two rows of the destination.
  std::size_t pitch(Route route) const noexcept;
  void copy(std::uint64_t window, Route route, const std::byte* from, std::byte* to,
            const Tiling& tiling) const noexcept;

 private:
  struct Walk;

  std::uint64_t count(std::size_t dimension) const noexcept {
    return runs_[dimension].empty() ? 0 : runs_[dimension].back().end();
  }
  void choose_windows();
  void locate(std::uint64_t window, Shape& begin, Shape& end) const noexcept;
  void walk(Walk& state, std::size_t level, std::size_t from, std::size_t to) const noexcept;

  Share from_;
  Share to_;
  std::vector<std::size_t> from_order_;  ///< Each from the fastest dimension.
  std::vector<std::size_t> to_order_;
  std::size_t element_ = 0;
  std::optional<std::size_t> zeroed_;

  std::size_t budget_ = 0;
  std::array<std::vector<Run>, dimension_limit> runs_;
  Shape window_{};
  std::uint64_t windows_ = 0;
};

}  // namespace tailrace::detail::reorg

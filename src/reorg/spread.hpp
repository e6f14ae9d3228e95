#pragma once

// One side of a reorg, and which of its ranks have to do with which of the other's. Every rank
// comes to the same answers, from the two descriptions alone.

#include <vector>

#include "reorg/cut.hpp"

namespace tailrace::detail::reorg {

class Spread {
 public:
  /// Throws Error if the grid does not fit.
  Spread(const Distribution& distribution, std::size_t ranks, std::size_t element_size);

  /// With its grid filled in.
  const Distribution& distribution() const noexcept { return distribution_; }
  std::size_t ranks() const noexcept { return ranks_; }
  std::size_t element_size() const noexcept { return element_size_; }
  Share share(std::size_t rank) const {
    return ShareAccess::make(distribution_, grid_, rank, element_size_);
  }
  /// The rank's place in the grid, along one dimension.
  std::size_t place(std::size_t rank, std::size_t dimension) const noexcept;
  /// Whether the ranks along a dimension hold copies.
  bool repeats(std::size_t dimension) const noexcept;

 private:
  std::vector<std::uint32_t> grid_;
  Distribution distribution_;
  std::size_t ranks_;
  std::size_t element_size_;
};

enum class Tie : std::uint8_t {
  none,
  /// No data, but word of each transfer. A rank that may have no other tie thereby keeps in step,
  /// and learns of extents and of the end.
  word,
  data,
};

/// The two are of one shape. With `varying`, the answer holds for every smaller one too.
Tie tie_between(const Spread& from, std::size_t sender, const Spread& to, std::size_t receiver,
                bool varying);

}  // namespace tailrace::detail::reorg

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <tailrace/error.hpp>

#include "reorg/cut.hpp"

namespace tailrace {
namespace {

/// Why the dimension makes no sense, or "".
std::string fault_of(const Dimension& given) {
  // Sums of a few such numbers still fit in a signed 64-bit one.
  constexpr std::uint64_t largest = std::uint64_t{1} << 60U;
  if (std::max({given.extent, given.minimum, given.multiple, given.block, given.before.size,
                given.after.size, given.padding}) > largest) {
    return "it has a size of over 2^60";
  }
  if (given.split > Split::cyclic || given.before.edge > Edge::replicate ||
      given.after.edge > Edge::replicate) {
    return "it has an unknown kind of split or edge";
  }
  if (given.multiple == 0 || given.block == 0) return "`multiple` and `block` must be at least 1";
  if (given.split != Split::block && (given.minimum != 0 || given.multiple != 1)) {
    return "`minimum` and `multiple` are only for Split::block";
  }
  if (given.split != Split::cyclic && given.block != 1) return "`block` is only for Split::cyclic";
  return "";
}

/// How many ranks could each have something of the dimension.
double room_for_ranks(const Dimension& given) {
  return static_cast<double>(given.extent) /
         static_cast<double>(std::max({given.minimum, given.multiple, given.block}));
}

}  // namespace

Distribution::Distribution(std::vector<Dimension> dimensions, LocalLayout layout)
    : dimensions_(std::move(dimensions)), layout_(std::move(layout)) {
  const std::size_t count = dimensions_.size();
  if (count == 0 || count > dimension_limit) {
    throw Error(fmt::format("an array has 1 to {} dimensions, not {}", dimension_limit, count));
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (const std::string why = fault_of(dimensions_[i]); !why.empty()) {
      throw Error(fmt::format("dimension {} makes no sense: {}", i, why));
    }
  }
  std::vector<std::size_t> plain(count);
  std::iota(plain.begin(), plain.end(), 0);
  if (layout_.order.empty()) layout_.order = plain;
  if (!std::is_permutation(plain.begin(), plain.end(), layout_.order.begin(),
                           layout_.order.end())) {
    throw Error(fmt::format("`order` must list each dimension from 0 to {} once", count - 1));
  }
  if (!std::has_single_bit(layout_.alignment) || layout_.alignment > 4096) {
    throw Error(fmt::format("`alignment` is a power of two up to 4096, not {}", layout_.alignment));
  }
}

std::vector<std::uint32_t> Distribution::grid(std::size_t ranks) const {
  if (ranks == 0 || ranks > std::numeric_limits<std::int32_t>::max()) {
    throw Error(fmt::format("an array cannot be spread over {} ranks", ranks));
  }
  std::vector<std::uint32_t> grid;
  std::vector<std::size_t> open;
  std::string given;
  std::size_t left = ranks;
  bool fits = true;
  bool any_given = false;
  for (const Dimension& dimension : dimensions_) {
    const bool chosen = dimension.ranks == 0 && dimension.split != Split::whole;
    if (chosen) open.push_back(grid.size());
    grid.push_back(std::max(dimension.ranks, 1U));
    given += (given.empty() ? "" : " x ") + (chosen ? "any" : std::to_string(grid.back()));
    fits = fits && left % grid.back() == 0;
    any_given = any_given || dimension.ranks != 0;
    left /= grid.back();
  }
  if (open.empty() && !any_given) open.push_back(0);
  if (!fits || (open.empty() && left != 1)) {
    throw Error(fmt::format("a process grid of {} does not fit {} ranks", given, ranks));
  }

  std::vector<std::uint32_t> factors;
  for (std::size_t prime = 2; left > 1; ++prime) {
    if (prime * prime > left) prime = left;
    for (; left % prime == 0; left /= prime) factors.push_back(static_cast<std::uint32_t>(prime));
  }
  // The largest first, each to the dimension whose shares are still the longest.
  for (; !factors.empty(); factors.pop_back()) {
    const auto shorter = [&](std::size_t a, std::size_t b) {
      return room_for_ranks(dimensions_[a]) * grid[b] < room_for_ranks(dimensions_[b]) * grid[a];
    };
    grid[*std::max_element(open.begin(), open.end(), shorter)] *= factors.back();
  }
  return grid;
}

Share Distribution::share(std::size_t rank, std::size_t ranks, std::size_t element_size) const {
  if (rank >= ranks) {
    throw Error(fmt::format("there is no rank {} among {}: they count from 0", rank, ranks));
  }
  if (element_size == 0) throw Error("an element has at least one byte");
  return detail::ShareAccess::make(*this, grid(ranks), rank, element_size);
}

}  // namespace tailrace

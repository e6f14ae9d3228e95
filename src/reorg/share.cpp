#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tailrace/error.hpp>

#include "reorg/cut.hpp"

namespace tailrace {
namespace {

using detail::reorg::block_count;
using detail::reorg::block_of;

std::uint64_t indices_held(const detail::Cut& cut) noexcept {
  const std::uint64_t blocks = block_count(cut);
  if (blocks == 0) return 0;
  const Share::Block last = block_of(cut, blocks - 1);
  return last.local + last.length + last.after;
}

}  // namespace

bool Share::empty() const noexcept {
  return dimensions_ == 0 || std::count(extents_.begin(), extents_.begin() + dimensions_, 0) != 0;
}

std::uint64_t Share::blocks(std::size_t dimension) const {
  return block_count(cuts_[checked(dimension)]);
}

Share::Block Share::block(std::size_t dimension, std::uint64_t number) const {
  if (number >= blocks(dimension)) {
    throw Error(fmt::format("there is no block {} among the {} of this share in dimension {}",
                            number, blocks(dimension), dimension));
  }
  return block_of(cuts_[dimension], number);
}

std::optional<std::uint64_t> Share::global(std::size_t dimension, std::uint64_t local) const {
  if (local >= extent(dimension)) {
    throw Error(fmt::format("there is no index {} among the {} of this share in dimension {}",
                            local, extent(dimension), dimension));
  }
  const detail::Cut& cut = cuts_[dimension];
  std::uint64_t number = 0;
  for (std::uint64_t beyond = block_count(cut); beyond - number > 1;) {
    const std::uint64_t middle = std::midpoint(number, beyond);
    const Block tried = block_of(cut, middle);
    (tried.local - tried.before <= local ? number : beyond) = middle;
  }
  const Block found = block_of(cut, number);
  const auto index = static_cast<std::int64_t>(found.global + local - found.local);
  const auto end = static_cast<std::int64_t>(cut.extent);
  if (index >= 0 && index < end) return index;
  const Edge edge = index < 0 ? cut.before.edge : cut.after.edge;
  if (edge == Edge::zero) return std::nullopt;
  if (edge == Edge::wrap) return (index % end + end) % end;
  return index < 0 ? 0 : end - 1;
}

void Share::no_such(std::size_t dimension) const {
  throw Error(
      fmt::format("there is no dimension {} among {}: they count from 0", dimension, dimensions_));
}

namespace detail {

reorg::Shape ShareAccess::shape(const Share& share) noexcept {
  Shape shape{};
  for (std::size_t i = 0; i < share.dimensions_; ++i) shape[i] = share.cuts_[i].extent;
  return shape;
}

void ShareAccess::reshape(Share& share, const Shape& shape) noexcept {
  for (std::size_t i = 0; i < share.dimensions_; ++i) {
    if (share.cuts_[i].extent == shape[i]) continue;
    share.cuts_[i].extent = shape[i];
    share.extents_[i] = indices_held(share.cuts_[i]);
  }
}

Share ShareAccess::make(const Distribution& distribution, std::span<const std::uint32_t> grid,
                        std::size_t rank, std::size_t element_size) {
  constexpr __uint128_t most_bytes = __uint128_t{1} << 62U;
  const auto dimensions = distribution.dimensions();
  Share share;
  share.dimensions_ = dimensions.size();
  for (std::size_t i = dimensions.size(), rest = rank; i-- > 0; rest /= grid[i]) {
    share.cuts_[i] =
        reorg::cut_of(dimensions[i], static_cast<std::uint32_t>(rest % grid[i]), grid[i]);
    share.extents_[i] = indices_held(share.cuts_[i]);
  }
  if (share.empty()) return share;

  const LocalLayout& layout = distribution.layout();
  const std::size_t row_unit = layout.alignment / std::gcd(layout.alignment, element_size);
  __uint128_t stride = 1;
  for (std::size_t place = layout.order.size(); place-- > 0;) {
    const std::size_t i = layout.order[place];
    share.strides_[i] = static_cast<std::size_t>(stride);
    stride *= __uint128_t{share.extents_[i]} + dimensions[i].padding;
    stride = (stride + row_unit - 1) / row_unit * row_unit;
    if (stride > most_bytes / element_size) {
      throw Error(fmt::format("the share of rank {} would take over 2^62 bytes", rank));
    }
  }
  share.bytes_ = static_cast<std::size_t>(stride) * element_size;
  return share;
}

bool ShareAccess::alike(const Share& one, const Share& other) noexcept {
  if (one.dimensions_ != other.dimensions_ || shape(one) != shape(other)) return false;
  if (one.empty() && other.empty()) return true;
  const auto same = [](Overlap a, Overlap b) {
    return a.size == b.size &&
           (a.size == 0 || (a.edge == Edge::truncate) == (b.edge == Edge::truncate));
  };
  for (std::size_t i = 0; i < one.dimensions_; ++i) {
    const Cut& a = one.cuts_[i];
    const Cut& b = other.cuts_[i];
    if (a.first != b.first || a.length != b.length || a.period != b.period ||
        !same(a.before, b.before) || !same(a.after, b.after)) {
      return false;
    }
  }
  return one.strides_ == other.strides_;
}

}  // namespace detail
}  // namespace tailrace

#include "reorg/reference.hpp"

#include <algorithm>
#include <cmath>

namespace tailrace::test {
namespace {

std::byte byte_of(std::uint64_t number, std::uint64_t transfer, std::size_t at) {
  return static_cast<std::byte>(((number + 1) * 0x9e3779b97f4a7c15U >> 56U) + 37 * transfer + at);
}

/// For each index, the place along the dimension of the rank that owns it.
std::vector<std::size_t> owners_of(const Dimension& dimension, std::size_t place,
                                   std::size_t ranks) {
  std::vector<std::size_t> owners;
  if (dimension.split == Split::block) {
    const std::uint64_t units = dimension.extent / dimension.multiple;
    while (ranks > 1 && units / ranks * dimension.multiple < std::max(dimension.minimum, 1UL))
      --ranks;
    std::vector<std::uint64_t> lengths(ranks);
    for (std::uint64_t unit = 0; unit < units; ++unit) lengths[unit % ranks] += dimension.multiple;
    for (std::size_t rank = 0; rank < ranks; ++rank)
      owners.insert(owners.end(), lengths[rank], rank);
    owners.resize(dimension.extent, ranks - 1);
  }
  for (std::uint64_t index = owners.size(); index < dimension.extent; ++index) {
    owners.push_back(dimension.split == Split::whole ? place : index / dimension.block % ranks);
  }
  return owners;
}

}  // namespace

std::size_t Dice::element_size() {
  constexpr std::array<std::size_t, 12> sizes{1, 2, 4, 4, 4, 8, 8, 8, 16, 3, 12, 260};
  return sizes[roll(0, sizes.size() - 1)];
}

Extents Dice::extents(std::uint64_t elements) {
  Extents extents(one_in(2) ? 2 : roll(1, dimension_limit));
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const auto left = static_cast<double>(extents.size() - i);
    const auto even = std::uint64_t(std::pow(static_cast<double>(elements), 1 / left));
    extents[i] = one_in(8) ? roll(1, 3) : roll(even / 2 + 1, even + even / 2 + 1);
    elements /= extents[i];
  }
  shuffle(extents);
  if (one_in(40)) extents[0] = 0;
  return extents;
}

Extents Dice::within(Extents planned) {
  for (std::uint64_t& extent : planned) extent = one_in(2) ? extent : roll(0, extent);
  return planned;
}

Distribution Dice::distribution(const Extents& extents, std::size_t ranks) {
  std::vector<Dimension> dimensions;
  LocalLayout layout{.alignment = one_in(4) ? std::size_t{1} << roll(1, 8) : 1};
  // Overlaps multiply a share, so only some dimensions have them.
  const auto overlap = [&](std::uint64_t extent) -> Overlap {
    if (!one_in(2 * extents.size())) return {};
    return {extent < 5 && one_in(3) ? roll(1, 2 * extent + 1) : roll(1, 3), Edge(roll(0, 3))};
  };
  for (const std::uint64_t extent : extents) {
    Dimension next{extent, Split(roll(0, 2))};
    if (next.split == Split::block && one_in(3)) next.minimum = roll(1, extent + 1);
    if (next.split == Split::block && one_in(3)) next.multiple = roll(2, 5);
    if (next.split == Split::cyclic && !one_in(3)) next.block = roll(1, extent / 2 + 2);
    next.before = overlap(extent);
    next.after = overlap(extent);
    next.padding = one_in(6) ? roll(1, 2) : 0;
    layout.order.push_back(dimensions.size());
    dimensions.push_back(next);
  }
  shuffle(layout.order);
  if (one_in(2)) {
    for (Dimension& dimension : dimensions) dimension.ranks = 1;
    for (std::uint32_t factor = 2; ranks > 1; ++factor) {
      for (; ranks % factor == 0; ranks /= factor) {
        dimensions[roll(0, extents.size() - 1)].ranks *= factor;
      }
    }
  }
  return Distribution(dimensions, layout);
}

std::vector<Reference::Index> Reference::indices(const Dimension& dimension, std::size_t place,
                                                 std::size_t ranks, std::uint64_t extent) {
  const std::vector<std::size_t> owners = owners_of(dimension, place, ranks);
  const auto end = static_cast<std::int64_t>(extent);
  std::vector<Index> held;
  const auto add_overlap = [&](std::int64_t first, const Overlap& overlap) {
    for (std::int64_t index = first; index < first + std::int64_t(overlap.size); ++index) {
      if (index >= 0 && index < end) {
        held.push_back({index});
      } else if (overlap.edge == Edge::zero) {
        held.emplace_back();
      } else if (overlap.edge != Edge::truncate) {
        held.push_back({overlap.edge == Edge::wrap ? (index + 1000 * end) % end
                                                   : std::clamp<std::int64_t>(index, 0, end - 1)});
      }
    }
  };
  const auto starts_block = [&](std::int64_t index) {
    return index == 0 || index == end || owners[index] != owners[index - 1] ||
           (dimension.split == Split::cyclic && index % dimension.block == 0);
  };
  for (std::int64_t index = 0; index < end; ++index) {
    if (owners[index] != place) continue;
    if (starts_block(index))
      add_overlap(index - std::int64_t(dimension.before.size), dimension.before);
    held.push_back({index, true});
    if (starts_block(index + 1)) add_overlap(index + 1, dimension.after);
  }
  return held;
}

Reference::Reference(const Distribution& distribution, std::size_t rank, std::size_t ranks,
                     std::size_t element, const Extents& extents)
    : element_(element), extents_(extents), indices_(extents.size()), strides_(extents.size()) {
  const std::vector<std::uint32_t> grid = distribution.grid(ranks);
  Extents planned(extents.size());
  for (std::size_t i = extents.size(); i-- > 0; rank /= grid[i]) {
    const Dimension& dimension = distribution.dimensions()[i];
    planned[i] = indices(dimension, rank % grid[i], grid[i], dimension.extent).size();
    indices_[i] = indices(dimension, rank % grid[i], grid[i], extents[i]);
  }
  if (std::count(planned.begin(), planned.end(), 0) != 0) return;
  const LocalLayout& layout = distribution.layout();
  bytes_ = element;
  for (std::size_t place = layout.order.size(); place-- > 0;) {
    const std::size_t i = layout.order[place];
    strides_[i] = bytes_;
    bytes_ *= planned[i] + distribution.dimensions()[i].padding;
    while (bytes_ % layout.alignment != 0) bytes_ += element;
  }
}

void Reference::each(const Visit& visit, std::size_t dimension, std::size_t at,
                     std::optional<std::uint64_t> number, bool owned) const {
  if (dimension == indices_.size()) return visit(at, number, owned);
  for (const Index& index : indices_[dimension]) {
    each(visit, dimension + 1, at,
         number && index.global ? std::optional(*number * extents_[dimension] + *index.global)
                                : std::nullopt,
         owned && index.owned);
    at += strides_[dimension];
  }
}

void Reference::check_share(const Share& share) const {
  bool same = share.bytes() == bytes_ && share.dimensions() == indices_.size();
  for (std::size_t i = 0; same && i < indices_.size(); ++i) {
    same = share.extent(i) == indices_[i].size() && share.stride(i) * element_ == strides_[i] &&
           share.global_extent(i) == extents_[i];
    std::vector<bool> owned(indices_[i].size());
    for (std::uint64_t number = 0; same && number < share.blocks(i); ++number) {
      const Share::Block block = share.block(i, number);
      same = block.global == indices_[i].at(block.local).global;
      for (std::uint64_t at = 0; at < block.length; ++at) owned.at(block.local + at) = true;
    }
    for (std::uint64_t local = 0; same && local < owned.size(); ++local) {
      same = share.global(i, local) == indices_[i][local].global &&
             owned[local] == indices_[i][local].owned;
    }
  }
  if (!same) throw Error("a share is not as the reference has it");
}

void Reference::fill(std::byte* buffer, std::uint64_t transfer) const {
  each([&](std::size_t at, std::optional<std::uint64_t> number, bool owned) {
    for (std::size_t i = 0; i < element_; ++i) {
      buffer[at + i] = owned ? byte_of(*number, transfer, i) : std::byte{0xee};
    }
  });
}

void Reference::check(const std::byte* buffer, std::uint64_t transfer) const {
  each([&](std::size_t at, std::optional<std::uint64_t> number, bool /*owned*/) {
    for (std::size_t i = 0; i < element_; ++i) {
      if (buffer[at + i] == (number ? byte_of(*number, transfer, i) : std::byte{})) continue;
      throw Error("byte " + std::to_string(at + i) + " of transfer " + std::to_string(transfer) +
                  " is not as the reference has it");
    }
  });
}

void Reference::paint(std::byte* buffer, std::byte colour) const {
  each([&](std::size_t at, auto, bool) { std::fill_n(buffer + at, element_, colour); });
}

}  // namespace tailrace::test

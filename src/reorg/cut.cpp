#include "reorg/cut.hpp"

#include <algorithm>

namespace tailrace::detail::reorg {
namespace {

/// The sum of those of `most`, `most - step` and so on, `terms` in all, that are above 0.
__uint128_t falling_sum(std::uint64_t most, std::uint64_t step, std::uint64_t terms) noexcept {
  if (most == 0 || terms == 0) return 0;
  const __uint128_t count = step == 0 ? 1 : std::min(terms, (most - 1) / step + 1);
  return count * most - count * (count - 1) / 2 * step;
}

/// What truncation takes from the overlaps of the first `number` blocks, none of which is the last.
__uint128_t truncated(const Cut& cut, std::uint64_t number) noexcept {
  __uint128_t lost = 0;
  if (cut.before.edge == Edge::truncate && cut.before.size > cut.first) {
    lost += falling_sum(cut.before.size - cut.first, cut.period, number);
  }
  const std::uint64_t reach = cut.first + (number - 1) * cut.period + cut.length + cut.after.size;
  if (cut.after.edge == Edge::truncate && reach > cut.extent) {
    lost += falling_sum(reach - cut.extent, cut.period, number);
  }
  return lost;
}

}  // namespace

Cut cut_of(const Dimension& dimension, std::uint32_t place, std::uint32_t ranks) {
  const std::uint64_t extent = dimension.extent;
  Cut cut{extent, 0, extent, 0, dimension.before, dimension.after};
  if (dimension.split == Split::cyclic) {
    const auto within = [&](std::uint64_t blocks) {
      return static_cast<std::uint64_t>(
          std::min<__uint128_t>(__uint128_t{blocks} * dimension.block, extent));
    };
    cut.first = within(place);
    cut.length = dimension.block;
    cut.period = within(ranks);
  } else if (dimension.split == Split::block) {
    // Whole multiples are shared out evenly, and the last owner has the odd indices too.
    const std::uint64_t unit = dimension.multiple;
    const std::uint64_t units = extent / unit;
    const std::uint64_t least = std::max<std::uint64_t>(1, (dimension.minimum + unit - 1) / unit);
    const std::uint64_t owners = std::clamp<std::uint64_t>(units / least, 1, ranks);
    const auto start = [&](std::uint64_t owner) {
      if (owner >= owners) return extent;
      return (owner * (units / owners) + std::min(owner, units % owners)) * unit;
    };
    cut.first = start(place);
    cut.length = start(place + 1) - cut.first;
  }
  return cut;
}

std::uint64_t block_count(const Cut& cut) noexcept {
  if (cut.first >= cut.extent) return 0;
  return cut.period == 0 ? 1 : (cut.extent - cut.first - 1) / cut.period + 1;
}

Share::Block block_of(const Cut& cut, std::uint64_t number) noexcept {
  Share::Block block{.global = cut.first + number * cut.period,
                     .before = cut.before.size,
                     .after = cut.after.size};
  block.length = std::min(cut.length, cut.extent - block.global);
  if (cut.before.edge == Edge::truncate) block.before = std::min(block.before, block.global);
  if (cut.after.edge == Edge::truncate) {
    block.after = std::min(block.after, cut.extent - block.global - block.length);
  }
  __uint128_t local = block.before;
  if (number != 0) {
    local += __uint128_t{number} * (cut.before.size + cut.length + cut.after.size);
    local -= truncated(cut, number);
  }
  // A share that reaches so far is refused, as too large for any memory.
  block.local = static_cast<std::uint64_t>(std::min(local, __uint128_t{1} << 63U));
  return block;
}

std::uint64_t block_reaching(const Cut& cut, std::uint64_t global) noexcept {
  if (global < cut.first + cut.length) return 0;
  return cut.period == 0 ? 1 : (global - cut.first - cut.length) / cut.period + 1;
}

}  // namespace tailrace::detail::reorg

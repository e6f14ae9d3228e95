#include "reorg/copy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "reorg/vector/kernels.hpp"

namespace tailrace::detail::reorg {
namespace {

constexpr std::size_t cache_line = 64;
/// A shorter run has too few whole cache lines.
constexpr std::size_t least_streamed = 256;

/// The two innermost loops, over contiguous units.
struct Plane {
  std::size_t unit = 0;
  Loop rows;     ///< The one that moves least in the destination.
  Loop columns;  ///< Of the others, the one that moves least in the source.
};

template <std::size_t Unit>
void move_units(const std::byte* from, std::byte* to, const Plane plane) noexcept {
  for (std::size_t column = 0; column < plane.columns.count; ++column) {
    const std::byte* source = from + column * plane.columns.from;
    std::byte* target = to + column * plane.columns.to;
    for (std::size_t row = 0; row < plane.rows.count; ++row) {
      std::memcpy(target + row * plane.rows.to, source + row * plane.rows.from,
                  Unit != 0 ? Unit : plane.unit);
    }
  }
}

void move_tile(const std::byte* from, std::byte* to, const Plane& tile, bool wide) noexcept {
  const VectorKernels& kernels = vector_kernels();
  const std::size_t unit = tile.unit;
  const std::size_t run = tile.rows.count * unit;
  if (kernels.least_row != 0 && unit <= 8 && std::has_single_bit(unit) && tile.rows.to == unit &&
      tile.columns.from == unit && run >= kernels.least_row && tile.columns.count * unit >= 16) {
    const auto& kind = wide && run >= 2 * kernels.least_row ? kernels.wide : kernels.narrow;
    return kind[std::countr_zero(unit)](from, tile.rows.from, to, tile.columns.to, tile.rows.count,
                                        tile.columns.count);
  }
  switch (unit) {
    case 1: return move_units<1>(from, to, tile);
    case 2: return move_units<2>(from, to, tile);
    case 4: return move_units<4>(from, to, tile);
    case 8: return move_units<8>(from, to, tile);
    case 16: return move_units<16>(from, to, tile);
    default: return move_units<0>(from, to, tile);
  }
}

/// The next tile's length. A sliver at the end joins the tile before it.
std::size_t tile_length(std::size_t left, std::size_t usual, std::size_t sliver) noexcept {
  return left < usual + sliver ? left : usual;
}

void move_in_tiles(const std::byte* from, std::byte* to, const Plane& plane,
                   const Tiling& tiling) noexcept {
  const std::size_t unit = plane.unit;
  const bool staged = tiling.scratch != nullptr && plane.rows.to == unit &&
                      plane.rows.count * unit >= least_streamed;
  const std::size_t rows = std::max<std::size_t>(1, tiling.to_run / unit);
  std::size_t columns = std::max<std::size_t>(1, tiling.from_run / unit);
  // An odd number of lines apart, rows do not compete for the same sets of a cache.
  const std::size_t pitch = (tiling.to_run + 2 * cache_line) | cache_line;
  if (staged) columns = std::min(columns, (Tiling::scratch_size / pitch - 16 / unit) / 16 * 16);

  Plane tile = plane;
  for (std::size_t row = 0; row < plane.rows.count; row += tile.rows.count) {
    tile.rows.count = tile_length(plane.rows.count - row, rows, cache_line / unit);
    for (std::size_t column = 0; column < plane.columns.count; column += tile.columns.count) {
      tile.columns.count = tile_length(plane.columns.count - column, columns, 16 / unit);
      const std::byte* source = from + row * plane.rows.from + column * plane.columns.from;
      std::byte* target = to + row * plane.rows.to + column * plane.columns.to;
      if (!staged) {
        move_tile(source, target, tile, tiling.wide);
        continue;
      }
      tile.columns.to = pitch;
      move_tile(source, tiling.scratch, tile, tiling.wide);
      for (std::size_t i = 0; i < tile.columns.count; ++i) {
        vector_kernels().stream(target + i * plane.columns.to, tiling.scratch + i * pitch,
                                tile.rows.count * unit);
      }
    }
  }
}

void move_plane(const std::byte* from, std::byte* to, const Plane& plane,
                const Tiling& tiling) noexcept {
  if (from != nullptr && plane.unit < least_streamed) {
    const bool turns = plane.columns.count > 1 && plane.columns.from < plane.rows.from;
    return turns ? move_in_tiles(from, to, plane, tiling) : move_tile(from, to, plane, false);
  }
  if (from != nullptr && tiling.scratch == nullptr) return move_units<0>(from, to, plane);
  for (std::size_t column = 0; column < plane.columns.count; ++column) {
    for (std::size_t row = 0; row < plane.rows.count; ++row) {
      std::byte* target = to + row * plane.rows.to + column * plane.columns.to;
      if (from == nullptr) {
        std::memset(target, 0, plane.unit);
      } else {
        vector_kernels().stream(target, from + row * plane.rows.from + column * plane.columns.from,
                                plane.unit);
      }
    }
  }
}

void move_nest(const std::byte* from, std::byte* to, std::span<const Loop> outer,
               const Plane& plane, const Tiling& tiling) noexcept {
  if (outer.empty()) return move_plane(from, to, plane, tiling);
  const Loop& loop = outer.back();
  for (std::size_t i = 0; i < loop.count; ++i) {
    move_nest(from == nullptr ? from : from + i * loop.from, to + i * loop.to,
              outer.first(outer.size() - 1), plane, tiling);
  }
}

/// Orders the loops from the destination's innermost, joins those that continue each other, and
/// returns how many are left. What is contiguous on both sides becomes the unit.
std::size_t simplify(std::span<Loop> loops, std::size_t& unit, bool has_source) noexcept {
  const auto end = std::remove_if(loops.begin(), loops.end(), [](auto& l) { return l.count == 1; });
  for (auto next = loops.begin(); next != end; ++next) {
    std::iter_swap(next, std::min_element(next, end, [](auto& a, auto& b) { return a.to < b.to; }));
  }
  std::size_t kept = 0;
  for (const Loop loop : std::span(loops.begin(), end)) {
    const auto continues = [&](std::size_t from, std::size_t to) {
      return loop.to == to && (loop.from == from || !has_source);
    };
    Loop* const last = kept == 0 ? nullptr : &loops[kept - 1];
    if (last == nullptr && continues(unit, unit)) {
      unit *= loop.count;
    } else if (last != nullptr && continues(last->count * last->from, last->count * last->to)) {
      last->count *= loop.count;
    } else {
      loops[kept++] = loop;
    }
  }
  return kept;
}

}  // namespace

// Source and destination both pass through the cache, and other ranks want their part of it. The
// size that the system reports is no guide, since it is often that of a whole package.
bool Tiling::streams(std::size_t bytes) {
  constexpr std::size_t most_cached = std::size_t{6} << 20U;
  return vector_kernels().stream != nullptr && bytes > most_cached;
}

Tiling Tiling::choose(std::size_t pitch, std::byte* scratch) {
  if (scratch != nullptr) return {1024, 1024, true, scratch};
  // Rows that are a large power of two apart evict each other before a line's second half comes.
  if (pitch % cache_line == 0) return {256, 512, true};
  return {1024, 256, false};
}

void copy_box(const std::byte* from, std::byte* to, std::size_t element, std::span<Loop> loops,
              const Tiling& tiling) noexcept {
  Plane plane{element, {}, {}};
  loops = loops.first(simplify(loops, plane.unit, from != nullptr));
  if (!loops.empty()) {
    plane.rows = loops.front();
    loops = loops.subspan(1);
  }
  if (!loops.empty()) {
    // Long units are best written in order.
    const auto nearest = plane.unit >= least_streamed
                             ? loops.begin()
                             : std::min_element(loops.begin(), loops.end(),
                                                [](auto& a, auto& b) { return a.from < b.from; });
    std::rotate(loops.begin(), nearest, nearest + 1);
    plane.columns = loops.front();
    loops = loops.subspan(1);
  }
  move_nest(from, to, loops, plane, tiling);
  if (tiling.scratch != nullptr) vector_kernels().flush();
}

}  // namespace tailrace::detail::reorg

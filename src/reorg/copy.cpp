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
constexpr std::size_t most_in_core = std::size_t{1} << 20U;

constexpr std::size_t staged_run = 512;
constexpr std::size_t most_staged_columns = 256;
/// An odd number of lines apart, rows do not compete for the same sets of a cache.
constexpr std::size_t staged_pitch = staged_run + cache_line;
// A tile may take on a sliver in each direction.
static_assert((most_staged_columns + 16) * staged_pitch == Tiling::scratch_size);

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

/// For any tile of the plane. Null unless that is a plain transposition of what vectors can hold.
VectorKernels::Transpose kernel_for(const Plane& plane, bool wide) noexcept {
  const VectorKernels& kernels = vector_kernels();
  const std::size_t unit = plane.unit;
  if (unit > 8 || !std::has_single_bit(unit) || plane.rows.to != unit ||
      plane.columns.from != unit || plane.rows.count * unit < kernels.least_row ||
      plane.columns.count * unit < 16) {
    return nullptr;
  }
  return (wide ? kernels.wide : kernels.narrow)[std::countr_zero(unit)];
}

void move_tile(const std::byte* from, std::byte* to, const Plane& tile,
               VectorKernels::Transpose kernel) noexcept {
  if (kernel != nullptr) {
    return kernel(from, tile.rows.from, to, tile.columns.to, tile.rows.count, tile.columns.count);
  }
  switch (tile.unit) {
    case 1: return move_units<1>(from, to, tile);
    case 2: return move_units<2>(from, to, tile);
    case 4: return move_units<4>(from, to, tile);
    case 8: return move_units<8>(from, to, tile);
    case 16: return move_units<16>(from, to, tile);
    default: return move_units<0>(from, to, tile);
  }
}

/// A part of a cache line cannot be streamed, and a store that had to wait for its line would hold
/// up those behind it. So they are fetched this many rows ahead.
constexpr std::size_t rows_ahead = 8;

// GCC takes a function that only prefetches for one with no effect, and drops its calls.
[[gnu::always_inline]] inline void fetch_ragged_ends(const std::byte* row,
                                                     std::size_t size) noexcept {
  const auto start = reinterpret_cast<std::uintptr_t>(row);
  if (start % cache_line != 0) __builtin_prefetch(row);
  if ((start + size) % cache_line != 0) __builtin_prefetch(row + size - 1);
}

[[gnu::always_inline]] inline void fetch_destination(const std::byte* to,
                                                     const Plane& tile) noexcept {
  constexpr int second_level = 2;
  for (std::size_t column = 0; column < tile.columns.count; ++column) {
    for (std::size_t at = 0; at < tile.rows.count * tile.unit; at += cache_line) {
      __builtin_prefetch(to + column * tile.columns.to + at, 0, second_level);
    }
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
  if (staged) columns = std::min(columns, most_staged_columns);

  const VectorKernels::Transpose kernel = kernel_for(plane, tiling.wide);
  const std::size_t row_sliver = cache_line / unit;
  const std::size_t column_sliver = 16 / unit;
  Plane tile = plane;
  for (std::size_t row = 0; row < plane.rows.count; row += tile.rows.count) {
    tile.rows.count = tile_length(plane.rows.count - row, rows, row_sliver);
    for (std::size_t column = 0; column < plane.columns.count; column += tile.columns.count) {
      tile.columns.count = tile_length(plane.columns.count - column, columns, column_sliver);
      const std::byte* source = from + row * plane.rows.from + column * plane.columns.from;
      std::byte* target = to + row * plane.rows.to + column * plane.columns.to;
      if (!staged) {
        if (tiling.fetches && plane.rows.to == unit) fetch_destination(target, tile);
        move_tile(source, target, tile, kernel);
        continue;
      }
      tile.columns.to = staged_pitch;
      move_tile(source, tiling.scratch, tile, kernel);
      for (std::size_t i = 0; i < tile.columns.count; ++i) {
        const std::size_t size = tile.rows.count * unit;
        if (i + rows_ahead < tile.columns.count) {
          fetch_ragged_ends(target + (i + rows_ahead) * plane.columns.to, size);
        }
        vector_kernels().stream(target + i * plane.columns.to, tiling.scratch + i * staged_pitch,
                                size);
      }
    }
  }
}

void move_plane(const std::byte* from, std::byte* to, const Plane& plane,
                const Tiling& tiling) noexcept {
  if (from != nullptr && plane.unit < least_streamed) {
    const bool turns = plane.columns.count > 1 && plane.columns.from < plane.rows.from;
    return turns ? move_in_tiles(from, to, plane, tiling) : move_tile(from, to, plane, nullptr);
  }
  if (from != nullptr && tiling.scratch == nullptr) return move_units<0>(from, to, plane);
  for (std::size_t column = 0; column < plane.columns.count; ++column) {
    for (std::size_t row = 0; row < plane.rows.count; ++row) {
      std::byte* target = to + row * plane.rows.to + column * plane.columns.to;
      if (from == nullptr) {
        std::memset(target, 0, plane.unit);
      } else {
        if (row + rows_ahead < plane.rows.count) {
          fetch_ragged_ends(target + rows_ahead * plane.rows.to, plane.unit);
        }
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

/// Tiles for Intel's processors were measured on a Xeon, and the others on an EPYC.
bool is_intel() noexcept {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace

// Source and destination both pass through the cache, and other ranks want their part of it. The
// size that the system reports is no guide, since it is often that of a whole package.
bool Tiling::streams(std::size_t bytes) noexcept {
  constexpr std::size_t most_cached = std::size_t{8} << 20U;
  return vector_kernels().stream != nullptr && bytes > most_cached;
}

// Beyond a core's own cache, the source must be read in runs long enough to be fetched ahead.
Tiling Tiling::choose(std::size_t pitch, std::size_t bytes, std::byte* scratch) noexcept {
  if (scratch != nullptr) return {staged_run, 2048, is_intel(), scratch};
  // A Xeon's shared cache is so far away that scattered stores mostly wait for their lines.
  if (bytes > most_in_core && !streams(bytes) && is_intel()) {
    return {.to_run = 512, .from_run = 512, .wide = true, .fetches = true};
  }
  // Rows that are a large power of two apart evict each other before a line's second half comes.
  if (pitch % cache_line == 0) return {256, streams(bytes) ? 4096U : 512U, true};
  return bytes > most_in_core ? Tiling{512, 4096} : Tiling{1024, 256};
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

#include "reorg/vector/kernels.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

// Memory is the limit, so wider vectors than AVX2's would not pay for their time to compile.
#define HWY_DISABLED_TARGETS                                                          \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reorg/vector/kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tailrace::detail::reorg::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

constexpr VectorKernels kernels{};

#else

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t vector_size = HWY_TARGET == HWY_AVX2 ? 32 : 16;
template <class T>
using Tag = hn::FixedTag<T, vector_size / sizeof(T)>;

/// Turns 16 bytes of as many rows as a vector has lanes. Shuffles are cheap only within 16 bytes,
/// so the loads put the lower rows in one half of each vector and the upper rows in the other.
template <class T>
HWY_INLINE void turn(const std::byte* from, std::size_t pitch, hn::Vec<Tag<T> >* turned) {
  constexpr std::size_t side = 16 / sizeof(T);
  const Tag<T> whole;
  const hn::FixedTag<T, side> half;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < side; ++i) {
    const auto lower = LoadU(half, reinterpret_cast<const T*>(from + i * pitch));
#if HWY_TARGET == HWY_AVX2
    const auto upper = LoadU(half, reinterpret_cast<const T*>(from + (i + side) * pitch));
    turned[i] = Combine(whole, upper, lower);
#else
    turned[i] = lower;
#endif
  }
#pragma GCC unroll 4
  for (std::size_t step = 1; step < side; step *= 2) {
    hn::Vec<Tag<T> > next[side];
#pragma GCC unroll 8
    for (std::size_t i = 0; i < side / 2; ++i) {
      next[2 * i] = InterleaveLower(whole, turned[i], turned[i + side / 2]);
      next[2 * i + 1] = InterleaveUpper(whole, turned[i], turned[i + side / 2]);
    }
#pragma GCC unroll 16
    for (std::size_t i = 0; i < side; ++i) turned[i] = next[i];
  }
}

/// As many rows as `Vectors` have lanes. The last step may overlap the one before it.
template <class T, std::size_t Vectors>
HWY_NOINLINE void turn_strip(const std::byte* from, std::size_t from_pitch, std::byte* to,
                             std::size_t to_pitch, std::size_t columns) {
  constexpr std::size_t side = 16 / sizeof(T);
  constexpr std::size_t lanes = vector_size / sizeof(T);
  const std::byte* const last = from + (columns - side) * sizeof(T);
  std::byte* const last_to = to + (columns - side) * to_pitch;
  for (;;) {
    hn::Vec<Tag<T> > first[side];
    [[maybe_unused]] hn::Vec<Tag<T> > second[side];
    turn<T>(from, from_pitch, first);
    if constexpr (Vectors == 2) turn<T>(from + lanes * from_pitch, from_pitch, second);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < side; ++i) {
      T* const line = reinterpret_cast<T*>(to + i * to_pitch);
      StoreU(first[i], Tag<T>(), line);
      if constexpr (Vectors == 2) StoreU(second[i], Tag<T>(), line + lanes);
    }
    from += 16;
    if (HWY_LIKELY(from < last)) {
      to += side * to_pitch;
    } else if (from == last + 16) {
      return;
    } else {
      from = last;
      to = last_to;
    }
  }
}

/// A few rows that are left over go an element at a time. More go with some that have gone already.
template <class T, std::size_t Vectors>
void transpose(const std::byte* from, std::size_t from_pitch, std::byte* to, std::size_t to_pitch,
               std::size_t rows, std::size_t columns) {
  constexpr std::size_t lanes = vector_size / sizeof(T);
  std::size_t row = 0;
  for (; rows - row >= Vectors * lanes; row += Vectors * lanes) {
    turn_strip<T, Vectors>(from + row * from_pitch, from_pitch, to + row * sizeof(T), to_pitch,
                           columns);
  }
  for (; rows - row > lanes / 8; row += lanes) {
    row = HWY_MIN(row, rows - lanes);
    turn_strip<T, 1>(from + row * from_pitch, from_pitch, to + row * sizeof(T), to_pitch, columns);
  }
  for (; row < rows; ++row) {
    const std::byte* const source = from + row * from_pitch;
    std::byte* const target = to + row * sizeof(T);
#pragma GCC unroll 4
    for (std::size_t column = 0; column < columns; ++column) {
      std::memcpy(target + column * to_pitch, source + column * sizeof(T), sizeof(T));
    }
  }
}

/// Only whole cache lines are streamed: a part of one costs a trip to memory by itself.
void stream(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t line = 64;
  const Tag<std::uint8_t> bytes;
  std::size_t done = HWY_MIN(size, -reinterpret_cast<std::uintptr_t>(to) % line);
  if (done != 0) std::memcpy(to, from, done);
  for (; size - done >= line; done += line) {
#pragma GCC unroll 4
    for (std::size_t at = 0; at < line; at += vector_size) {
      Stream(LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from + done + at)), bytes,
             reinterpret_cast<std::uint8_t*>(to + done + at));
    }
  }
  if (done != size) std::memcpy(to + done, from + done, size - done);
}

void flush() { hwy::FlushStream(); }

// Two vectors at a time of the small elements would not fit in the registers.
constexpr VectorKernels kernels{
    .narrow = {transpose<std::uint8_t, 1>, transpose<std::uint16_t, 1>, transpose<std::uint32_t, 1>,
               transpose<std::uint64_t, 1>},
    .wide = {transpose<std::uint8_t, 1>, transpose<std::uint16_t, 1>, transpose<std::uint32_t, 2>,
             transpose<std::uint64_t, 2>},
    .least_row = vector_size,
    .stream = stream,
    .flush = flush};

#endif

}  // namespace
}  // namespace tailrace::detail::reorg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tailrace::detail::reorg {

// Highway's own dispatch would load its shared library, which takes every program 6 ms.
const VectorKernels& vector_kernels() noexcept {
#if HWY_TARGETS & HWY_AVX2
  static const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                               __builtin_cpu_supports("fma");
  if (has_avx2) return N_AVX2::kernels;
#endif
  return HWY_STATIC_DISPATCH(kernels);
}

}  // namespace tailrace::detail::reorg
#endif

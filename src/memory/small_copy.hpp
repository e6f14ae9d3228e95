#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

namespace tailrace::detail {

/// Copies up to inline_limit bytes without a call, and without touching any beyond them. It goes
/// from the back, so that the stores to a slot's first cache line come last and together: the
/// receiver polls that line, and would take it away between them.
[[gnu::always_inline]] inline void copy_small(std::byte* to, const std::byte* from,
                                              std::size_t size) noexcept {
  const auto both_ends = [&](auto width) __attribute__((always_inline)) {
    std::memcpy(to + size - width, from + size - width, width);
    std::memcpy(to, from, width);
  };
  if (size >= 32) [[likely]] {
    if (size > 64) [[unlikely]]
      std::memcpy(to + 32, from + 32, 32);
    both_ends(std::integral_constant<std::size_t, 32>());
  } else if (size >= 16) {
    both_ends(std::integral_constant<std::size_t, 16>());
  } else if (size >= 8) {
    both_ends(std::integral_constant<std::size_t, 8>());
  } else if (size >= 4) {
    both_ends(std::integral_constant<std::size_t, 4>());
  } else if (size != 0) {
    to[size / 2] = from[size / 2];
    both_ends(std::integral_constant<std::size_t, 1>());
  }
}

}  // namespace tailrace::detail

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace tailrace::stock {

/// Fills in what the generator sends for a source and frame. The bytes do not compress, and a
/// shorter share is the beginning of a longer one.
inline void fill_generated(std::span<std::byte> bytes, std::uint64_t seed, std::uint32_t source,
                           std::uint64_t frame) noexcept {
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
  // One multiplication a word, and no word depends on another, so this keeps up with memory.
  const auto scramble = [](std::uint64_t value) {
    value = (value ^ (value >> 32U)) * 0xd6e8feb86659fd93;
    return value ^ (value >> 32U);
  };
  std::uint64_t counter = 0;
  for (const std::uint64_t key : {seed, std::uint64_t{source}, frame}) {
    counter = scramble(scramble(counter + step) ^ key);
  }
  std::byte* next = bytes.data();
#pragma GCC unroll 4
  for (std::size_t words = bytes.size() / 8; words != 0; --words, next += 8) {
    const std::uint64_t word = scramble(counter += step);
    std::memcpy(next, &word, 8);
  }
  const std::uint64_t word = scramble(counter + step);
  if (bytes.size() % 8 != 0) std::memcpy(next, &word, bytes.size() % 8);
}

}  // namespace tailrace::stock

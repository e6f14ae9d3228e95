#pragma once

// Every contender writes and checks the same bytes with the same code. Word i of a payload is its
// stamp plus i, so the sum of a stale, torn or misplaced payload is wrong.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "common/job.hpp"

namespace bench {

/// A payload is this small, or else a multiple of 128 bytes.
inline constexpr std::size_t small_size = 64;

/// A vector at any address, since not every peer aligns its payloads.
template <class Vector>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  Vector words;
};

/// Small payloads are handled inline, with the vectors that every 64-bit processor has.
using WordPair [[gnu::vector_size(16)]] = std::uint64_t;

void write_large(std::byte* data, std::size_t size, std::uint64_t stamp);
std::uint64_t sum_large(const std::byte* data, std::size_t size);

inline std::uint64_t load_word(const std::byte* data, std::size_t index) {
  std::uint64_t word = 0;
  std::memcpy(&word, data + index * sizeof word, sizeof word);
  return word;
}

/// Writes every byte once.
inline void write_payload(std::byte* data, std::size_t size, std::uint64_t stamp) {
  if (size != small_size) return write_large(data, size, stamp);
  auto* pairs = reinterpret_cast<Unaligned<WordPair>*>(data);
  const WordPair first = {stamp, stamp + 1};
  pairs[0].words = first;
  pairs[1].words = first + 2;
  pairs[2].words = first + 4;
  pairs[3].words = first + 6;
}

/// Reads every byte once and returns the stamp. Throws if the checksum is wrong.
inline std::uint64_t read_payload(const std::byte* data, std::size_t size) {
  const std::uint64_t stamp = load_word(data, 0);
  const std::uint64_t words = size / sizeof stamp;
  std::uint64_t sum = 0;
  if (size == small_size) {
    const auto* pairs = reinterpret_cast<const Unaligned<WordPair>*>(data);
    const WordPair sums = (pairs[0].words + pairs[1].words) + (pairs[2].words + pairs[3].words);
    sum = sums[0] + sums[1];
  } else {
    sum = sum_large(data, size);
  }
  require(sum == words * stamp + words * (words - 1) / 2, "a payload's checksum is wrong");
  return stamp;
}

struct Free {
  void operator()(std::byte* data) const noexcept { std::free(data); }
};
using Storage = std::unique_ptr<std::byte, Free>;

/// Zeroed private memory, already faulted in, and on huge pages where the system has them.
Storage make_storage(std::size_t size);

}  // namespace bench

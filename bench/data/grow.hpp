#pragma once

// The work of `grow_1GiB`, written once for all contenders. A Writer has append(piece) and send();
// a Reader has receive(), which gives the bytes, and release().

#include <array>
#include <span>

#include "common/payload.hpp"
#include "data/crew.hpp"

namespace bench {

/// A piece is written as any payload is, but its first word is its offset.
inline constexpr std::size_t piece_size = 4096;

inline void check_pieces(std::span<const std::byte> bytes, std::uint64_t stamp) {
  constexpr std::uint64_t words = piece_size / sizeof stamp;
  const std::uint64_t rest = (words - 1) * stamp + words * (words - 1) / 2;
  for (std::uint64_t at = 0; at < bytes.size(); at += piece_size) {
    require(load_word(&bytes[at], 0) == at && sum_large(&bytes[at], piece_size) == at + rest,
            "a piece is stale, torn or misplaced");
  }
}

/// The first `untimed` payloads of a run warm its memory up, and `timed` more follow.
inline std::uint64_t payloads_in(const Job& job) {
  return job.number("untimed") + job.number("timed");
}

/// Reports the seconds from a payload's first byte until its receiver has it. The receiver then
/// checks every byte, which is the same work for all and is not timed.
template <class Writer>
void write_growing(Writer& writer, const Job& job, const Crew& crew) {
  job.pin(0);
  const std::size_t size = job.number("size");
  alignas(64) std::array<std::byte, piece_size> piece;
  Seconds elapsed{};
  for (std::uint64_t stamp = 1; stamp <= payloads_in(job); ++stamp) {
    const Clock::time_point start = Clock::now();
    write_large(piece.data(), piece_size, stamp);
    for (std::uint64_t at = 0; at < size; at += piece_size) {
      std::memcpy(piece.data(), &at, sizeof at);
      writer.append(piece);
    }
    writer.send();
    crew.await();
    if (stamp > job.number("untimed")) elapsed += Clock::now() - start;
    crew.await();
  }
  crew.dismiss();
  report(elapsed.count() / static_cast<double>(job.number("timed")));
}

template <class Reader>
void read_grown(Reader& reader, const Job& job, const Crew& crew) {
  job.pin(1);
  for (std::uint64_t stamp = 1; stamp <= payloads_in(job); ++stamp) {
    const std::span<const std::byte> bytes = reader.receive();
    crew.signal();
    require(bytes.size() == job.number("size"), "a payload has the wrong size");
    check_pieces(bytes, stamp);
    reader.release();
    crew.signal();
  }
}

}  // namespace bench

#pragma once

#include <cstdint>

namespace tailrace::formats {

/// Widens the stamps of one stream to 64 bits, by counting their wraps.
///
/// A stamp is taken to mean the value nearest to a reference. That is normally its source's last
/// stamp, or for a new source the stream's first, so sources may be laid out one after another.
/// A source that joins late, or is long silent, goes by the record before it instead.
class Widener {
 public:
  /// What the caller keeps for each source.
  struct Trail {
    bool begun = false;
    std::uint64_t last = 0;
  };

  /// No stamp is expected before `floor`. `wraps` is added to the count for the first stamp.
  Widener(unsigned bits, std::uint64_t floor, std::uint64_t wraps = 0);

  std::uint64_t widen(Trail& trail, std::uint64_t stamp);

  /// Non-zero if some stamps came from before the wrap that the first one followed. They were
  /// widened to negative values; a new Widener with this many `wraps` gets them right.
  std::uint64_t wraps_lacking() const;

 private:
  /// The shortest way, forwards or back, from a wide value to one that ends in `stamp`.
  std::int64_t step(std::uint64_t from, std::uint64_t stamp) const;
  std::uint64_t reference(const Trail& trail, std::uint64_t stamp) const;
  bool is_short(std::int64_t step) const;

  std::uint64_t range_;  // 0 for stamps too wide ever to wrap.
  std::uint64_t floor_;
  std::uint64_t wraps_;
  std::uint64_t first_ = 0;
  std::uint64_t previous_ = 0;
  const Trail* previous_trail_ = nullptr;  // Only compared.
  bool interleaved_ = false;
  std::int64_t lowest_ = 0;
};

}  // namespace tailrace::formats

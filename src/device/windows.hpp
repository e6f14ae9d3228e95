#pragma once

// The arithmetic of frames that are windows of a timestamp, for every kind of source.

#include <cstdint>
#include <map>
#include <string>

namespace tailrace::detail {

constexpr std::uint64_t frames_between(std::uint64_t a, std::uint64_t b) noexcept {
  return a > b ? a - b : b - a;
}

/// A wider stamp never wraps.
inline constexpr unsigned widest_wrapping_stamp = 48;

/// A part that a source itself marks late has an index from here up.
inline constexpr std::uint32_t first_late_index = 1U << 31U;

/// What is added to each source's stamps.
using StampOffsets = std::map<std::uint32_t, std::int64_t>;

/// The sum wraps as a stamp of so many bits does, or else stops at the ends of its range.
std::uint64_t offset_stamp(std::uint64_t stamp, unsigned bits, const StampOffsets& offsets,
                           std::uint32_t source);

/// The frames that a record is in: its own, and at most one of the neighbours.
struct Window {
  std::uint64_t frame = 0;
  bool also_previous = false;
  bool also_next = false;

  constexpr std::uint64_t lowest() const noexcept { return frame - (also_previous ? 1 : 0); }
  constexpr std::uint64_t highest() const noexcept { return frame + (also_next ? 1 : 0); }

  /// `time` counts from the start of frame 0. `overlap` is at most half of `length`.
  static constexpr Window at(std::uint64_t time, std::uint64_t length,
                             std::uint64_t overlap) noexcept {
    const std::uint64_t within = time % length;
    return {time / length, within < overlap && time >= length, length - within <= overlap};
  }
};

struct ClockJump {
  std::uint32_t source = 0;
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  bool first = false;  ///< It began that way, and `from` is where the others were.

  std::string describe() const;
};

}  // namespace tailrace::detail

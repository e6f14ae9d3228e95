#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "stock/live/numbering.hpp"

namespace tailrace::stock::live {

/// Widens narrow stamps as formats::Widener does, where any one of them may be garbage.
///
/// A stamp is taken as the value nearest to the median of its source's last three, which no single
/// stray can move. A source that is new, or has been silent while others spoke, goes by theirs.
class Unwrapper {
 public:
  /// What the caller keeps for each source.
  struct Trail {
    std::array<std::int64_t, 3> recent{};
    Time heard = no_time;
  };

  /// The first stamp is taken to be near `floor`, or after it. A stream that is `resumed` had got
  /// that far, and has since gone on by up to nearly a whole wrap.
  Unwrapper(unsigned bits, std::uint64_t floor, bool resumed = false)
      : range_(bits <= widest_that_wraps ? std::int64_t{1} << bits : 0),
        lead_(resumed ? range_ / 2 - range_ / 16 : 0),
        floor_(static_cast<std::int64_t>(std::min(floor, std::uint64_t{1} << 62U))) {}

  /// Nothing if it is from before the wrap that the stream began with.
  std::optional<std::uint64_t> widen(Trail& trail, std::uint64_t stamp, Time now) {
    if (range_ == 0) return stamp;
    const auto narrow = static_cast<std::int64_t>(stamp);
    const bool fresh = trail.heard == no_time || common_heard_ - trail.heard > long_silence;
    std::int64_t wide = narrow >= floor_ ? narrow : nearest(floor_ + lead_, narrow);
    if (common_heard_ != no_time) wide = nearest(fresh ? common_ : median(trail), narrow);
    // A long way back to before the beginning is better explained as a jump forwards.
    if (wide < -range_ / 16) wide += range_;
    if (wide < 0) return std::nullopt;
    trail.recent =
        fresh ? std::array{wide, wide, wide} : std::array{trail.recent[1], trail.recent[2], wide};
    if (!fresh || common_heard_ == no_time) common_ = median(trail);
    trail.heard = common_heard_ = now;
    return wide;
  }

 private:
  static constexpr unsigned widest_that_wraps = 48;
  static constexpr Time long_silence = std::chrono::seconds(1);

  static std::int64_t median(const Trail& trail) noexcept {
    const auto [low, high] = std::minmax(trail.recent[0], trail.recent[1]);
    return std::clamp(trail.recent[2], low, high);
  }
  std::int64_t nearest(std::int64_t reference, std::int64_t narrow) const noexcept {
    const std::int64_t forwards = (narrow - reference) & (range_ - 1);
    return reference + (forwards > range_ / 2 ? forwards - range_ : forwards);
  }

  std::int64_t range_;  // 0 for stamps too wide ever to wrap.
  std::int64_t lead_;
  std::int64_t floor_;
  std::int64_t common_ = 0;
  Time common_heard_ = no_time;
};

}  // namespace tailrace::stock::live

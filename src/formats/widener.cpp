#include "formats/widener.hpp"

#include <algorithm>
#include <cstdlib>

namespace tailrace::formats {
namespace {

constexpr unsigned widest_that_wraps = 48;

}  // namespace

Widener::Widener(unsigned bits, std::uint64_t floor, std::uint64_t wraps)
    : range_(bits <= widest_that_wraps ? std::uint64_t{1} << bits : 0),
      floor_(floor),
      wraps_(wraps) {}

std::uint64_t Widener::widen(Trail& trail, std::uint64_t stamp) {
  if (range_ == 0) return stamp;
  std::uint64_t wide = 0;
  if (previous_trail_ == nullptr) {
    // A stream may begin after the stamp has wrapped past the floor.
    wide = stamp < floor_ ? floor_ + step(floor_, stamp) : stamp;
    wide += wraps_ * range_;
    first_ = wide;
  } else {
    interleaved_ |= trail.begun && &trail != previous_trail_;
    const std::uint64_t from = reference(trail, stamp);
    const std::int64_t distance = step(from, stamp);
    wide = from + distance;
    // A long way back to before the beginning is better explained as a jump forwards.
    if (!is_short(distance) && static_cast<std::int64_t>(wide - wraps_ * range_) < 0)
      wide += range_;
  }
  lowest_ = std::min(lowest_, static_cast<std::int64_t>(wide));
  trail = {true, wide};
  previous_ = wide;
  previous_trail_ = &trail;
  return wide;
}

std::uint64_t Widener::wraps_lacking() const {
  return lowest_ == 0 ? 0 : (~static_cast<std::uint64_t>(lowest_)) / range_ + 1;
}

std::int64_t Widener::step(std::uint64_t from, std::uint64_t stamp) const {
  const std::uint64_t forwards = (stamp - from) & (range_ - 1);
  return static_cast<std::int64_t>(forwards > range_ / 2 ? forwards - range_ : forwards);
}

bool Widener::is_short(std::int64_t step) const {
  return static_cast<std::uint64_t>(std::abs(step)) <= std::max<std::uint64_t>(range_ / 16, 1);
}

std::uint64_t Widener::reference(const Trail& trail, std::uint64_t stamp) const {
  if (!trail.begun && interleaved_) return previous_;
  const std::uint64_t own = trail.begun ? trail.last : first_;
  const std::int64_t own_step = step(own, stamp);
  if (trail.begun && is_short(own_step)) return own;
  return std::abs(own_step) <= std::abs(step(previous_, stamp)) ? own : previous_;
}

}  // namespace tailrace::formats

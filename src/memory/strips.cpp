#include "memory/strips.hpp"

#include <algorithm>

#include "memory/arena.hpp"

namespace tailrace::detail {

Strips::Strips(std::size_t pool_limit, std::size_t largest_segment) noexcept {
  constexpr std::size_t mib = std::size_t{1} << 20U;
  constexpr std::size_t gib = std::size_t{1} << 30U;
  reach_ = std::min(pool_limit, 1024 * gib);
  // What is over the reach holds the finished buffers.
  length_ = (reach_ + std::clamp(reach_, 64 * mib, gib)) / os::huge_page_size * os::huge_page_size;
  if (length_ > largest_segment) {
    length_ = std::max(largest_segment / Arena::chunk, std::size_t{1}) * Arena::chunk;
    reach_ = std::min(reach_, length_ / 2);
  }
  most_in_a_segment_ = std::max(std::min(largest_segment, 64 * gib) / length_, std::size_t{1});
}

std::size_t Strips::next_segment_size() const noexcept {
  return std::clamp(strips_.size(), std::size_t{1}, most_in_a_segment_) * length_;
}

void Strips::add(Arena& arena, std::size_t size) {
  arena.in_strips = true;
  for (std::size_t start = 0; start < size; start += length_) {
    strips_.insert(strips_.begin(), {start, &extents_.add_with_marker(&arena, start, length_), 0});
  }
}

/// Whether a buffer like the last would find its pages there already.
bool Strips::is_warm(const Strip& strip) const noexcept {
  const Extent& top = strip.top();
  return top.arena->committed[top.offset / Arena::chunk] &&
         top.arena->committed[(top.offset + last_size_ - 1) / Arena::chunk];
}

/// Whether it has climbed so far in this turn that most of what it passed must be free again.
bool Strips::is_spent(const Strip& strip) const noexcept {
  const std::size_t climbed = strip.height() - std::min(strip.height(), strip.entered_at);
  return climbed > std::min(2 * bytes_ / (growing_ + 1), reach_ / 4) + os::huge_page_size / 2;
}

std::size_t Strips::choose() const noexcept {
  std::size_t latest = none;
  std::size_t lowest_other = none;
  std::size_t idle = 0;
  for (std::size_t index = strips_.size(); index-- > 0;) {
    const Strip& strip = strips_[index];
    if (strip.growing != nullptr || !has_room(strip)) continue;
    if (is_warm(strip)) return index;
    if (++idle == 1) {
      latest = index;
    } else if (lowest_other == none || strip.height() < strips_[lowest_other].height()) {
      lowest_other = index;
    }
  }
  if (latest == none || !is_spent(strips_[latest])) return latest;
  // Each buffer that grows can use two strips in turn. Buffers that are kept for good stop a strip
  // from draining, and must not be a reason for more.
  const bool enough = idle >= growing_ + 2;
  return lowest_other != none && (enough || strips_[lowest_other].height() == 0) ? lowest_other
                                                                                 : none;
}

Extent& Strips::open(std::size_t size) {
  const auto strip = strips_.begin() + static_cast<std::ptrdiff_t>(choose());
  const bool turn_goes_on = std::all_of(
      strip + 1, strips_.end(), [](const Strip& later) { return later.growing != nullptr; });
  strip->entered_at = turn_goes_on ? std::min(strip->entered_at, strip->height()) : strip->height();
  Extent& extent = strip->top();
  extents_.claim(extent, size);
  strip->growing = &extent;
  ++growing_;
  bytes_ += size;
  return extent;
}

void Strips::extend(Extent& growing, std::size_t size) noexcept {
  bytes_ += size - growing.size;
  extents_.extend(growing, size);
}

void Strips::close(const Extent& growing) noexcept {
  const auto found = std::find_if(strips_.rbegin(), strips_.rend(),
                                  [&](const Strip& strip) { return strip.growing == &growing; });
  found->growing = nullptr;
  std::rotate(strips_.rbegin(), found, found + 1);
  --growing_;
  last_size_ = growing.size;
}

void Strips::shorten(Extent& extent, std::size_t size) {
  const std::size_t before = extent.size;
  extents_.shorten(extent, size);
  bytes_ -= before - extent.size;
}

void Strips::give_back(Extent& extent) noexcept {
  bytes_ -= extent.size;
  extents_.give_back(extent);
}

}  // namespace tailrace::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <tailrace/buffer.hpp>
#include <vector>

#include "memory/extents.hpp"
#include "os/udp.hpp"

namespace tailrace::stock::live {

/// The places in the pool where one call's datagrams land.
///
/// Each must have room for the largest, whose size is not known until it has been read. So a place
/// is the front of a longer *lane*: a datagram takes only what it needs, and the next lands right
/// behind it. Where all have one size, a lane holds just one.
class Landing {
 public:
  Landing(std::size_t largest, bool one_size, std::size_t memory)
      : largest_(largest),
        lane_size_(one_size || largest > memory / 16 ? largest : 3 * largest),
        lanes_(std::clamp<std::size_t>(memory / 8 / lane_size_, 1, os::DatagramBatch::limit)) {}

  std::size_t largest() const noexcept { return largest_; }

  /// Returns how many places are ready. `allocate(size, needed)` may give an empty buffer unless it
  /// is needed, which only the first is.
  template <class Allocate>
  std::size_t prepare(os::DatagramBatch& batch, Allocate allocate) {
    for (std::size_t place = 0; place < touched_; ++place) {
      Buffer& lane = lanes_[place];
      if (lane.empty()) lane = allocate(lane_size_, place == 0);
      if (lane.empty()) return place;
      batch.set_room(place, lane.bytes().first(largest_));
    }
    touched_ = 0;
    return lanes_.size();
  }

  std::span<const std::byte> view(std::size_t place, std::size_t size) const {
    return lanes_[place].view().first(size);
  }

  Buffer take(std::size_t place, std::size_t size) {
    constexpr std::size_t grain = detail::Extents::grain;
    const std::size_t taken = (size + grain - 1) / grain * grain;
    touched_ = std::max(touched_, place + 1);
    Buffer& lane = lanes_[place];
    Buffer datagram = lane.size() < taken + largest_ ? std::move(lane) : lane.split(taken);
    if (datagram.size() != size) datagram.truncate(size);
    return datagram;
  }

 private:
  const std::size_t largest_;
  const std::size_t lane_size_;
  std::vector<Buffer> lanes_;
  std::size_t touched_ = lanes_.size();  ///< The places from here on are ready.
};

}  // namespace tailrace::stock::live

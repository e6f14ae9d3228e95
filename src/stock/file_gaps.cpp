#include "stock/file_gaps.hpp"

#include <algorithm>

#include "device/runtime.hpp"

namespace tailrace::stock {

FileGaps::FileGaps(Device& device, const formats::FileIndex& index,
                   const std::vector<std::uint32_t>& sources, std::uint64_t max_jump)
    : device_(device) {
  for (const std::uint32_t source : sources) {
    std::vector<formats::Era>& eras = told_[source].eras;
    const auto clock = index.clocks().find(source);
    if (clock == index.clocks().end()) {
      eras = {{0, ~std::uint64_t{0}}};
      continue;
    }
    eras = clock->second.eras;
    eras.front().first -= std::min(eras.front().first, max_jump);
    eras.back().last += std::min(~eras.back().last, max_jump);
  }
}

void FileGaps::advance(std::uint32_t source, Told& told, std::uint64_t frame) {
  if (frame <= told.below) return;
  for (const formats::Era& era : told.eras) {
    const std::uint64_t first = std::max(told.below, era.first);
    const std::uint64_t last = std::min(frame - 1, era.last);
    if (first <= last) notices_.push_back({detail::Notice::Kind::gap, source, first, last});
  }
  told.below = frame;
}

void FileGaps::fill(std::uint32_t source, std::uint64_t frame) {
  Told& told = told_.at(source);
  advance(source, told, frame);
  told.below = std::max(frame, frame + 1);
  // A restarted source goes through all that it had sent before it sends any more.
  constexpr std::size_t most_held = 1024;
  if (notices_.size() < most_held) return;
  detail::tell_builders(device_, notices_);
  notices_.clear();
}

void FileGaps::tell_below(std::uint64_t frame) {
  for (auto& [source, told] : told_) advance(source, told, frame);
  detail::tell_builders(device_, notices_);
  notices_.clear();
}

}  // namespace tailrace::stock

#include "device/windows.hpp"

#include <fmt/core.h>

namespace tailrace::detail {

std::uint64_t offset_stamp(std::uint64_t stamp, unsigned bits, const StampOffsets& offsets,
                           std::uint32_t source) {
  const auto offset = offsets.find(source);
  if (offset == offsets.end()) return stamp;
  const std::uint64_t sum = stamp + static_cast<std::uint64_t>(offset->second);
  if (bits <= widest_wrapping_stamp) return sum & ((std::uint64_t{1} << bits) - 1);
  if (offset->second < 0) return sum > stamp ? 0 : sum;
  return sum < stamp ? ~std::uint64_t{0} : sum;
}

std::string ClockJump::describe() const {
  if (first) {
    return fmt::format("the clock of source {} is wrong: it is at frame {}, and others are at {}",
                       source, to, from);
  }
  return fmt::format("the clock of source {} jumped {}, from frame {} to {}", source,
                     to > from ? "forwards" : "back", from, to);
}

}  // namespace tailrace::detail

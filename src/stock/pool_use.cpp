#include "stock/pool_use.hpp"

#include <fmt/core.h>

#include "device/runtime.hpp"
#include "memory/extents.hpp"
#include "os/text.hpp"

namespace tailrace::stock {

std::size_t footprint(std::size_t size) {
  constexpr std::size_t grain = detail::Extents::grain;
  return size <= inline_limit ? 0 : (size + grain - 1) / grain * grain;
}

void warn_of_large_frame(Device& source, std::uint64_t frame) {
  detail::warn(source,
               fmt::format("frame {} is larger than this device's `memory` of {}, so a builder on "
                           "this host would have to wait and then copy it; raise `memory`",
                           frame, text::bytes(detail::memory_of(source))));
}

void fail_to_fit(Device& device, std::uint64_t frame, std::uint64_t needed) {
  throw Error(fmt::format(
      "a message of frame {} needs at least {} at once, and this device's `memory` is {}; raise it",
      frame, text::bytes(needed), text::bytes(detail::memory_of(device))));
}

}  // namespace tailrace::stock

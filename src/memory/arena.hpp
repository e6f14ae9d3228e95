#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "memory/origin.hpp"

namespace tailrace::detail {

/// One of a pool's segments, and which chunks of it have been handed out since they were last
/// given back to the system.
struct Arena {
  static constexpr std::size_t chunk = std::size_t{64} << 10U;

  std::shared_ptr<Origin> origin;
  std::vector<bool> committed;
  std::size_t committed_below = 0;  ///< Every byte before this offset is in a committed chunk.
  bool in_strips = false;           ///< It is for growing buffers alone.
};

}  // namespace tailrace::detail

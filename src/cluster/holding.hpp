#pragma once

#include <cstdint>

namespace tailrace::detail {

class Holder;

/// Which of its domain's persistent buffers a member keeps.
enum class Holding : std::uint8_t {
  everything,  ///< A supervisor, or a node that has none.
  on_demand,   ///< Only the names that it has used. It joins the others at its first call.
};

}  // namespace tailrace::detail

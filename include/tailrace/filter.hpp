#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace {

/// Which parts a receiver wants: those whose header meets every condition. The default is all.
/// The sender applies it, so what is unwanted takes no credit and wakes nobody.
struct Filter {
  /// The most entries in either list.
  static constexpr std::size_t list_limit = 1024;

  std::vector<std::uint32_t> sources{};  ///< Any one of these. Empty means any at all.
  std::vector<std::uint16_t> kinds{};    ///< Likewise.
  std::uint32_t flags = 0;               ///< All of these must be set.
  std::uint32_t without_flags = 0;       ///< All of these must be clear.
  std::uint64_t every = 1;               ///< Only frames whose id is a multiple of this.
};

}  // namespace tailrace
#pragma GCC visibility pop

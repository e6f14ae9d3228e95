#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "os/fd.hpp"

/// Files that a user hands over to be mapped: on a disk, in memory, or a device's.
namespace tailrace::os {

struct MappedFile {
  Fd fd;                              ///< A duplicate of the user's descriptor.
  std::optional<std::uint64_t> size;  ///< A device has none.
  std::size_t page_size = 0;          ///< A mapping starts and ends at a multiple of this.
};

/// Throws Error unless the descriptor is of a kind that can be mapped, and open for that access.
MappedFile examine_for_mapping(int descriptor, bool writable);

/// Throws Error if the kernel says that `size` bytes at `address` are not what another process
/// would see by mapping the file at `offset`. A device's mappings cannot be checked.
void check_is_mapping_of(const MappedFile& file, std::uint64_t offset, const void* address,
                         std::size_t size, bool writable);

}  // namespace tailrace::os

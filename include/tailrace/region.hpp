#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <tailrace/buffer.hpp>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>

namespace tailrace::detail {
class RegionCore;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// Where a region's memory is. Give an address, a descriptor, or both.
struct RegionOptions {
  /// Memory of your own, which must stay until every slice is back. Without it, the library maps
  /// the descriptor.
  const void* address = nullptr;
  /// With a descriptor, 0 means up to the end of the file.
  std::size_t size = 0;
  /// What other processes can map to see the same bytes. It is duplicated, so yours may be closed.
  /// Without it, a slice that is sent to another process is copied.
  int descriptor = -1;
  /// Where in the descriptor the region starts. Any byte will do.
  std::uint64_t offset = 0;
  /// Whether slices are writable, here and for whoever receives them.
  bool writable = false;
};

/// What was given to Region::slice().
struct RegionSlice {
  std::size_t offset = 0;
  std::size_t size = 0;
  std::uint64_t tag = 0;
};

/// Memory that the user supplies, such as a DMA area or a mapped file, to be sent in slices through
/// any node. It counts against no pool. Thread-safe.
class Region {
 public:
  /// Called once for each slice, when no living process has a handle to any part of it. Calls come
  /// one at a time, on a thread that the region has for this alone, and may slice, send and block.
  using Callback = std::function<void(const RegionSlice&)>;

  /// Throws Error if the memory is not as the options describe it, or cannot be mapped.
  explicit Region(const RegionOptions& options, Callback on_return = {});
  Region(Region&& other) noexcept = default;
  Region& operator=(Region&& other) noexcept;
  /// Does not wait. Slices that are out stay valid and are still called back, and the callback is
  /// destroyed after the last of them.
  ~Region();

  std::size_t size() const noexcept;
  std::span<const std::byte> view() const;
  /// Throws Error if the region is read-only.
  std::span<std::byte> bytes();

  /// A buffer over these bytes. Throws Error if they are outside the region, or overlap a slice
  /// whose callback has not begun. To send a slice twice, share() it.
  Buffer slice(std::size_t offset, std::size_t size, std::uint64_t tag = 0);

  /// Waits until every slice is back and its callback has returned; the memory may then be
  /// unmapped. Throws the first exception that a callback has thrown since the last call, and
  /// throws Error if it is called from the callback.
  Result<> wait_for_slices(Deadline deadline = Deadline::never());

 private:
  detail::RegionCore& core() const;

  std::shared_ptr<detail::RegionCore> core_;
};

}  // namespace tailrace
#pragma GCC visibility pop

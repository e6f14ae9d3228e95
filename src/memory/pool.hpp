#pragma once

// Thread-safe. One lock guards everything, and is a leaf: no other is taken under it. Nothing here
// waits for memory; a caller that wants to sleeps on bell().

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "memory/extents.hpp"
#include "memory/origin.hpp"
#include "os/events.hpp"
#include "os/spin_lock.hpp"

namespace tailrace::detail {

/// One of a pool's segments, and which chunks of it have been handed out since they were last
/// given back to the system.
struct Arena {
  std::shared_ptr<Origin> origin;
  std::vector<bool> committed;
  std::size_t committed_below = 0;  ///< Every byte before this offset is in a committed chunk.
};

/// Allocates buffers of any size, from shared or heap memory, up to a limit on their total.
///
/// Address space is cheap, so fragmentation never refuses a buffer: the pool adds a segment, and
/// gives the pages of its holes back once they would take it an eighth past its limit.
class Pool final : public BlockOwner, public std::enable_shared_from_this<Pool> {
 public:
  enum class Effort : std::uint8_t {
    reuse,  ///< Only memory that has been used before, which costs no page faults.
    grow,
    grow_or_ring,  ///< As grow; after a failure, the next release rings the bell.
  };

  Pool(std::size_t limit, bool shared);
  ~Pool();

  /// An empty buffer if there is no room. `size` is from 1 to limit(). Throws if the system
  /// refuses.
  Buffer allocate(std::size_t size, Effort effort);

  /// Gives free memory back, and keeps the pool alive until its last buffer has gone.
  void close() noexcept;

  std::size_t limit() const noexcept { return limit_; }
  std::size_t allocated() const noexcept;
  std::size_t committed() const noexcept;
  bool shared() const noexcept { return shared_; }
  const os::Bell& bell() const noexcept { return bell_; }

 private:
  void take_back(Block& block) noexcept override;
  void shorten(Block& block, const std::byte* end) noexcept override;

  void add_segment(std::size_t needed);
  bool wants_huge_pages(const Extent& extent) const noexcept;
  void commit(const Extent& extent) noexcept;
  void discard_holes() noexcept;
  std::size_t slack() const noexcept;

  const std::size_t limit_;
  const bool shared_;
  const os::Bell bell_;

  mutable os::SpinLock lock_;
  /// Refusals in a row that it takes to stop asking. Heap memory gets huge pages by itself.
  unsigned huge_page_tries_;
  std::size_t allocated_ = 0;
  std::size_t committed_ = 0;
  std::size_t discard_above_;
  bool ring_on_release_ = false;
  std::shared_ptr<Pool> self_;
  std::vector<std::unique_ptr<Arena>> arenas_;
  Extents extents_;
};

}  // namespace tailrace::detail

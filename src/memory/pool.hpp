#pragma once

// Thread-safe. One lock guards everything, and is a leaf: no other is taken under it. Nothing here
// waits for memory; a caller that wants to sleeps on bell().

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "memory/arena.hpp"
#include "memory/extents.hpp"
#include "memory/strips.hpp"
#include "os/events.hpp"
#include "os/spin_lock.hpp"

namespace tailrace::detail {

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

  /// Lengthens `buffer` in place to at least `size` bytes, which is at most reach(). It is empty
  /// the first time, and nothing else is done to it until stop_growing(). Returns false if there
  /// is no room, and throws if the system refuses.
  bool grow(Buffer& buffer, std::size_t size, Effort effort);
  /// Makes it an ordinary buffer, of its first `size` bytes.
  void stop_growing(Buffer& buffer, std::size_t size) noexcept;
  std::size_t reach() const noexcept { return strips_.reach(); }

  /// Gives free memory back, and keeps the pool alive until its last buffer has gone.
  void close() noexcept;

  std::size_t limit() const noexcept { return limit_; }
  std::size_t allocated() const noexcept;
  std::size_t committed() const noexcept;
  bool shared() const noexcept { return shared_; }
  const os::Bell& bell() const noexcept { return bell_; }
  /// As of the last allocation, so a pool that is filling says no before its next loan.
  bool can_wait() const noexcept override { return can_wait_.load(std::memory_order_relaxed); }

 private:
  void take_back(Block& block) noexcept override;
  void shorten(Block& block, const std::byte* end) noexcept override;

  void charge(std::size_t bytes) noexcept;
  void shorten_locked(Extent& extent, std::size_t size) noexcept;
  Buffer first_handle(Extent& extent, std::size_t size) noexcept;
  Arena& add_arena(std::size_t size);
  void add_segment(std::size_t needed);
  void add_strips();
  bool wants_huge_pages(const Extent& extent, std::size_t added) const noexcept;
  void commit(const Extent& extent, std::size_t from) noexcept;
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
  std::atomic<bool> can_wait_{false};  ///< Relaxed: it only steers a timer.
  std::shared_ptr<Pool> self_;
  std::vector<std::unique_ptr<Arena>> arenas_;
  Extents extents_;
  Strips strips_;
};

}  // namespace tailrace::detail

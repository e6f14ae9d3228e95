#include "memory/pool.hpp"

#include <algorithm>
#include <functional>

#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

constexpr std::size_t chunk = std::size_t{64} << 10U;
constexpr std::size_t largest_ordinary_segment = std::size_t{4} << 30U;
constexpr unsigned most_refusals = 4;
constexpr std::size_t largest_pool = std::size_t{1} << 56U;

constexpr std::size_t round_up(std::size_t size, std::size_t step) {
  return (size + step - 1) / step * step;
}

}  // namespace

Pool::Pool(std::size_t limit, bool shared)
    : limit_(round_up(std::min(limit, largest_pool), Extents::grain)),
      shared_(shared),
      huge_page_tries_(shared ? most_refusals : 0),
      discard_above_(limit_ + slack()) {}

Pool::~Pool() {
  for (const auto& arena : arenas_) arena->origin->retire();
}

Buffer Pool::allocate(std::size_t size, Effort effort) {
  const std::size_t rounded = round_up(size, Extents::grain);
  const std::lock_guard lock(lock_);
  if (rounded > limit_ - allocated_) {
    ring_on_release_ |= effort == Effort::grow_or_ring;
    return {};
  }
  Extent* extent = extents_.find(rounded);
  const bool used_before =
      extent != nullptr && extent->offset + rounded <= extent->arena->committed_below;
  if (!used_before && effort == Effort::reuse) return {};
  if (extent == nullptr) {
    add_segment(rounded);
    extent = extents_.find(rounded);
  }
  extents_.claim(*extent, rounded);
  os::kill_point("allocate.claimed");
  allocated_ += rounded;
  extent->owner = this;
  extent->origin = extent->arena->origin.get();
  if (!used_before) commit(*extent);
  extent->begin_use();
  return BufferAccess::adopt(extent, extent->origin->segment().base(true) + extent->offset, size,
                             true);
}

void Pool::take_back(Block& block) noexcept {
  auto& extent = static_cast<Extent&>(block);
  std::shared_ptr<Pool> last_reference;
  const std::lock_guard lock(lock_);
  allocated_ -= extent.size;
  extents_.give_back(extent);
  // Under the lock, since afterwards another thread may destroy the pool.
  if (std::exchange(ring_on_release_, false)) bell_.ring();
  if (allocated_ == 0) last_reference.swap(self_);
}

void Pool::shorten(Block& block, const std::byte* end) noexcept {
  auto& extent = static_cast<Extent&>(block);
  const std::lock_guard lock(lock_);
  const std::byte* start = extent.origin->segment().base(true) + extent.offset;
  const std::size_t before = extent.size;
  extents_.shorten(extent, round_up(std::max<std::size_t>(end - start, 1), Extents::grain));
  allocated_ -= before - extent.size;
  if (std::exchange(ring_on_release_, false)) bell_.ring();
}

void Pool::close() noexcept {
  const std::lock_guard lock(lock_);
  if (allocated_ == 0) return;
  self_ = shared_from_this();
  discard_holes();
}

std::size_t Pool::allocated() const noexcept {
  const std::lock_guard lock(lock_);
  return allocated_;
}

std::size_t Pool::committed() const noexcept {
  const std::lock_guard lock(lock_);
  return committed_;
}

void Pool::add_segment(std::size_t needed) {
  std::size_t size = std::min(2 * limit_, largest_ordinary_segment);
  if (shared_) size = std::min(size, os::sealed_memory_limit() / chunk * chunk);
  size = round_up(std::max(size, needed), chunk);
  auto arena = std::make_unique<Arena>();
  arena->origin = std::make_shared<Origin>(
      shared_ ? Segment::create_shared(size) : Segment::create_heap(size), Leases{});
  os::kill_point("allocate.segment");
  arena->committed.resize(size / chunk);
  arenas_.push_back(std::move(arena));
  extents_.add(arenas_.back().get(), size);
}

// Huge pages spare every process on a buffer's way most of its page faults and TLB misses. They
// commit memory before it is written, so they are not for a pool that is small, barely used or
// crowded, nor for a buffer so large that it may be meant to stay sparse.
bool Pool::wants_huge_pages(const Extent& extent) const noexcept {
  constexpr std::size_t largest = 32 * os::huge_page_size;
  return huge_page_tries_ != 0 && extent.size <= largest && allocated_ >= os::huge_page_size / 2 &&
         extent.origin->segment().size() % os::huge_page_size == 0 &&
         committed_ + extent.size + 2 * os::huge_page_size <= limit_;
}

void Pool::commit(const Extent& extent) noexcept {
  Arena& arena = *extent.arena;
  std::size_t first = std::max(extent.offset, arena.committed_below) / chunk;
  std::size_t end = extent.offset + extent.size;
  if (wants_huge_pages(extent)) {
    std::size_t page = first * chunk / os::huge_page_size * os::huge_page_size;
    first = page / chunk;
    for (; page < end && huge_page_tries_ != 0; page += os::huge_page_size) {
      const auto chunks = arena.committed.begin() + static_cast<std::ptrdiff_t>(page / chunk);
      if (std::all_of(chunks, chunks + os::huge_page_size / chunk, std::identity())) continue;
      const bool made = arena.origin->segment().make_huge(page);
      huge_page_tries_ = made ? most_refusals : huge_page_tries_ - 1;
    }
    end = std::max(end, page);
  }
  for (std::size_t i = first; i * chunk < end; ++i) {
    if (!arena.committed[i]) committed_ += chunk;
    arena.committed[i] = true;
  }
  while (arena.committed_below / chunk < arena.committed.size() &&
         arena.committed[arena.committed_below / chunk]) {
    arena.committed_below += chunk;
  }
  if (committed_ > discard_above_) discard_holes();
}

void Pool::discard_holes() noexcept {
  extents_.for_each_free([&](const Extent& hole) {
    Arena& arena = *hole.arena;
    const std::size_t first = round_up(hole.offset, chunk) / chunk;
    const std::size_t end = (hole.offset + hole.size) / chunk;
    const std::size_t before = committed_;
    for (std::size_t i = first; i < end; ++i) {
      if (arena.committed[i]) committed_ -= chunk;
      arena.committed[i] = false;
    }
    if (committed_ == before) return;
    arena.origin->segment().discard(first * chunk, (end - first) * chunk);
    arena.committed_below = std::min(arena.committed_below, first * chunk);
  });
  // Scattered small buffers may pin more than the limit; trying again at once would not help.
  discard_above_ = std::max(limit_, committed_) + slack();
}

std::size_t Pool::slack() const noexcept { return std::max(limit_ / 8, 4 * chunk); }

}  // namespace tailrace::detail

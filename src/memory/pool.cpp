#include "memory/pool.hpp"

#include <algorithm>
#include <functional>

#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

constexpr std::size_t chunk = Arena::chunk;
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
      discard_above_(limit_ + slack()),
      strips_(limit_, shared ? os::sealed_memory_limit() : largest_pool) {}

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
  charge(rounded);
  if (!used_before) commit(*extent, 0);
  return first_handle(*extent, size);
}

inline Buffer Pool::first_handle(Extent& extent, std::size_t size) noexcept {
  extent.owner = this;
  extent.origin = extent.arena->origin.get();
  extent.begin_use();
  return BufferAccess::adopt(&extent, extent.origin->segment().base(true) + extent.offset, size,
                             true);
}

bool Pool::grow(Buffer& buffer, std::size_t size, Effort effort) {
  const std::size_t had = buffer.size();
  const std::size_t needed = round_up(size, Extents::grain);
  const std::lock_guard lock(lock_);
  const std::size_t spare = limit_ - allocated_;
  if (needed - had > spare) {
    ring_on_release_ |= effort == Effort::grow_or_ring;
    return false;
  }
  // It doubles, up to a huge page at a time, but leaves most of a crowded pool to others.
  const std::size_t step = std::min(std::clamp(had, os::page_size, os::huge_page_size), spare / 16);
  const std::size_t next =
      std::clamp(had + step / Extents::grain * Extents::grain, needed, reach());
  auto* extent = static_cast<Extent*>(BufferAccess::block(buffer));
  if (extent == nullptr) {
    if (strips_.wants_more()) add_strips();
    extent = &strips_.open(next);
    buffer = first_handle(*extent, next);
  } else {
    strips_.extend(*extent, next);
    BufferAccess::fill(buffer, extent, BufferAccess::data(buffer), next, true);
  }
  charge(next - had);
  commit(*extent, had);
  return true;
}

void Pool::stop_growing(Buffer& buffer, std::size_t size) noexcept {
  auto& extent = static_cast<Extent&>(*BufferAccess::block(buffer));
  BufferAccess::fill(buffer, &extent, BufferAccess::data(buffer), size, true);
  const std::lock_guard lock(lock_);
  shorten_locked(extent, size);
  strips_.close(extent);
}

void Pool::charge(std::size_t bytes) noexcept {
  // What 32 GB/s fill while a forwarder's returns are at their slowest.
  constexpr std::size_t plenty = std::size_t{256} << 20U;
  allocated_ += bytes;
  can_wait_.store(allocated_ <= limit_ / 32 && limit_ - allocated_ >= plenty,
                  std::memory_order_relaxed);
}

void Pool::take_back(Block& block) noexcept {
  auto& extent = static_cast<Extent&>(block);
  std::shared_ptr<Pool> last_reference;
  const std::lock_guard lock(lock_);
  allocated_ -= extent.size;
  extent.arena->in_strips ? strips_.give_back(extent) : extents_.give_back(extent);
  // Under the lock, since afterwards another thread may destroy the pool.
  if (std::exchange(ring_on_release_, false)) bell_.ring();
  if (allocated_ == 0) last_reference.swap(self_);
}

void Pool::shorten(Block& block, const std::byte* end) noexcept {
  auto& extent = static_cast<Extent&>(block);
  const std::lock_guard lock(lock_);
  shorten_locked(extent, end - (extent.origin->segment().base(true) + extent.offset));
}

void Pool::shorten_locked(Extent& extent, std::size_t size) noexcept {
  const std::size_t before = extent.size;
  const std::size_t kept = round_up(std::max<std::size_t>(size, 1), Extents::grain);
  extent.arena->in_strips ? strips_.shorten(extent, kept) : extents_.shorten(extent, kept);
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

Arena& Pool::add_arena(std::size_t size) {
  auto arena = std::make_unique<Arena>();
  arena->origin = std::make_shared<Origin>(
      shared_ ? Segment::create_shared(size) : Segment::create_heap(size), Leases{});
  os::kill_point("allocate.segment");
  arena->committed.resize(size / chunk);
  return *arenas_.emplace_back(std::move(arena));
}

void Pool::add_segment(std::size_t needed) {
  std::size_t size = std::min(2 * limit_, largest_ordinary_segment);
  if (shared_) size = std::min(size, os::sealed_memory_limit() / chunk * chunk);
  size = round_up(std::max(size, needed), chunk);
  extents_.add(&add_arena(size), size);
}

void Pool::add_strips() {
  const auto add = [&](std::size_t size) { strips_.add(add_arena(size), size); };
  try {
    add(strips_.next_segment_size());
  } catch (const os::SystemError&) {
    add(strips_.least_segment_size());
  }
}

// Huge pages spare every process on a buffer's way most of its page faults and TLB misses. They
// commit memory before it is written, so they are not for a pool that is small, barely used or
// crowded, nor for a buffer so large that it may be meant to stay sparse.
bool Pool::wants_huge_pages(const Extent& extent, std::size_t added) const noexcept {
  constexpr std::size_t largest = 32 * os::huge_page_size;
  // Many small buffers that grow at once lie far apart, and would each have a page to itself.
  const std::size_t used = extent.arena->in_strips ? extent.size : allocated_;
  return huge_page_tries_ != 0 && added <= largest && used >= os::huge_page_size / 2 &&
         extent.arena->origin->segment().size() % os::huge_page_size == 0 &&
         committed_ + added + 2 * os::huge_page_size <= limit_;
}

/// Counts the extent's pages as in use, from its byte `from` on.
void Pool::commit(const Extent& extent, std::size_t from) noexcept {
  Arena& arena = *extent.arena;
  std::size_t first = std::max(extent.offset + from, arena.committed_below) / chunk;
  std::size_t end = extent.offset + extent.size;
  if (wants_huge_pages(extent, extent.size - from)) {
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
  const auto discard = [&](const Extent& hole) {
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
  };
  extents_.for_each_free(discard);
  strips_.extents().for_each_free(discard);
  // Scattered small buffers may pin more than the limit; trying again at once would not help.
  discard_above_ = std::max(limit_, committed_) + slack();
}

std::size_t Pool::slack() const noexcept { return std::max(limit_ / 8, 4 * chunk); }

}  // namespace tailrace::detail

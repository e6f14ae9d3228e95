#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "memory/block.hpp"
#include "memory/thread_cache.hpp"

namespace tailrace::detail {

/// Private memory for a payload that travels inline, or for a header's user bytes.
struct alignas(64) SmallBlock {
  using Cache = ThreadCache<SmallBlock, 256>;

  std::array<std::byte, inline_limit> bytes;
  Block block;
  union {
    SmallBlock* next_spare;
    std::size_t used;  ///< User bytes only.
  };

  static SmallBlock* make() {
    SmallBlock* small = Cache::take();
    small->block.begin_use();
    return small;
  }
  static SmallBlock* of(Block* block) noexcept {
    return reinterpret_cast<SmallBlock*>(reinterpret_cast<std::byte*>(block) - inline_limit);
  }
  /// Makes `buffer`, which must be empty, a handle to a new block. Returns its bytes.
  static std::byte* fill(Buffer& buffer, std::size_t size, bool writable) {
    SmallBlock* small = make();
    BufferAccess::fill(buffer, &small->block, small->bytes.data(), size, writable);
    return small->bytes.data();
  }
};

static_assert(sizeof(SmallBlock) == 128 && offsetof(SmallBlock, block) == inline_limit);

/// release(), for the fast paths.
inline void release_inline(Block* block) noexcept {
  if (block->generation != fork_generation) return;
  // [handles] Each holder releases its use of the bytes; the last one acquires them all. The only
  // holder cannot race with anyone, and skips the read-modify-write.
  if (block->handles.load(std::memory_order_acquire) != 1 &&
      block->handles.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (block->owner == nullptr) {
    SmallBlock::Cache::give(SmallBlock::of(block));
  } else {
    block->owner->take_back(*block);
  }
}

}  // namespace tailrace::detail

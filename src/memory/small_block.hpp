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
  /// Makes `buffer`, which must be empty, the first handle to this block. Returns its bytes.
  std::byte* fill(Buffer& buffer, std::size_t size, bool writable) noexcept {
    block.begin_use();
    BufferAccess::fill(buffer, &block, bytes.data(), size, writable);
    return bytes.data();
  }
  /// The first handle to this block, writable.
  Buffer open(std::size_t size) noexcept {
    block.begin_use();
    return BufferAccess::adopt(&block, bytes.data(), size, true);
  }
  /// Whether this is the only handle to a small block.
  static bool is_last_handle(const Block* block) noexcept {
    return block != nullptr && block->owner == nullptr &&
           block->handles.load(std::memory_order_acquire) == 1;  // [handles]
  }
};

static_assert(sizeof(SmallBlock) == 128 && offsetof(SmallBlock, block) == inline_limit);

}  // namespace tailrace::detail

#include <fmt/core.h>

#include <tailrace/buffer.hpp>
#include <tailrace/error.hpp>

#include "memory/small_block.hpp"

namespace tailrace {

void detail::release(Block* block) noexcept {
  if (block->generation != fork_generation) return;
  // [handles] Each holder releases its use of the bytes; the last one acquires them all. The only
  // holder cannot race with anyone, and skips the read-modify-write.
  if (block->handles.load(std::memory_order_acquire) != 1 &&
      block->handles.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (block->owner != nullptr) return block->owner->take_back(*block);
  SmallBlock::Cache::give(SmallBlock::of(block));
}

Buffer Buffer::slice(std::size_t offset, std::size_t length) {
  check_range(offset, length);
  extent_ |= read_only_bit;
  if (block_ != nullptr) block_->retain();
  return detail::BufferAccess::adopt(block_, data_ + offset, length, false);
}

Buffer Buffer::split(std::size_t length) {
  check_range(0, length);
  if (block_ != nullptr) block_->retain();
  Buffer front = detail::BufferAccess::adopt(block_, data_, length, writable());
  data_ += length;
  extent_ -= length;
  return front;
}

void Buffer::truncate(std::size_t length) {
  check_range(0, length);
  extent_ -= size() - length;
  // [handles]
  if (block_ != nullptr && block_->owner != nullptr &&
      block_->handles.load(std::memory_order_acquire) == 1) {
    block_->owner->shorten(*block_, data_ + length);
  }
}

void Buffer::check_not_inherited() const {
  if (block_ != nullptr && block_->generation != detail::fork_generation) {
    throw Error("this buffer belongs to the parent process: it cannot be used after fork()");
  }
}

void Buffer::check_writable() const {
  check_not_inherited();
  if (!writable()) {
    throw Error("this buffer is read-only, since it has been shared: read it through view()");
  }
}

void Buffer::check_range(std::size_t offset, std::size_t length) const {
  check_not_inherited();
  if (offset > size() || length > size() - offset) {
    throw Error(fmt::format("{} bytes at offset {} do not fit in a buffer of {} bytes", length,
                            offset, size()));
  }
}

}  // namespace tailrace

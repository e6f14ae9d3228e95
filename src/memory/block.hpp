#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <tailrace/buffer.hpp>

namespace tailrace::detail {

class Origin;

/// A pool, or the borrowing side of a link. Any call may come from any thread.
class BlockOwner {
 public:
  /// The last handle has gone.
  virtual void take_back(Block& block) noexcept = 0;
  /// The only handle has no use for the bytes from `end` on.
  virtual void shorten(Block& /*block*/, const std::byte* /*end*/) noexcept {}
  /// A hint: whether it would do no harm if its blocks took some milliseconds more to come back.
  virtual bool can_wait() const noexcept { return false; }

 protected:
  ~BlockOwner() = default;
};

/// What this process's handles to one allocation, or to one loan, have in common. It lives in
/// private memory: no count is ever shared with a process that might die.
struct Block {
  std::atomic<std::uint32_t> handles{0};
  std::uint32_t generation = 0;
  BlockOwner* owner = nullptr;  ///< Null for a small block.
  Origin* origin = nullptr;     ///< Null for a small block.

  /// Gives a block that nobody else can see its first handle.
  void begin_use() noexcept {
    handles.store(1, std::memory_order_relaxed);
    generation = fork_generation;
  }
  /// Relaxed: the caller's own handle keeps the block alive.
  void retain() noexcept { handles.fetch_add(1, std::memory_order_relaxed); }
};

/// The library's way into a Buffer.
struct BufferAccess {
  /// Takes over one count of the block's handles.
  static Buffer adopt(Block* block, std::byte* data, std::size_t size, bool writable) noexcept {
    Buffer buffer;
    fill(buffer, block, data, size, writable);
    return buffer;
  }
  /// As adopt(), into a buffer that holds no block.
  static void fill(Buffer& buffer, Block* block, std::byte* data, std::size_t size,
                   bool writable) noexcept {
    buffer.block_ = block;
    buffer.data_ = data;
    buffer.extent_ = writable ? size : size | Buffer::read_only_bit;
  }
  /// Empties the buffer, and hands over its count of the block's handles.
  static Block* detach(Buffer& buffer) noexcept {
    buffer.data_ = nullptr;
    buffer.extent_ = 0;
    return std::exchange(buffer.block_, nullptr);
  }
  static Block* block(const Buffer& buffer) noexcept { return buffer.block_; }
  static std::byte* data(const Buffer& buffer) noexcept { return buffer.data_; }
  static void make_read_only(Buffer& buffer) noexcept { buffer.extent_ |= Buffer::read_only_bit; }
};

}  // namespace tailrace::detail

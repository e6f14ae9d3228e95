#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace tailrace::detail {
struct Block;
struct BufferAccess;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {
void release(Block* block) noexcept;
/// Non-zero only in the child of a fork, where inherited handles are disabled.
extern std::uint32_t fork_generation;
}  // namespace detail

/// Payloads up to this size travel inside the message, and take no room in a pool.
inline constexpr std::size_t inline_limit = 96;

/// A move-only handle to bytes, which stay valid and in place for as long as any handle to them
/// lives, in any process. A handle may outlive its node, and may be dropped on any thread.
class Buffer {
 public:
  Buffer() noexcept = default;
  Buffer(Buffer&& other) noexcept
      : block_(std::exchange(other.block_, nullptr)),
        data_(std::exchange(other.data_, nullptr)),
        extent_(std::exchange(other.extent_, 0)) {
    // The fields have often just been stored one by one. A load of two at once would have to wait
    // until those stores, and all before them, had reached the cache.
    asm("" : "+r"(data_));
  }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer taken(std::move(other));
    std::swap(block_, taken.block_);
    std::swap(data_, taken.data_);
    std::swap(extent_, taken.extent_);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (block_ != nullptr) detail::release(block_);
  }

  std::size_t size() const noexcept { return extent_ & ~read_only_bit; }
  bool empty() const noexcept { return size() == 0; }
  bool writable() const noexcept { return (extent_ & read_only_bit) == 0; }

  /// The bytes, for reading.
  std::span<const std::byte> view() const {
    if (detail::fork_generation != 0) check_not_inherited();
    return {data_, size()};
  }

  /// The bytes, for writing. Throws Error if the buffer is read-only.
  std::span<std::byte> bytes() {
    if (!writable() || detail::fork_generation != 0) check_writable();
    return {data_, size()};
  }

  /// Another handle to the same bytes. Both are read-only from now on.
  Buffer share() { return slice(0, size()); }

  /// As share(), for a part of the bytes. A slice keeps the whole allocation in use. This, split()
  /// and truncate() throw Error for bytes that the buffer does not have.
  Buffer slice(std::size_t offset, std::size_t length);

  /// Takes the first `length` bytes off this buffer. Both are writable if it was.
  Buffer split(std::size_t length);

  /// Keeps the first `length` bytes. The only handle to an allocation gives the rest to its pool.
  void truncate(std::size_t length);

 private:
  friend struct detail::BufferAccess;
  static constexpr std::size_t read_only_bit = std::size_t{1} << 63U;

  void check_not_inherited() const;
  void check_writable() const;
  void check_range(std::size_t offset, std::size_t length) const;

  detail::Block* block_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t extent_ = 0;
};

}  // namespace tailrace
#pragma GCC visibility pop

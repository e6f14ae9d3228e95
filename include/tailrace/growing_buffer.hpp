#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <tailrace/node.hpp>

#pragma GCC visibility push(default)
namespace tailrace {

/// A payload whose size is not known until it has been written. It grows in its node's pool, up to
/// the pool's `memory`, and what is there never moves: pointers into it stay valid, also in the
/// finished Buffer. It starts at a multiple of 64 bytes. One thread at a time.
///
/// A call that needs more of the pool waits, and fails, as Node::allocate() does. A failure leaves
/// the contents as they were.
class GrowingBuffer {
 public:
  /// Takes nothing from the pool yet.
  explicit GrowingBuffer(Node& node);
  GrowingBuffer(GrowingBuffer&& other) noexcept;
  GrowingBuffer& operator=(GrowingBuffer&& other) noexcept;
  ~GrowingBuffer();

  /// Adds all of these bytes to the end, or none.
  Result<> append(std::span<const std::byte> bytes, Deadline deadline = Deadline::never()) {
    // An empty span wraps round, and so takes the long way too.
    if (bytes.size() - 1 >= long_append || !has_room(bytes.size())) {
      return append_in_general(bytes, deadline);
    }
    std::byte* const to = std::exchange(end_, end_ + bytes.size());
    std::memcpy(to, bytes.data(), bytes.size());
    return {};
  }
  Result<> try_append(std::span<const std::byte> bytes) {
    return append(bytes, Deadline::immediate());
  }

  /// At least `size` bytes after the end, with unspecified contents, to write into directly.
  Result<std::span<std::byte>> room(std::size_t size, Deadline deadline = Deadline::never());
  Result<std::span<std::byte>> try_room(std::size_t size) {
    return room(size, Deadline::immediate());
  }
  /// Adds the first `size` bytes of room() to the contents. Throws Error if there are fewer.
  void advance(std::size_t size) {
    if (!has_room(size)) refuse_advance(size);
    end_ += size;
  }

  std::size_t size() const noexcept { return static_cast<std::size_t>(end_ - begin_); }
  bool empty() const noexcept { return end_ == begin_; }
  /// The contents so far.
  std::span<const std::byte> view() const { return charged_.view().first(size()); }
  std::span<std::byte> bytes() { return charged_.bytes().first(size()); }

  /// The contents, in place and writable. The unused end goes back to the pool, and this is left
  /// empty, to be used again.
  Buffer finish() noexcept;

 private:
  static constexpr std::size_t long_append = 2048;

  bool has_room(std::size_t size) const noexcept {
    return size <= static_cast<std::size_t>(limit_ - end_) &&
           generation_ == detail::fork_generation;
  }
  Result<> make_room(std::size_t size, Deadline deadline);
  Result<> append_in_general(std::span<const std::byte> bytes, Deadline deadline);
  [[noreturn]] void refuse_advance(std::size_t size) const;
  void swap(GrowingBuffer& other) noexcept;

  std::byte* begin_ = nullptr;
  std::byte* end_ = nullptr;
  std::byte* limit_ = nullptr;
  std::uint32_t generation_ = detail::fork_generation;
  Buffer charged_;  // From begin_ to limit_.
  std::shared_ptr<detail::NodeCore> node_;
};

}  // namespace tailrace
#pragma GCC visibility pop

#pragma once

#include <cstddef>
#include <cstdint>
#include <tailrace/buffer.hpp>
#include <tailrace/header.hpp>
#include <utility>
#include <vector>

namespace tailrace::detail {
struct MessageAccess;
struct MessageTail;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// A payload, and what it is.
struct Part {
  Header header{};
  Buffer payload{};
};

/// One or more parts, delivered whole or not at all. Iterate over it to reach them.
class Message {
 public:
  /// The most parts that a message may have when it is sent.
  static constexpr std::size_t part_limit = 32768;

  Message() noexcept {}  // NOLINT(modernize-use-equals-default): spares a needless zero fill
  Message(Header header, Buffer payload) noexcept
      : only_{std::move(header), std::move(payload)}, size_(1) {}
  Message(Message&& other) noexcept
      : only_(std::move(other.only_)),
        tail_(std::exchange(other.tail_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}
  Message& operator=(Message&& other) noexcept {
    only_ = std::move(other.only_);
    detail::MessageTail* old = std::exchange(tail_, std::exchange(other.tail_, nullptr));
    size_ = std::exchange(other.size_, 0);
    if (old != nullptr) discard(old);
    return *this;
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;
  ~Message() {
    if (tail_ != nullptr) discard(tail_);
  }

  /// Adds a part at the end. References to the other parts do not survive this, or append().
  void add(Header header, Buffer payload);
  /// Moves the other message's parts to the end of this one. No payload is copied.
  void append(Message other);
  /// Another message over the same payloads. All are read-only from now on.
  Message share();

  /// The number of parts.
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  Part* begin() noexcept { return size_ > 1 ? many() : &only_; }
  Part* end() noexcept { return begin() + size_; }
  const Part* begin() const noexcept { return size_ > 1 ? many() : &only_; }
  const Part* end() const noexcept { return begin() + size_; }
  /// The index is not checked.
  Part& operator[](std::size_t index) noexcept { return begin()[index]; }
  const Part& operator[](std::size_t index) const noexcept { return begin()[index]; }

  /// The payloads' sizes, added up.
  std::size_t payload_bytes() const noexcept {
    std::size_t total = 0;
    for (const Part& part : *this) total += part.payload.size();
    return total;
  }

  /// The sources that a builder found missing from this frame; none if the frame is complete.
  std::vector<std::uint32_t> missing_sources() const;

 private:
  friend struct detail::MessageAccess;

  Part* many() const noexcept;
  static void discard(detail::MessageTail* tail) noexcept;

  Part only_;  // A single part lives here, so the commonest message allocates nothing.
  detail::MessageTail* tail_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tailrace
#pragma GCC visibility pop

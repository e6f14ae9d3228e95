#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tailrace/buffer.hpp>
#include <utility>

#pragma GCC visibility push(default)
namespace tailrace {

/// How a payload is stored. A compressed payload is one standard zstd or LZ4 frame.
enum class Encoding : std::uint8_t { none, zstd, lz4 };

/// Bits of Header::flags. The low sixteen are the library's, also those that have no name here.
namespace flag {
/// An empty part that stands for a source whose share of the frame did not arrive whole.
inline constexpr std::uint32_t missing = 1U << 0U;
/// The part reached its builder after the frame had gone on.
inline constexpr std::uint32_t late = 1U << 1U;
/// The part belongs to a frame that a builder has put together.
inline constexpr std::uint32_t built = 1U << 2U;
/// The library compressed the payload for the way. A receiver undoes that, and clears this.
inline constexpr std::uint32_t packed = 1U << 3U;
/// The part holds records of the neighbouring time window, which that frame has as its own.
inline constexpr std::uint32_t overlap = 1U << 4U;
/// The lowest bit that is the user's own.
inline constexpr std::uint32_t first_user = 1U << 16U;
}  // namespace flag

/// A few bytes of the user's own that travel with a header. Copies share them.
class UserBytes {
 public:
  static constexpr std::size_t limit = 96;

  UserBytes() noexcept = default;
  /// Copies the bytes. Throws Error if there are more than `limit`.
  explicit UserBytes(std::span<const std::byte> bytes);
  UserBytes(const UserBytes& other) noexcept : block_(other.block_) {
    if (block_ != nullptr) retain();
  }
  UserBytes(UserBytes&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  UserBytes& operator=(UserBytes other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~UserBytes() {
    if (block_ != nullptr) detail::release(block_);
  }

  bool empty() const noexcept { return block_ == nullptr; }
  std::span<const std::byte> view() const noexcept;

 private:
  void retain() const noexcept;

  detail::Block* block_ = nullptr;
};

/// Says what a payload is. The defaults describe a source's whole share of a frame. In a share of
/// several parts, count `index` up, and clear `last` in all but the final one.
struct Header {
  std::uint32_t source = 0;
  std::uint64_t frame = 0;
  std::uint32_t index = 0;  ///< This part's place in the source's share, from 0.
  bool last = true;         ///< Whether it ends the share.
  std::uint16_t kind = 0;   ///< The user's own label for the payload.
  std::uint32_t flags = 0;
  Encoding encoding = Encoding::none;
  UserBytes user{};
  std::uint32_t type = 0;  ///< What the bytes are, as <tailrace/typed.hpp> sets it; 0 if unsaid.
};

}  // namespace tailrace
#pragma GCC visibility pop

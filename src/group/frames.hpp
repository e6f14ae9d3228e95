#pragma once

// What ranks say to each other. A frame is a message, whose first header is used like this:
//
//     source, type   the context: a group, or a port
//     kind           a GroupFrame, and above it some of a collective's signature
//     index          a tag, or the number of a collective
//     frame          as each GroupFrame says

#include <cstring>
#include <span>
#include <string_view>

#include "memory/small_block.hpp"
#include "memory/small_copy.hpp"
#include "message/access.hpp"

namespace tailrace::detail {

enum class GroupFrame : std::uint8_t {
  port,
  eager,     ///< A whole message.
  announce,  ///< Of the send `frame`, whose bytes wait for a match. The payload is an Announcement.
  matched,   ///< Asks for the bytes of the send `frame`.
  piece,     ///< The next of them.
  withdraw,  ///< The send `frame` has been given up.
  credit,    ///< `index` messages, of `frame` bytes, have been received.
  roll,      ///< A step of a roll call. `frame` is the rest of the signature.
  data,      ///< A collective's.
  abort,     ///< The collective has failed, with the status `frame`. The payload says why.
  leaving,   ///< The sender is shrinking the group. The payload says why.
  proposal,  ///< A bit for each survivor.
  slate,     ///< Lends a Slate.
  nudge,     ///< Says to look at it.
};

struct Announcement {
  std::uint64_t size;
  std::uint64_t in_pieces;  ///< Not 0 unless it will come as one buffer.
};

inline constexpr std::uint16_t frame_bits = 0xf;

inline GroupFrame frame_of(const Header& header) noexcept {
  return static_cast<GroupFrame>(header.kind & frame_bits);
}

inline std::uint64_t context_of(const Header& header) noexcept {
  return header.source | std::uint64_t{header.type} << 32U;
}

inline void address_frame(Header& header, std::uint64_t context, GroupFrame frame) noexcept {
  header.source = static_cast<std::uint32_t>(context);
  header.type = static_cast<std::uint32_t>(context >> 32U);
  header.kind = static_cast<std::uint16_t>(frame);
}

/// Fills an empty buffer with up to inline_limit bytes.
inline void fill_small(Buffer& buffer, std::span<const std::byte> bytes) {
  copy_small(SmallBlock::Cache::take()->fill(buffer, bytes.size(), true), bytes.data(),
             bytes.size());
}

/// The bytes, with no check for a fork.
inline std::span<std::byte> bytes_of(const Buffer& buffer) noexcept {
  return {BufferAccess::data(buffer), buffer.size()};
}

/// Another handle to some of the bytes, which leaves the buffer as writable as it was.
inline Buffer window_on(const Buffer& buffer, std::size_t begin, std::size_t end, bool writable) {
  Block* const block = BufferAccess::block(buffer);
  if (block != nullptr) block->retain();
  return BufferAccess::adopt(block, bytes_of(buffer).data() + begin, end - begin, writable);
}

inline void copy_bytes(std::byte* to, std::span<const std::byte> from) noexcept {
  if (from.size() <= inline_limit) return copy_small(to, from.data(), from.size());
  std::memcpy(to, from.data(), from.size());
}

/// Spreads two numbers over all 64 bits.
constexpr std::uint64_t stir_in(std::uint64_t seed, std::uint64_t word) noexcept {
  std::uint64_t x = seed * 0x9e3779b97f4a7c15U + word + 1;
  x = (x ^ x >> 30U) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27U) * 0x94d049bb133111ebU;
  return x ^ x >> 31U;
}

}  // namespace tailrace::detail

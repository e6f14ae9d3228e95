#pragma once

// What crosses a rail once it has joined a link, as docs/wire.md describes it.
//
// Messages travel in parcels. A parcel is a table, with the headers and the inline payloads of one
// or more messages, and a body with their other payloads, which is cut into chunks. Every frame
// says where it belongs, so any frame may go down any rail, and may come twice.

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "link/link.hpp"

namespace tailrace::detail::net {

/// Covers the handshake, the notes and these frames.
inline constexpr std::uint32_t wire_version = 1;

enum class FrameType : std::uint32_t { table = 1, chunk, standing, acknowledgements };

struct FrameHead {
  FrameType type{};
  std::uint32_t length = 0;  ///< Of the content that follows.
  /// The number of a parcel's first message; or how many acknowledgements came before these.
  std::uint64_t number = 0;
  std::uint64_t body_size = 0;
  /// A chunk's offset in its body. For a table: its messages, and above bit 32 its riders.
  std::uint64_t detail = 0;
};

/// A reader fetches this much of a frame before it knows where the content belongs. A chunk's head
/// is padded to it, so that no byte of a body has to be moved afterwards.
inline constexpr std::size_t read_ahead = 256;
/// Each payload starts at a multiple of this in its body.
inline constexpr std::size_t body_alignment = 64;
/// The most slots, as in Demand, that a link has sent and not seen taken.
inline constexpr std::size_t slot_limit = 2 * Message::part_limit;
/// A parcel takes no further message once it is this large.
inline constexpr std::size_t full_parcel = std::size_t{64} << 10U;
inline constexpr std::size_t acknowledgements_a_frame = 4096;
inline constexpr std::size_t rider_limit = 1024;
inline constexpr std::size_t rail_limit = 8;

/// One part in a table. It is followed by its user bytes, and then by its payload if that is
/// inline, or else by the payload's size in eight bytes.
struct PartRecord {
  enum Bit : std::uint8_t { last = 1, writable = 2, in_body = 4, more = 8 };

  std::uint64_t frame;
  std::uint32_t source;
  std::uint32_t index;
  std::uint32_t flags;
  std::uint32_t type;
  std::uint16_t kind;
  std::uint8_t encoding;
  std::uint8_t bits;
  std::uint16_t user_size;
  std::uint16_t inline_size;
};

/// At the front of a table: another link to the same host, whose parcel has this same body.
struct Rider {
  std::uint64_t link;
  std::uint64_t number;
};

inline constexpr std::size_t table_limit =
    Message::part_limit * (sizeof(PartRecord) + UserBytes::limit + inline_limit) + full_parcel +
    rider_limit * sizeof(Rider);

/// All that one side of a link knows and the other should. It is the heartbeat too, and of two that
/// come by different rails, the one with the higher serial stands.
struct Standing {
  enum Flag : std::uint32_t { ended = 1, leaving = 2, short_of_memory = 4, goodbye = 8 };

  std::uint64_t serial = 0;
  std::uint64_t frames_read = 0;  ///< On the rail that this comes by.
  std::uint32_t flags = 0;
  std::uint32_t stall_epoch = 0;
  /// From a sender: how many it has put. From a receiver: how many have arrived whole, in order.
  std::uint64_t messages = 0;

  // From a receiver.
  std::uint64_t taken_messages = 0;
  std::uint64_t taken_slots = 0;
  std::uint64_t taken_bytes = 0;

  std::uint64_t acknowledgements = 0;  ///< Made by a receiver, or heard by a sender.

  // From a sender.
  std::uint64_t dropped = 0;
  std::uint64_t stall_frame = 0;

  bool has(Flag flag) const noexcept { return (flags & flag) != 0; }
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(FrameHead) == 32 && sizeof(PartRecord) == 32 && sizeof(Standing) == 80);

template <class Record>
std::span<const std::byte> bytes_of(const Record& record) noexcept {
  static_assert(std::has_unique_object_representations_v<Record>, "no padding may leak");
  return std::as_bytes(std::span(&record, 1));
}

template <class Record>
Record record_at(const std::byte* bytes) noexcept {
  Record record;
  std::memcpy(static_cast<void*>(&record), bytes, sizeof record);
  return record;
}

constexpr std::uint64_t aligned_in_body(std::uint64_t size) noexcept {
  return (size + body_alignment - 1) / body_alignment * body_alignment;
}

}  // namespace tailrace::detail::net

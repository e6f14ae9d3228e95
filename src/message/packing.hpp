#pragma once

// Compressing and decompressing one part, into room that the caller has found. Thread-safe: each
// thread keeps the codecs' working memory for its next call.

#include <algorithm>
#include <string>
#include <tailrace/compression.hpp>
#include <tailrace/message.hpp>

namespace tailrace::detail {

/// Whether a receiver is to decompress the part.
inline bool is_packed(const Header& header) noexcept {
  return (header.flags & flag::packed) != 0 && header.encoding != Encoding::none;
}
inline bool has_packed_part(const Message& message) noexcept {
  return std::any_of(message.begin(), message.end(),
                     [](const Part& part) { return is_packed(part.header); });
}
inline bool is_packable(const Part& part) noexcept {
  return part.payload.size() > inline_limit && part.header.encoding == Encoding::none &&
         (part.header.flags & flag::packed) == 0;
}

/// Why the setting cannot be used, or "".
std::string compression_fault(Compression compression);

/// What a payload of this size takes of a pool.
std::size_t pool_room(std::uint64_t size) noexcept;
/// The room in which `size` bytes are sure to be compressed, if they shrink at all.
std::size_t room_to_pack(Encoding codec, std::size_t size) noexcept;
/// The pool_room() of the size that a packed payload declares. The claim is not checked.
std::size_t room_to_unpack(Encoding encoding, std::span<const std::byte> payload) noexcept;
std::size_t room_to_unpack(const Message& message) noexcept;

enum class Shrunk : std::uint8_t { yes, no, no_room };

/// On `yes` the part has its encoding and the new payload, and `room` has the old one.
Shrunk encode(Part& part, Compression compression, Buffer& room);
/// As encode(), and marks the part for its receiver. It stays as writable as it was.
Shrunk pack(Part& part, Compression compression, Buffer& room);

/// `room` has the size that the payload declares. Throws InputError, and leaves the part as it was,
/// if the payload is corrupt.
void decode(Part& part, Buffer room);
/// The reverse of pack().
void unpack(Part& part, Buffer room);

}  // namespace tailrace::detail

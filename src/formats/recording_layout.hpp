#pragma once

// The bytes of a recording, as docs/formats.md describes them. Files in this layout exist, so
// nothing here may ever change. Add types of record or entry, or fields at the end of an entry.

#include <array>
#include <cstdint>
#include <type_traits>

#include "formats/checksum.hpp"

namespace tailrace::formats::tlr {

/// As in PNG, the odd bytes show up a transfer that mangled line ends or the top bit.
inline constexpr std::array<std::uint8_t, 8> magic{0x89, 'T', 'L', 'R', '\r', '\n', 0x1a, '\n'};
inline constexpr std::uint32_t version = 1;

/// No file's metadata and no record's table is larger.
inline constexpr std::uint32_t table_limit = 16U << 20U;

/// Followed by the metadata, which is a table of entries, and then by records.
struct FileHeader {
  std::array<std::uint8_t, 8> magic = tlr::magic;
  std::uint32_t version = tlr::version;
  std::uint32_t metadata_size = 0;
  std::uint64_t metadata_checksum = 0;
  std::uint64_t header_checksum = 0;
};

enum class RecordType : std::uint32_t { message = 1, closing = 2 };

/// Followed by a table of entries, and then by the payloads of the table's parts, in their order.
struct RecordHeader {
  RecordType type = RecordType::message;
  std::uint32_t table_size = 0;
  std::uint64_t payload_size = 0;
  std::uint64_t table_checksum = 0;
  std::uint64_t header_checksum = 0;
};

enum class EntryType : std::uint16_t {
  part = 1,
  part_type = 2,
  run = 3,
  device = 4,
  topology = 5,
  closing = 6
};

/// How every entry of a table begins.
struct EntryHeader {
  EntryType type = EntryType::part;
  std::uint16_t size = 0;  ///< Of the whole entry.
};

/// Followed by the user's bytes.
struct PartEntry {
  EntryHeader entry;
  std::uint32_t source = 0;
  std::uint64_t frame = 0;
  std::uint32_t index = 0;
  std::uint32_t flags = 0;
  std::uint16_t kind = 0;
  std::uint8_t encoding = 0;
  std::uint8_t last = 0;
  std::uint16_t user_size = 0;
  std::uint16_t reserved = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t decoded_size = 0;
  std::uint64_t payload_checksum = 0;
};

/// Header::type of the part whose entry came last before it. Left out where that is 0.
struct PartTypeEntry {
  EntryHeader entry{EntryType::part_type, 8};
  std::uint32_t type = 0;
};

/// In the metadata. The entries `device` and `topology` follow it, and hold text, which goes on in
/// the next of the same type. Times are in nanoseconds since 1970.
struct RunEntry {
  EntryHeader entry{EntryType::run, 40};
  std::uint32_t replica = 0;
  std::uint64_t run = 0;
  std::uint64_t started_ns = 0;
  std::uint64_t opened_ns = 0;
  std::uint32_t file = 0;
  std::uint32_t reserved = 0;
};

/// In a closing record.
struct ClosingEntry {
  EntryHeader entry{EntryType::closing, 16};
  std::uint32_t continued = 0;
  std::uint64_t closed_ns = 0;
};

static_assert(sizeof(PartTypeEntry) == 8 && sizeof(RunEntry) == 40 && sizeof(ClosingEntry) == 16);
static_assert(sizeof(FileHeader) == 32 && std::has_unique_object_representations_v<FileHeader>);
static_assert(sizeof(RecordHeader) == 32 && std::has_unique_object_representations_v<RecordHeader>);
static_assert(sizeof(PartEntry) == 56 && std::has_unique_object_representations_v<PartEntry>);

/// What a file's or a record's `header_checksum` should be: that of the bytes before it.
template <class Header>
std::uint64_t header_checksum(const Header& header) noexcept {
  return checksum(bytes_of(header).first(offsetof(Header, header_checksum)));
}

}  // namespace tailrace::formats::tlr

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "device/windows.hpp"
#include "formats/bytes.hpp"

namespace tailrace::formats {

/// An unsigned number in a record: (the bytes at `offset` >> shift) & mask.
struct Field {
  std::size_t offset = 0;
  std::size_t size = 1;
  bool big_endian = false;
  unsigned shift = 0;
  std::uint64_t mask = ~std::uint64_t{0};

  std::size_t end() const noexcept { return offset + size; }
  /// The width of the largest value that the field can give.
  unsigned bits() const noexcept;
  std::uint64_t read(Bytes record) const noexcept;
};

/// What a record's header says.
struct Record {
  std::uint64_t size = 0;  ///< Header included. Never 0.
  std::uint32_t source = 0;
  std::uint64_t stamp = 0;  ///< The frame id as written, before widening and grouping.
  /// Where the record came from, if the format says more than `source` does: for RDH the card and
  /// end point, for VDIF the station. Two origins under one source id are two different streams.
  std::optional<std::uint16_t> origin{};
  std::uint16_t front_end = 0;  ///< An RDH page's feeId.
};

enum class Format : std::uint8_t { rdh, vdif, records };

/// How a stream of bytes divides into records, and to which source and frame each belongs.
struct Layout {
  Format format = Format::rdh;
  /// The frame id is (stamp - first_frame) / frame_length.
  std::uint64_t first_frame = 0;
  std::uint64_t frame_length = 1;

  // Format::rdh
  bool source_is_fee = false;

  // Format::records. A record's size is length * length_scale + length_add, or else record_size.
  std::uint64_t record_size = 0;
  std::optional<Field> length{};
  std::uint32_t length_scale = 1;
  std::uint32_t length_add = 0;
  std::optional<Field> source{};
  Field frame{};

  /// A record this near the edge of its frame is in the neighbouring one too.
  std::uint64_t overlap = 0;
  detail::StampOffsets offsets{};  ///< parse() adds them.

  /// For a widened stamp that is not before first_frame.
  detail::Window window_of(std::uint64_t stamp) const noexcept {
    return detail::Window::at(stamp - first_frame, frame_length, overlap);
  }

  /// The bytes that parse() needs. No record is shorter.
  std::size_t header_size() const noexcept;
  /// The width at which stamps wrap, or 64.
  unsigned stamp_bits() const noexcept;

  /// Reads the header at the front of `bytes`, or says in `fault` why it is none. Whether the rest
  /// of the record is there is for the caller to check. `inlet` is the source of one that names
  /// none.
  std::optional<Record> parse(Bytes bytes, std::string& fault, std::uint32_t inlet = 0) const;

  /// Says that two records of one source differ in origin, and what to do about it.
  std::string describe_clash(const Record& first, const Record& second) const;
  /// For a record whose widened stamp is below first_frame, or with `wrapped` below 0.
  std::string describe_early(const Record& record, bool wrapped = false) const;
};

/// Says that two RDH pages of one link are from different front ends, which is no fault.
std::string describe_mixing(const Record& first, const Record& second);
std::string describe_too_many_sources();

}  // namespace tailrace::formats

#include "formats/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tailrace/message.hpp>

namespace tailrace::formats {
namespace {

constexpr std::size_t rdh_header_size = 64;
constexpr std::size_t rdh_page_limit = 8192;
constexpr std::size_t vdif_legacy_header_size = 16;
constexpr std::size_t vdif_header_size = 32;

std::optional<Record> parse_rdh(const Layout& layout, Bytes page, std::string& fault) {
  const auto version = load<std::uint8_t>(page, 0);
  const auto header_size = load<std::uint8_t>(page, 1);
  const auto fee = load<std::uint16_t>(page, 2);
  const auto next = load<std::uint16_t>(page, 8);
  const auto used = load<std::uint16_t>(page, 10);
  if (version != 6 && version != 7) {
    fault = fmt::format("the RDH version is {}, not 6 or 7", version);
  } else if (header_size != rdh_header_size) {
    fault = fmt::format("the RDH header size is {}, not {}", header_size, rdh_header_size);
  } else if (next < rdh_header_size || next > rdh_page_limit) {
    fault = fmt::format("the offset to the next page is {}, not from {} to {}", next,
                        rdh_header_size, rdh_page_limit);
  } else if (used < rdh_header_size || used > next) {
    fault = fmt::format("the page's used size is {}, not from {} to its length of {}", used,
                        rdh_header_size, next);
  } else {
    Record record{.size = next, .source = fee, .stamp = load<std::uint32_t>(page, 20)};
    if (!layout.source_is_fee) {
      record.source = load<std::uint8_t>(page, 12);
      record.origin = load<std::uint16_t>(page, 14);
      record.front_end = fee;
    }
    return record;
  }
  return std::nullopt;
}

std::optional<Record> parse_vdif(Bytes frame, std::string& fault) {
  const auto word = [&](std::size_t number, unsigned low, unsigned bits) {
    return (load<std::uint32_t>(frame, 4 * number) >> low) & ((1U << bits) - 1);
  };
  const std::size_t header_size = word(0, 30, 1) != 0 ? vdif_legacy_header_size : vdif_header_size;
  Record record{.size = std::uint64_t{word(2, 0, 24)} * 8,
                .source = word(3, 16, 10),
                .stamp = std::uint64_t{word(0, 0, 30)} << 24U | word(1, 0, 24)};
  if (record.size < header_size) {
    fault = fmt::format("the VDIF frame length is {} bytes, less than its header of {}",
                        record.size, header_size);
    return std::nullopt;
  }
  // Recorders fill gaps with frames marked invalid, whose station means nothing.
  if (word(0, 31, 1) == 0) record.origin = static_cast<std::uint16_t>(word(3, 0, 16));
  return record;
}

std::optional<Record> parse_described(const Layout& layout, Bytes header, std::uint32_t inlet,
                                      std::string& fault) {
  std::uint64_t size = layout.record_size;
  if (layout.length) {
    const std::uint64_t length = layout.length->read(header);
    if (__builtin_mul_overflow(length, layout.length_scale, &size) ||
        __builtin_add_overflow(size, layout.length_add, &size)) {
      fault = fmt::format("the length field, {}, is impossibly large", length);
      return std::nullopt;
    }
  }
  const std::uint64_t source = layout.source ? layout.source->read(header) : inlet;
  if (size < header.size()) {
    fault =
        fmt::format("the record's length is {} bytes, but its fields take {}", size, header.size());
  } else if (source > std::numeric_limits<std::uint32_t>::max()) {
    fault = fmt::format("the source id {} does not fit in 32 bits; give `source` a `mask`", source);
  } else {
    return Record{.size = size,
                  .source = static_cast<std::uint32_t>(source),
                  .stamp = layout.frame.read(header)};
  }
  return std::nullopt;
}

std::string describe_link(const Record& page) {
  const unsigned card = page.origin.value_or(0);
  return fmt::format("cruID {}, end point {} (feeId {})", card & 0xfffU, card >> 12U,
                     page.front_end);
}

}  // namespace

unsigned Field::bits() const noexcept {
  const std::uint64_t whole = ~std::uint64_t{0} >> (64 - 8 * size);
  return static_cast<unsigned>(std::bit_width((whole >> shift) & mask));
}

std::uint64_t Field::read(Bytes record) const noexcept {
  std::uint64_t value = 0;
  switch (size) {
    case 1: value = load<std::uint8_t>(record, offset); break;
    case 2: value = load<std::uint16_t>(record, offset); break;
    case 4: value = load<std::uint32_t>(record, offset); break;
    default: value = load<std::uint64_t>(record, offset); break;
  }
  if (big_endian) value = __builtin_bswap64(value) >> (64 - 8 * size);
  return (value >> shift) & mask;
}

std::size_t Layout::header_size() const noexcept {
  if (format == Format::rdh) return rdh_header_size;
  if (format == Format::vdif) return vdif_legacy_header_size;
  return std::max({frame.end(), source ? source->end() : 0, length ? length->end() : 0});
}

unsigned Layout::stamp_bits() const noexcept {
  if (format == Format::rdh) return 32;
  return format == Format::vdif ? 64 : frame.bits();
}

std::optional<Record> Layout::parse(Bytes bytes, std::string& fault, std::uint32_t inlet) const {
  const std::size_t needed = header_size();
  if (bytes.size() < needed) {
    fault = fmt::format("the record is truncated: its header needs {} bytes, and {} remain", needed,
                        bytes.size());
    return std::nullopt;
  }
  if (format == Format::vdif) return parse_vdif(bytes, fault);
  std::optional<Record> record = format == Format::rdh
                                     ? parse_rdh(*this, bytes, fault)
                                     : parse_described(*this, bytes.first(needed), inlet, fault);
  if (record && !offsets.empty()) {
    record->stamp = detail::offset_stamp(record->stamp, stamp_bits(), offsets, record->source);
  }
  return record;
}

std::string Layout::describe_clash(const Record& first, const Record& second) const {
  if (format == Format::vdif) {
    return fmt::format(
        "stations {} and {} both use thread id {}; tell them apart with format = \"records\" and "
        "a `source` field that covers both ids",
        first.origin.value_or(0), second.origin.value_or(0), first.source);
  }
  return fmt::format(
      "two different links share linkID {}: {} and {}; set source = \"fee\" to tell them apart",
      first.source, describe_link(first), describe_link(second));
}

std::string Layout::describe_early(const Record& record, bool wrapped) const {
  return fmt::format("{} {} comes before {}", format == Format::rdh ? "orbit" : "frame id",
                     record.stamp,
                     wrapped ? "the wrap that the data began with"
                             : fmt::format("`first_frame`, which is {}", first_frame));
}

std::string describe_mixing(const Record& first, const Record& second) {
  return fmt::format(
      "linkID {} carries both feeId {} and feeId {}, which go as one source; set source = \"fee\" "
      "to tell them apart",
      second.source, first.front_end, second.front_end);
}

std::string describe_too_many_sources() {
  return fmt::format("there are more than {} sources; check `source`", Message::part_limit);
}

}  // namespace tailrace::formats

#include "stock/source_device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "device/runtime.hpp"
#include "os/file.hpp"
#include "os/text.hpp"

namespace tailrace::stock {
namespace {

/// A scan holds a record in memory as far as its last field.
constexpr std::size_t field_offset_limit = std::size_t{16} << 20U;

}  // namespace

std::string SourceDevice::input_path_option() {
  std::string path = path_option("path");
  if (const std::string why = os::why_unreadable(path); !why.empty()) {
    reject_option("path", fmt::format("cannot read {}: {}", text::printable(path), why));
  }
  return path;
}

formats::Layout SourceDevice::layout_option() {
  formats::Layout layout;
  const std::string format = choice_option("format", {"rdh", "vdif", "records"});
  if (format == "vdif") {
    layout.format = formats::Format::vdif;
    constexpr std::uint64_t frame_ids_in_an_hour = std::uint64_t{3600} << 24U;
    detail::source_terms_of(*this).max_jump = frame_ids_in_an_hour;
    return layout;
  }
  detail::WindowTerms windows = detail::window_terms_of(*this);
  layout.first_frame = windows.first_frame;
  layout.frame_length = windows.frame_length;
  layout.overlap = windows.overlap;
  layout.offsets = std::move(windows.offsets);
  if (format == "records") {
    read_described_records(layout);
    return layout;
  }
  layout.source_is_fee = choice_option("source", {"link", "fee"}, "link") == "fee";
  if (layout.first_frame >> layout.stamp_bits() != 0) {
    reject_option("first_frame", "it must be an orbit, from 0 to 4294967295");
  }
  return layout;
}

void SourceDevice::read_described_records(formats::Layout& layout) {
  layout.format = formats::Format::records;
  const bool has_size = has_option("record_size");
  const bool has_length = has_field("length");
  const bool has_source = has_field("source");
  if (!has_field("frame")) {
    reject_option("frame.offset",
                  R"(records need a field, as in frame = { offset = 8, type = "u64be" })");
  }
  layout.frame = field_option("frame");
  if (has_source) layout.source = field_option("source");
  if (has_size == has_length) {
    reject_option("record_size", has_size ? "give either it or a `length` field, not both"
                                          : "records need either it or a `length` field");
  }
  if (has_length) {
    layout.length = field_option("length");
    layout.length_scale = option("length.scale", layout.length_scale);
    layout.length_add = option("length.add", layout.length_add);
    if (layout.length_scale == 0) reject_option("length.scale", "it must be at least 1");
    return;
  }
  layout.record_size = option<Size>("record_size").bytes;
  if (layout.record_size < layout.header_size()) {
    reject_option("record_size", fmt::format("the fields take {} bytes, and a record has only {}",
                                             layout.header_size(), layout.record_size));
  }
  if (layout.record_size > detail::memory_of(*this)) {
    reject_option("record_size", fmt::format("it is more than this device's `memory` of {}",
                                             text::bytes(detail::memory_of(*this))));
  }
}

bool SourceDevice::has_field(const std::string& key) {
  bool found = false;
  // Asks for every key, so that each can be suggested for a misspelling.
  for (const char* detail : {".offset", ".type", ".shift", ".mask"}) {
    found |= has_option(key + detail);
  }
  if (!found && has_option(key)) {
    reject_option(key, R"(expected a field, as in { offset = 0, type = "u16le" })");
  }
  return found;
}

formats::Field SourceDevice::field_option(const std::string& key) {
  formats::Field field;
  field.offset = option<std::size_t>(key + ".offset");
  if (field.offset > field_offset_limit) {
    reject_option(key + ".offset", "a field must lie in a record's first 16 MiB");
  }
  const std::string type =
      choice_option(key + ".type", {"u8", "u16le", "u16be", "u32le", "u32be", "u64le", "u64be"});
  const std::size_t bits = std::stoul(type.substr(1));
  field.size = bits / 8;
  field.big_endian = type.ends_with("be");
  field.shift = option(key + ".shift", field.shift);
  if (field.shift >= bits) {
    reject_option(key + ".shift", fmt::format("a {} has only {} bits", type, bits));
  }
  field.mask = option(key + ".mask", field.mask);
  if (field.bits() == 0) {
    reject_option(key + ".mask", "it leaves no bits; the mask applies after the shift");
  }
  return field;
}

void SourceDevice::share_out(std::span<const std::uint32_t> sources) {
  for (std::size_t i = replica(); i < sources.size(); i += replicas()) own_.push_back(sources[i]);
  announce(own_);
}

bool SourceDevice::owns(std::uint32_t source) const {
  return std::binary_search(own_.begin(), own_.end(), source);
}

}  // namespace tailrace::stock

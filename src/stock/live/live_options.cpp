// The keys that every live source takes.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "device/runtime.hpp"
#include "os/text.hpp"
#include "stock/live/live_source.hpp"

namespace tailrace::stock::live {

LiveSource::LiveSource(Medium medium) {
  numbering_.lossless = medium == Medium::stream;
  read_numbering();
  read_window();
  if (medium == Medium::datagrams) timestamps_ = option("timestamps", false);
  if (!has_option("sources")) return;
  sources_ = option<std::vector<std::uint32_t>>("sources");
  std::ranges::sort(sources_);
  if (sources_.empty() || sources_.size() > Message::part_limit ||
      std::ranges::adjacent_find(sources_) != sources_.end()) {
    reject_option("sources", fmt::format("expected from 1 to {} different ids, as in [0, 1, 2]",
                                         Message::part_limit));
  }
}

void LiveSource::read_numbering() {
  if (layout_.format == formats::Format::vdif) {
    numbering_.count = 1;
    numbering_.by_seconds = true;
    return;
  }
  if (layout_.format == formats::Format::rdh) {
    if (!numbering_.lossless) numbering_.sequence = {.offset = 36, .size = 2};
    numbering_.last = {.offset = 38};
    return;
  }
  const auto field = [&](const std::string& key) -> std::optional<formats::Field> {
    if (!has_field(key)) return std::nullopt;
    const formats::Field found = field_option(key);
    if (!layout_.length && found.end() > layout_.record_size) {
      reject_option(key + ".offset",
                    fmt::format("a record has only {} bytes", layout_.record_size));
    }
    return found;
  };
  numbering_.sequence = field("sequence");
  if (numbering_.sequence) {
    numbering_.first_in_sequence = option("sequence.first", numbering_.first_in_sequence);
  }
  numbering_.last = field("last");
  if (!has_option("records_per_id")) return;
  numbering_.count = option<std::uint32_t>("records_per_id");
  if (numbering_.count == 0 || numbering_.count > Message::part_limit) {
    reject_option("records_per_id", fmt::format("it must be from 1 to {}", Message::part_limit));
  }
}

void LiveSource::read_window() {
  const std::size_t memory = detail::memory_of(*this);
  limits_.time = time_option("reorder.time", limits_.time);
  limits_.bytes = option("reorder.memory", Size{memory / 4}).bytes;
  if (limits_.bytes > memory / 2) {
    reject_option(
        "reorder.memory",
        fmt::format("it is more than half of this device's `memory` of {}", text::bytes(memory)));
  }
  if (!numbering_.lossless) {
    limits_.horizon = option("reorder.horizon", limits_.horizon);
    if (limits_.horizon == 0) reject_option("reorder.horizon", "it must be at least 1");
    // Under a builder's timeout, which the share's earlier parts have started.
    limits_.share_timeout = std::chrono::milliseconds(500);
  }
  limits_.share_timeout = time_option("share_timeout", limits_.share_timeout);
}

Time LiveSource::time_option(const char* key, Time fallback) {
  if (!has_option(key)) return fallback;
  return std::min<Time>(option<Time>(key), std::chrono::hours(24 * 365));
}

std::vector<std::uint32_t> LiveSource::listed_sources(std::size_t inlets) const {
  if (!sources_.empty() || layout_.format != formats::Format::records || layout_.source) {
    return sources_;
  }
  std::vector<std::uint32_t> all(inlets);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace tailrace::stock::live

#pragma once

#include <cstdint>
#include <map>
#include <tailrace/header.hpp>
#include <utility>

#include "stock/interval_set.hpp"

namespace tailrace::stock {

/// What a recording holds so far. It follows from the records alone, so a restarted sink that
/// enters them again has the same ledger.
class Ledger {
 public:
  /// Unless it `tracks_parts`, the ledger only counts frames, and knows no repeats.
  explicit Ledger(bool tracks_parts) : tracks_parts_(tracks_parts) {}

  /// Whether the part would add nothing to the recording.
  bool is_repeat(const Header& header) const;

  /// Enters one recorded message: a range of things that have a `header`.
  void enter(const auto& parts) {
    for (const auto& part : parts) {
      if (!is_mark(part.header)) enter_data(part.header);
    }
    // Last, since a share that lacks a middle part comes with both its end and a mark.
    for (const auto& part : parts) {
      if (is_mark(part.header)) enter_mark(part.header);
    }
  }

  /// Built frames, each counted once.
  std::uint64_t complete() const noexcept { return built_.size() - incomplete_.size(); }
  std::uint64_t incomplete() const noexcept { return incomplete_.size(); }

 private:
  static bool is_mark(const Header& header) { return (header.flags & flag::missing) != 0; }
  void enter_data(const Header& header);
  void enter_mark(const Header& header);

  // Every set holds frame ids.
  bool tracks_parts_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, IntervalSet> parts_;  // By source and index.
  std::map<std::uint32_t, IntervalSet> missing_;                          // By source.
  IntervalSet built_;
  IntervalSet incomplete_;
};

}  // namespace tailrace::stock

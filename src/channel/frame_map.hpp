#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "link/terms.hpp"

namespace tailrace::detail {

/// Multiplying by the golden ratio spreads consecutive or strided ids evenly.
constexpr std::uint32_t slot_of(std::uint64_t frame) noexcept {
  return static_cast<std::uint32_t>((frame * 0x9e3779b97f4a7c15U) >> 52U);
}

/// Which receiver gets a frame while slots are dealt out in equal runs, as they are at first.
constexpr std::uint32_t receiver_of(std::uint64_t frame, std::uint32_t receivers) noexcept {
  return static_cast<std::uint32_t>(std::uint64_t{slot_of(frame)} * receivers / frame_slots);
}

/// Which receiver of a by-frame channel gets each frame, as every sender works it out for itself.
///
/// Senders agree on tables because each is in force only from a frame that none of them had
/// reached. They need not agree on who is lost: a frame's receiver changes only when that very
/// receiver is, so a sender that has yet to hear can give the frame to no other living one.
/// Not thread-safe.
class FrameMap {
 public:
  explicit FrameMap(std::uint32_t receivers) : receivers_(receivers) {}

  /// With all of them lost, it is one of those.
  std::uint32_t receiver(std::uint64_t frame) const noexcept {
    return tables_.empty() ? receiver_of(frame, receivers_) : look_up(frame);
  }

  /// Frames from this one on have no receiver until the next call of share().
  void hold(std::uint64_t from) noexcept { held_from_ = from; }
  bool holds(std::uint64_t frame) const noexcept { return held_from_ && frame >= *held_from_; }
  bool holding() const noexcept { return held_from_.has_value(); }
  /// Adds tables, and then keeps the newest `keep`, of which the equal one is at first the oldest.
  void share(const std::vector<FrameTable>& tables, std::size_t keep);
  /// Puts the newest table in force from frame 0.
  void keep_newest();
  void lose(std::uint32_t receiver);
  std::uint64_t newest_from() const noexcept { return tables_.empty() ? 0 : tables_.back().from; }

 private:
  struct Table {
    std::uint64_t from = 0;
    std::vector<std::uint16_t> ends;  ///< Of each receiver's run of slots.

    std::uint32_t owner(std::uint32_t slot) const noexcept;
  };

  std::uint32_t look_up(std::uint64_t frame) const noexcept;
  bool is_lost(std::uint32_t receiver) const noexcept {
    return receiver < lost_.size() && lost_[receiver];
  }
  void spell_out();

  std::uint32_t receivers_;
  std::deque<Table> tables_;  ///< Empty until anything has changed.
  std::vector<bool> lost_;
  std::optional<std::uint64_t> held_from_;
};

}  // namespace tailrace::detail

#pragma once

// Not thread-safe: a router is part of its SendEnd, under that end's lock.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "channel/lane.hpp"
#include "link/terms.hpp"

namespace tailrace::detail {

/// The most receivers of a by-frame channel.
inline constexpr std::uint32_t frame_slots = 4096;

/// Which receiver of a by-frame channel gets a frame. A hash picks a slot, and slots are dealt out
/// in equal runs. Multiplying by the golden ratio spreads consecutive or strided ids evenly.
constexpr std::uint32_t receiver_of(std::uint64_t frame, std::uint32_t receivers) noexcept {
  const std::uint64_t slot = (frame * 0x9e3779b97f4a7c15U) >> 52U;
  return static_cast<std::uint32_t>(slot * receivers / frame_slots);
}

/// A channel's pattern: which lanes there are, and which of them a message goes down.
class Router {
 public:
  /// `expected` names the receivers, and `filters` has theirs, where a supervisor knows them.
  Router(Pattern pattern, std::uint32_t receivers, bool at_least_once,
         const std::vector<std::string>& expected, const std::map<std::string, Filter>& filters,
         SenderStats& stats);

  /// Gives an accepted link its lane. Returns false if it has no place here.
  bool place(Outlet& outlet);
  void remove(Outlet& outlet);
  /// Nothing may be routed after this.
  void clear() noexcept {
    turned_away_.clear();
    lanes_.clear();
  }

  /// On `ready` the message has gone, to all who are to have it; otherwise to none.
  Offer route(Message& message, const Demand& demand) {
    if (pattern_ == Pattern::publish) return publish(message, demand);
    Lane& lane = lane_of(message[0].header.frame);
    if (!lane.sieve().passes_all()) return push_filtered(lane, message, demand);
    const Offer outcome = lane.offer(message, demand);
    if (outcome == Offer::ready) lane.put(message, demand);
    return outcome;
  }
  bool wants(const Header& header) const noexcept;

  /// Remembers what the message takes of each lane, in place of the last such. Its bytes are
  /// scaled by `ratio`, for one that has yet to be compressed.
  void note_turned_away(const Message& message, const Demand& demand, double ratio = 1);
  /// Whether that message would go now. If not, `arm` asks for a ring from those in the way.
  bool has_room_again(bool arm, bool patient);
  /// Likewise for some small message.
  bool has_room_for_small(bool arm);
  /// Whether a lane has begun a backlog since the last call, which somebody must now tend.
  bool take_new_backlog() noexcept { return std::exchange(new_backlog_, false); }

  /// Ends the stream wherever it safely can. Returns whether all has been delivered.
  bool end(bool arm);

  /// The link that every message simply goes down, if there is such a one.
  OutLink* only_link() const noexcept {
    return pattern_ != Pattern::publish && lanes_.size() == 1 ? lanes_[0]->only_link() : nullptr;
  }
  Pattern pattern() const noexcept { return pattern_; }
  const std::vector<std::unique_ptr<Lane>>& lanes() const noexcept { return lanes_; }

 private:
  /// One lane's part in a message.
  struct Portion {
    Lane* lane;
    Demand demand;
    Offer offer = Offer::full;
  };
  /// The link that takes a publication to a far host.
  struct Carrier {
    OutLink* link = nullptr;
    std::uint64_t host = 0;
    const Filter* filter = nullptr;  ///< Null if it takes every part.
  };

  Lane& lane_of(std::uint64_t frame) const noexcept {
    return *lanes_[receiver_of(frame, static_cast<std::uint32_t>(lanes_.size()))];
  }
  Offer publish(Message& message, const Demand& demand);
  void share_crossings(const Demand& whole);
  bool lets_pass(Lane& lane, const Demand& demand, bool arm, bool patient) const;
  Offer push_filtered(Lane& lane, Message& message, const Demand& demand);

  const Pattern pattern_;
  const bool at_least_once_;
  SenderStats& stats_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Carrier> carriers_;
  std::vector<Portion> portions_, turned_away_;
  bool new_backlog_ = false;
};

}  // namespace tailrace::detail

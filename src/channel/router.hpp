#pragma once

// Not thread-safe: a router is part of its SendEnd, under that end's lock.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "channel/frame_map.hpp"
#include "channel/lane.hpp"
#include "link/rendezvous.hpp"

namespace tailrace::detail {

/// A channel's pattern: which lanes there are, and which of them a message goes down.
class Router {
 public:
  /// `expected` are the receivers, where a supervisor knows them. `call` is for their Callees.
  Router(const EndInfo& info, const std::vector<ReceiverTerms>& expected, Callees::Call call,
         SenderStats& stats);

  /// Gives an accepted link its lane. Returns false if it has no place here.
  bool place(Outlet& outlet);
  void remove(Outlet& outlet);
  /// Nothing may be routed after this.
  void clear() noexcept {
    turned_away_.clear();
    lost_lanes_.clear();
    retirees_.clear();
    lanes_.clear();
  }

  /// On `ready` the message has gone, to all who are to have it; otherwise to none.
  Offer route(Message& message, const Demand& demand) {
    if (pattern_ == Pattern::publish) return publish(message, demand);
    const std::uint64_t frame = message[0].header.frame;
    lowest_lately_ = std::min(lowest_lately_, frame);
    if (frames_.holds(frame)) return Offer::full;
    Lane& lane = lane_of(frame);
    if (!lane.sieve().passes_all()) return push_filtered(lane, message, demand);
    const Offer outcome = lane.offer(message, demand);
    if (outcome == Offer::ready) lane.put(message, demand);
    return outcome;
  }
  /// After `full`: leaves the message in the backlogs instead. Returns false if that cannot be.
  bool defer(Message& message);
  ToldNotices& told() noexcept { return told_; }
  bool wants(const Header& header) const noexcept;

  /// Remembers what the message takes of each lane, in place of the last such. Its bytes are
  /// scaled by `ratio`, for one that has yet to be compressed.
  void note_turned_away(const Message& message, const Demand& demand, double ratio = 1);
  /// Whether that message would go now. If not, `arm` asks for a ring from those in the way.
  bool has_room_again(bool arm, bool patient);
  /// Likewise for some small message.
  bool has_room_for_small(bool arm);
  /// Appends the counters of the lanes that have no room for the message last turned away.
  void find_full(std::vector<ChannelCounters*>& full);
  /// Whether a lane has begun a backlog since the last call, which somebody must now tend.
  bool take_new_backlog() noexcept { return std::exchange(new_backlog_, false); }

  /// Ends the stream wherever it safely can. Returns whether all has been delivered.
  bool end(bool arm);
  /// Whether end() may do more at a later time, though nothing else has changed.
  bool is_patient() const noexcept { return takeover_patience_.count() != 0; }
  /// The patience of end() starts afresh.
  void note_progress() {
    if (is_patient()) last_progress_ = Clock::now();
  }

  // In router_changes.cpp.

  void expect(const ReceiverTerms& receiver);
  /// Null if no lane expects it.
  Callees* callees_with(const std::string& name) const;
  void receiver_gone(const std::string& name, Fate fate);
  /// Gives what was left for lost receivers to those that now have their frames.
  void rehome();
  /// The receiver gets nothing new, and its stream ends when it has had the rest.
  void retire(const std::string& name);
  /// The newest table is in force for all frames from now on.
  void keep_newest_table();
  /// Does what has become due, and returns when more will be. The sender is at frame `reached`.
  Clock::time_point look(Clock::time_point now, std::uint64_t reached);
  FrameMap& frames() noexcept { return frames_; }

  /// The link that every message simply goes down, if there is such a one.
  OutLink* only_link() const noexcept {
    return pattern_ != Pattern::publish && lanes_.size() == 1 && !frames_.holding()
               ? lanes_[0]->only_link()
               : nullptr;
  }
  /// Publications, once for each subscriber that there was.
  std::uint64_t copies() const noexcept { return copies_; }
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

  /// A receiver that has no slots in the tables from a frame on.
  struct Retiree {
    std::string name;
    std::uint32_t lane = 0;
    std::uint64_t from = 0;
    Clock::time_point busy_at{};
  };

  std::optional<std::uint32_t> lane_expecting(const std::string& name) const;
  void add_lane() {
    lanes_.push_back(std::make_unique<Lane>(stats_, at_least_once_, call_, told_));
  }
  Lane& lane_of(std::uint64_t frame) const noexcept { return *lanes_[frames_.receiver(frame)]; }
  bool may_have_to_hand_over();
  Offer publish(Message& message, const Demand& demand, bool deferring = false);
  void share_crossings(const Demand& whole);
  bool lets_pass(Lane& lane, const Demand& demand, bool arm, bool patient) const;
  Offer push_filtered(Lane& lane, Message& message, const Demand& demand);

  const Pattern pattern_;
  const bool at_least_once_;
  const Clock::duration takeover_patience_;
  const Callees::Call call_;
  const decltype(EndInfo::counters_of) counters_of_;
  SenderStats& stats_;
  FrameMap frames_;
  std::uint64_t lowest_lately_ = 0;  ///< Of the frames offered since the last look().
  std::uint64_t copies_ = 0;
  Clock::time_point last_progress_{};
  std::vector<std::uint32_t> lost_lanes_;
  std::vector<Retiree> retirees_;
  ToldNotices told_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Carrier> carriers_;
  std::vector<Portion> portions_, turned_away_;
  bool new_backlog_ = false;
};

}  // namespace tailrace::detail

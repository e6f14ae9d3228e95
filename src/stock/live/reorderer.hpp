#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>

#include "stock/live/share_cutter.hpp"

namespace tailrace::stock::live {

struct WindowLimits {
  /// How long a record waits for those before it, and what all that wait may take.
  Time time = std::chrono::milliseconds(50);
  std::size_t bytes = 0;
  /// In frames. A record that is further than this from its source's others is a stray, or begins
  /// a jump.
  std::uint64_t horizon = 4096;
  /// The silence that ends an open-ended share.
  Time share_timeout = no_time;
};

/// Puts each source's records in order, and has them cut into shares. Sources never wait for each
/// other. It reads no clock, and knows nothing of sockets. Not thread-safe.
///
/// A record that is known to be the next goes on at once. Any other is held until those before it
/// have gone, or its time is up. What is then skipped is remembered as a *gap*, which is how a late
/// record is told from a repeat.
class Reorderer {
 public:
  struct Key {
    std::uint64_t stamp = 0;
    std::uint64_t place = 0;  ///< Or a serial number, where records do not say.
    auto operator<=>(const Key&) const = default;
  };

  /// One source's state. It is the reorderer's own business.
  struct Track {
    ShareCutter::Share share{};
    bool begun = false;
    Key next{};          ///< Just after the last record that went on in order.
    bool ended = false;  ///< That record ended its unit.
    std::map<Key, Arrival> held{};
    std::map<Key, Key> gaps{};  ///< From the first key that is missing, to the one that came.
    /// The stamps of the last two arrivals that were not behind, the later first.
    std::uint64_t latest = 0, before_latest = 0;
    Time heard{};
    /// Records from far behind, how many of the latest arrivals were such, and whether one has
    /// outlived its timer with nothing to judge it by.
    std::map<Key, Arrival> aside{};
    std::uint64_t aside_in_a_row = 0;
    bool undecided = false;
    /// The latest arrivals that were all late or repeated.
    std::uint64_t behind_in_a_row = 0;
    Time behind_since{};
    /// With Numbering::by_seconds, how many stamps each of the last two seconds was seen to have.
    std::uint64_t last_second = 0, second_before = 0;
  };

  Reorderer(const formats::Layout& layout, const Numbering& numbering, const WindowLimits& limits,
            Outlet& outlet);

  /// It stays in place.
  Track& add_source(std::uint32_t source);
  void add(Track& track, Arrival&& record, Time now);

  /// When expire() may next have something to do.
  Time next_due();
  void expire(Time now);
  /// Gives up every buffer, and ends no share.
  void spill();
  /// Nothing more will come.
  void flush();

 private:
  struct Timer {
    Time due;
    Track* track;
    Key key;
  };
  using Held = std::map<Key, Arrival>;

  bool is_next(const Track& track, const Arrival& record) const noexcept;
  bool is_behind(const Track& track, const Arrival& record) const noexcept;
  bool is_far(std::uint64_t one, std::uint64_t other) const noexcept;
  void hold(Track& track, Held& where, Arrival&& record, Time now);
  Arrival take(Held& from, Held::iterator which);
  void pass(Track& track, Arrival&& record);
  void release(Track& track, const Key* through);
  void expire_oldest();
  void close_silent_shares(Time now);

  // In reorderer_mishaps.cpp.
  void add_behind(Track& track, Arrival&& record, Time now);
  void pass_late(Track& track, Arrival&& record);
  std::size_t most_gaps() const noexcept;
  void note_gap(Track& track, const Arrival& record);
  std::uint64_t units_between(const Track& track, std::uint64_t stamp) const noexcept;
  bool is_stray(const Track& track, std::uint64_t stamp) const noexcept;
  void judge_aside(const Timer& timer);
  void discard_stray(Track& track, Held& from, Held::iterator which);
  void discard_aside(Track& track);
  void follow_back(Track& track, std::uint64_t stamp, Time now);

  const formats::Layout& layout_;
  const Numbering& numbering_;
  const WindowLimits limits_;
  Outlet& outlet_;
  ShareCutter cutter_;
  std::deque<Track> tracks_;
  std::deque<Timer> timers_;  ///< In order. Some are for records that have gone.
  std::size_t held_bytes_ = 0;
  std::uint64_t serial_ = 0;
  Time next_silence_ = no_time;
};

}  // namespace tailrace::stock::live

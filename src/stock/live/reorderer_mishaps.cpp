// Records that are missing, late, repeated or astray, and sources that jump.

#include <algorithm>
#include <iterator>
#include <utility>

#include "stock/live/reorderer.hpp"

namespace tailrace::stock::live {

bool Reorderer::is_far(std::uint64_t one, std::uint64_t other) const noexcept {
  return !numbering_.lossless &&
         numbering_.distance(one, other) / layout_.frame_length > limits_.horizon;
}

void Reorderer::add_behind(Track& track, Arrival&& record, Time now) {
  if (is_far(record.stamp, track.next.stamp)) {
    ++track.aside_in_a_row;
    return hold(track, track.aside, std::move(record), now);
  }
  // A short jump back looks like repeats, until they have gone on for too long.
  constexpr std::uint64_t enough = 8;
  if (track.behind_in_a_row++ == 0) track.behind_since = now;
  if (track.behind_in_a_row < enough || now - track.behind_since < std::chrono::seconds(1) ||
      record.stamp == track.next.stamp) {
    return pass_late(track, std::move(record));
  }
  discard_aside(track);
  follow_back(track, record.stamp, now);
  hold(track, track.held, std::move(record), now);
}

void Reorderer::pass_late(Track& track, Arrival&& record) {
  bool repeat = false;
  if (numbering_.ordered()) {
    const Key key{record.stamp, record.place};
    const auto after = track.gaps.upper_bound(key);
    repeat = after == track.gaps.begin() || std::prev(after)->second <= key;
    if (!repeat) {
      const auto gap = std::prev(after);
      const Key rest = record.ends ? Key{key.stamp + 1, 0} : Key{key.stamp, key.place + 1};
      const Key end = std::exchange(gap->second, key);
      if (gap->first == key) track.gaps.erase(gap);
      if (rest < end) track.gaps.emplace(rest, end);
    }
    while (track.gaps.size() > most_gaps()) track.gaps.erase(track.gaps.begin());
  }
  outlet_.note(repeat ? Mishap::repeated : Mishap::late, track.share.source, record.stamp, 1);
  if (!repeat || numbering_.lossless) cutter_.add_late(track.share, std::move(record), repeat);
}

std::size_t Reorderer::most_gaps() const noexcept {
  constexpr std::size_t in_all = std::size_t{1} << 18U;
  return std::max<std::size_t>(in_all / std::max<std::size_t>(tracks_.size(), 16), 8);
}

/// The record goes on although it is not known to be the next.
void Reorderer::note_gap(Track& track, const Arrival& record) {
  if (numbering_.ordered()) {
    const Key from = track.ended ? Key{track.next.stamp + 1, 0} : track.next;
    track.gaps.emplace_hint(track.gaps.end(), from, Key{record.stamp, record.place});
    if (track.gaps.size() > most_gaps()) track.gaps.erase(track.gaps.begin());
  }
  if (!track.begun || numbering_.lossless) return;
  std::uint64_t missing = record.place;
  if (record.stamp == track.next.stamp) {
    missing -= track.next.place;
  } else if (numbering_.ends_known()) {
    if (!track.ended) missing += numbering_.count != 0 ? numbering_.count - track.next.place : 1;
    if (!numbering_.sparse && !is_far(record.stamp, track.next.stamp)) {
      missing += units_between(track, record.stamp) * std::max(numbering_.count, 1U);
    }
  }
  if (missing != 0) outlet_.note(Mishap::missing, track.share.source, record.stamp, missing);
}

/// How many stamps lie between the source's place and a later one.
std::uint64_t Reorderer::units_between(const Track& track, std::uint64_t stamp) const noexcept {
  const std::uint64_t from = track.next.stamp;
  const std::uint64_t seconds = Numbering::second_of(stamp) - Numbering::second_of(from);
  if (!numbering_.by_seconds || seconds == 0) return stamp - from - 1;
  const std::uint64_t passed = Numbering::within_second(from) + 1;
  return seconds * std::max({track.last_second, track.second_before, passed}) - passed +
         Numbering::within_second(stamp);
}

/// Whether a held record is far ahead of a source that has since gone on where it was.
bool Reorderer::is_stray(const Track& track, std::uint64_t stamp) const noexcept {
  if (stamp < track.latest || !is_far(stamp, track.latest)) return false;
  return (track.begun && !is_far(track.latest, track.next.stamp)) ||
         !is_far(track.latest, track.before_latest);
}

void Reorderer::judge_aside(const Timer& timer) {
  Track& track = *timer.track;
  if (track.aside_in_a_row == 0) {
    discard_stray(track, track.aside, track.aside.find(timer.key));
  } else if (track.aside_in_a_row == 1) {
    track.undecided = true;
  } else {
    follow_back(track, timer.key.stamp, timer.due);
  }
}

void Reorderer::discard_stray(Track& track, Held& from, Held::iterator which) {
  outlet_.note(Mishap::stray, track.share.source, take(from, which).stamp, 1);
}

void Reorderer::discard_aside(Track& track) {
  while (!track.aside.empty()) discard_stray(track, track.aside, track.aside.begin());
  track.undecided = false;
}

/// Ends the source's old stream, and begins a new one with what was set aside.
void Reorderer::follow_back(Track& track, std::uint64_t stamp, Time now) {
  if (!track.held.empty()) {
    const Key all = track.held.rbegin()->first;
    release(track, &all);
  }
  cutter_.close(track.share);
  outlet_.note(Mishap::jump, track.share.source, stamp, 1);
  const std::uint64_t latest = track.aside.empty() ? stamp : track.aside.rbegin()->first.stamp;
  track = {.share = {.source = track.share.source, .late_parts = track.share.late_parts},
           .held = std::move(track.aside),
           .latest = latest,
           .before_latest = latest,
           .heard = track.heard};
  for (const auto& [key, record] : track.held) timers_.push_front({now, &track, key});
}

}  // namespace tailrace::stock::live

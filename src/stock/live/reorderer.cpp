#include "stock/live/reorderer.hpp"

#include <algorithm>
#include <utility>

namespace tailrace::stock::live {
namespace {

std::size_t cost_of(const Arrival& record) {
  constexpr std::size_t bookkeeping = 256;
  return record.payload.size() + bookkeeping;
}

}  // namespace

Reorderer::Reorderer(const formats::Layout& layout, const Numbering& numbering,
                     const WindowLimits& limits, Outlet& outlet)
    : layout_(layout),
      numbering_(numbering),
      limits_(limits),
      outlet_(outlet),
      cutter_(layout, numbering, outlet) {}

Reorderer::Track& Reorderer::add_source(std::uint32_t source) {
  return tracks_.emplace_back(Track{.share = {.source = source}});
}

void Reorderer::add(Track& track, Arrival&& record, Time now) {
  track.heard = now;
  if (next_silence_ == no_time && cutter_.is_open_ended() && limits_.share_timeout != no_time) {
    next_silence_ = now + limits_.share_timeout;
  }
  if (is_behind(track, record)) return add_behind(track, std::move(record), now);

  track.before_latest = std::exchange(track.latest, record.stamp);
  track.behind_in_a_row = track.aside_in_a_row = 0;
  if (track.undecided) discard_aside(track);
  const bool first =
      track.held.empty() || Key{record.stamp, record.place} < track.held.begin()->first;
  if (!first || !is_next(track, record)) return hold(track, track.held, std::move(record), now);
  pass(track, std::move(record));
  if (!track.held.empty()) release(track, nullptr);
}

bool Reorderer::is_next(const Track& track, const Arrival& record) const noexcept {
  if (!track.begun) return false;
  if (record.stamp == track.next.stamp) {
    return !track.ended && (!numbering_.ordered() || record.place == track.next.place);
  }
  if (!track.ended || record.place != 0) return false;
  if (record.stamp == track.next.stamp + 1) return true;
  // How many frames make a second is written nowhere, so the first new second has to wait.
  return numbering_.by_seconds && track.last_second != 0 && record.stamp > track.next.stamp &&
         units_between(track, record.stamp) == 0;
}

bool Reorderer::is_behind(const Track& track, const Arrival& record) const noexcept {
  if (!track.begun) return false;
  if (record.stamp != track.next.stamp) return record.stamp < track.next.stamp;
  return track.ended || (numbering_.ordered() && record.place < track.next.place);
}

void Reorderer::hold(Track& track, Held& where, Arrival&& record, Time now) {
  const Key key{record.stamp, numbering_.ordered() ? record.place : ++serial_};
  if (where.contains(key)) {
    outlet_.note(Mishap::repeated, track.share.source, key.stamp, 1);
    if (numbering_.lossless) cutter_.add_late(track.share, std::move(record), true);
    return;
  }
  held_bytes_ += cost_of(record);
  where.emplace_hint(where.end(), key, std::move(record));
  timers_.push_back({now + limits_.time, &track, key});
  while (!timers_.empty() && held_bytes_ + timers_.size() * sizeof(Timer) > limits_.bytes) {
    expire_oldest();
  }
}

Arrival Reorderer::take(Held& from, Held::iterator which) {
  Arrival record = std::move(which->second);
  from.erase(which);
  held_bytes_ -= cost_of(record);
  return record;
}

void Reorderer::pass(Track& track, Arrival&& record) {
  const bool same_unit = track.begun && record.stamp == track.next.stamp;
  if (!numbering_.ordered()) {
    record.place = same_unit ? static_cast<std::uint32_t>(track.next.place) : 0;
    record.ends |= record.place + 1 == numbering_.count;
  }
  if (numbering_.by_seconds && track.begun &&
      Numbering::second_of(record.stamp) == Numbering::second_of(track.next.stamp) + 1) {
    track.second_before =
        std::exchange(track.last_second, Numbering::within_second(track.next.stamp) + 1);
  }
  track.begun = true;
  track.next = {record.stamp, std::uint64_t{record.place} + 1};
  track.ended = record.ends;
  cutter_.add(track.share, std::move(record));
}

/// Passes on all that is held up to a key, and then whatever need not wait.
void Reorderer::release(Track& track, const Key* through) {
  while (!track.held.empty()) {
    const auto& [key, first] = *track.held.begin();
    if (is_behind(track, first)) {
      pass_late(track, take(track.held, track.held.begin()));
      continue;
    }
    if (!is_next(track, first)) {
      if (through == nullptr || key > *through) return;
      note_gap(track, first);
    }
    pass(track, take(track.held, track.held.begin()));
  }
}

void Reorderer::expire_oldest() {
  const Timer timer = timers_.front();
  timers_.pop_front();
  Track& track = *timer.track;
  if (const auto held = track.held.find(timer.key); held != track.held.end()) {
    if (is_stray(track, timer.key.stamp)) return discard_stray(track, track.held, held);
    release(track, &timer.key);
  } else if (track.aside.contains(timer.key)) {
    judge_aside(timer);
  }
}

Time Reorderer::next_due() {
  for (; !timers_.empty(); timers_.pop_front()) {
    const Timer& timer = timers_.front();
    if (timer.track->held.contains(timer.key) || timer.track->aside.contains(timer.key)) {
      return std::min(timer.due, next_silence_);
    }
  }
  return next_silence_;
}

void Reorderer::expire(Time now) {
  while (!timers_.empty() && timers_.front().due <= now) expire_oldest();
  if (next_silence_ <= now) close_silent_shares(now);
}

void Reorderer::close_silent_shares(Time now) {
  next_silence_ = no_time;
  for (Track& track : tracks_) {
    const Time due = track.heard + limits_.share_timeout;
    if (due <= now && track.held.empty()) cutter_.close(track.share);
    if (!track.share.open && track.held.empty() && track.aside_in_a_row < 2) continue;
    // Each look is at every source, so they must not come too often.
    const Time soonest = std::max<Time>(limits_.share_timeout / 8, std::chrono::microseconds(100));
    next_silence_ = std::min(next_silence_, std::max(due, now + soonest));
  }
}

void Reorderer::spill() {
  while (!timers_.empty()) expire_oldest();
  for (Track& track : tracks_) {
    discard_aside(track);
    cutter_.give_up_kept(track.share);
  }
}

void Reorderer::flush() {
  while (!timers_.empty()) expire_oldest();
  for (Track& track : tracks_) {
    discard_aside(track);
    cutter_.close(track.share);
  }
  next_silence_ = no_time;
}

}  // namespace tailrace::stock::live

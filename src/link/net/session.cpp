// Who drives a session, and how it lives and ends. Its frames are in session_frames.cpp.

#include "link/net/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/spin_lock.hpp"

namespace tailrace::detail::net {
namespace {

/// Each look costs the owner's core an interruption, so they thin out while the owner stays.
constexpr Clock::duration first_look = std::chrono::microseconds(500);
constexpr Clock::duration rarest_look = std::chrono::milliseconds(4);

}  // namespace

void Session::start(const std::shared_ptr<Engine>& engine) {
  task_ = std::make_unique<Task>(engine, shared_from_this(), &Session::run);
  last_heard_ = Clock::now();
  next_beat_ = last_heard_ + terms.heartbeat;
  beats_to_live_ = beats_of_grace(false);  // Until it has a rail.
}

void Session::add_rail(std::size_t index, std::unique_ptr<Rail> rail) {
  const std::lock_guard lock(mutex_);
  if (over()) return;
  if (!attended_) task_->watch(rail->descriptor(), true);
  for (Track& track : tracks_) {
    track.closing = track.closing || track.index == index || track.quiet_beats >= silence;
  }
  tracks_.emplace_back(std::move(rail), index, *task_);
  close_tracks();
  if (tracks_.size() > 1) {
    for (Track& track : tracks_) track.rail().keep_queue_short();
  }
  beats_to_live_ = 0;
  write();
  task_->schedule();
}

bool Session::wants_rail(std::size_t index) {
  const std::lock_guard lock(mutex_);
  return !over() && std::none_of(tracks_.begin(), tracks_.end(), [&](const Track& track) {
    return track.index == index && track.quiet_beats < silence;
  });
}

bool Session::any_rail_speaks() const noexcept {
  return std::any_of(tracks_.begin(), tracks_.end(), [](const Track& track) {
    return !track.closing && track.quiet_beats < silence;
  });
}

bool Session::any_rail_is_lively() const noexcept {
  return std::any_of(tracks_.begin(), tracks_.end(),
                     [](const Track& track) { return track.quiet_beats < silence / 2; });
}

bool Session::suspended() {
  const std::lock_guard lock(mutex_);
  return !any_rail_speaks() && beats_to_live_ == 0;
}

bool Session::silent() {
  const std::lock_guard lock(mutex_);
  return !any_rail_is_lively();
}

bool Session::lost() {
  const std::lock_guard lock(mutex_);
  return lost_;
}

bool Session::answered() {
  const std::lock_guard lock(mutex_);
  return peers_.serial != 0;
}

// A firewall can refuse too, but it leaves the old rails silent, and does not close them.
void Session::note_refusal() {
  const std::lock_guard lock(mutex_);
  if (!tracks_.empty()) return;
  lost_ = lost_ || !over();
  finish();
}

void Session::note_stranger() {
  const std::lock_guard lock(mutex_);
  if (any_rail_speaks()) return;
  lost_ = lost_ || !over();
  finish();
}

void Session::abandon() {
  const std::lock_guard lock(mutex_);
  lost_ = lost_ || !over();
  finish();
}

void Session::attach(const std::shared_ptr<Task>& owners_task) {
  const std::lock_guard lock(mutex_);
  owners_task_ = owners_task;
}

std::string Session::fault() {
  const std::lock_guard lock(mutex_);
  return fault_;
}

void Session::leave() noexcept {
  const Call call(*this);
  leaving_ = true;
  on_leave();
  stop_attending();
  send_standing();
  task_->schedule();
}

void Session::break_off(const std::exception& error) noexcept {
  fault_ = fmt::format("the link with '{}' on {} is broken off: {}", terms.peer, terms.address,
                       error.what());
  broken_ = true;
  finish();
}

void Session::finish() noexcept {
  if (over()) return;
  for (Track& track : tracks_) track.closing = true;
  on_over();
  over_.store(true, std::memory_order_release);  // [over]
  task_->schedule();
  tell_owner();
  tell_keeper();
}

void Session::tell_owner() const {
  if (const auto task = owners_task_.lock()) task->schedule();
}

void Session::tell_keeper() const {
  if (const auto task = terms.keeper.lock()) task->schedule();
}

void Session::wake_owner() noexcept {
  if (std::exchange(armed_, false)) terms.bell->ring();
}

void Session::wait_for_lock() {
  waiting_for_lock_.fetch_add(1, std::memory_order_relaxed);
  mutex_.lock();
  waiting_for_lock_.fetch_sub(1, std::memory_order_relaxed);
}

// An owner that spins on its rails holds the lock nearly all the time, and the engine has other
// tasks. So it leaves the round to whoever has the lock, and comes back in case they missed that.
void Session::run() {
  round_due_ = true;
  os::full_fence();
  try_round();
  if (round_due_) task_->schedule(attended_ ? rarest_look : first_look);
}

void Session::try_round() noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  round_due_ = false;
  try {
    round();
  } catch (const std::exception& error) {
    break_off(error);
  }
}

void Session::round() {
  if (over()) return close_tracks();
  const Clock::time_point now = Clock::now();
  choose_driver(now);
  exchange(!attended_);
  const bool beats = now >= next_beat_;
  if (beats) beat(now);
  if (over()) return;
  const Clock::duration wanted = tend(beats);
  write();
  task_->schedule(std::min({wanted, next_beat_ - now, attended_ ? look_in_after_ : wanted}));
}

std::uint64_t Session::bytes_moved() const noexcept {
  std::uint64_t bytes = 0;
  for (const Track& track : tracks_) bytes += track.bytes_moved();
  return bytes;
}

void Session::choose_driver(Clock::time_point now) {
  if (attended_ && now - last_look_ < look_in_after_ / 2) return;
  const bool present = called_ && !armed_ && !leaving_;
  const bool moving = std::exchange(moved_at_last_look_, bytes_moved()) != bytes_moved();
  // An owner that called long ago, or a link that is mostly idle, is not worth a timer.
  const bool lately = now - last_look_ < rarest_look;
  called_ = false;
  last_look_ = now;
  if (attended_) {
    look_in_after_ = std::min(2 * look_in_after_, rarest_look);
    if (!present || !moving) stop_attending();
  } else if (present && moving && lately) {
    attended_ = true;
    look_in_after_ = first_look;
    close_tracks();
    for (const Track& track : tracks_) task_->unwatch(track.rail().descriptor());
  }
}

void Session::stop_attending() noexcept {
  if (!attended_) return;
  attended_ = false;
  close_tracks();
  for (Track& track : tracks_) {
    try {
      task_->watch(track.rail().descriptor(), true);
    } catch (const Error&) {
      track.closing = true;
    }
  }
  write();
}

// Silence is counted in beats of this side's own, so a process that was itself paused does not
// blame its peer. The last rail is kept however long it is silent: closing it would look like
// death.
void Session::beat(Clock::time_point now) {
  next_beat_ = now + terms.heartbeat;
  for (Track& track : tracks_) {
    track.owes_standing = true;
    // A track that waits for memory is not read, so only writing to it can show that it has ended.
    if (track.starved && track.write_failed() && !track.closing) give_up(track, true);
    if (track.heard_from() || track.starved) {
      track.quiet_beats = 0;
      last_heard_ = now;
    } else if (++track.quiet_beats == silence) {
      tell_keeper();
    }
  }
  const bool any_lively = any_rail_is_lively();
  if (any_lively) {
    for (Track& track : tracks_) track.closing = track.closing || track.quiet_beats >= silence;
  }
  const bool grace_is_over = beats_to_live_ == 1;
  if (beats_to_live_ != 0) --beats_to_live_;
  if (grace_is_over || (!any_lively && now - last_heard_ >= terms.give_up_after)) {
    lost_ = true;
    finish();
  }
}

/// Long enough for a new call, of which one packet may be lost; or for one that had hung to fail.
unsigned Session::beats_of_grace(bool expected_soon) const noexcept {
  const auto least = std::chrono::milliseconds(expected_soon ? 1500 : 8000);
  return std::max(expected_soon ? 3 : 3 * silence,
                  static_cast<unsigned>(least / terms.heartbeat) + 1);
}

void Session::give_up(Track& track, bool hung_up) {
  track.closing = true;
  const bool sudden = track.quiet_beats < silence;
  const bool last =
      std::all_of(tracks_.begin(), tracks_.end(), [](const Track& any) { return any.closing; });
  if (sudden || hung_up) beats_to_live_ = beats_of_grace(sudden && last);
  if (last && leaving_ && nothing_owed()) finish();
}

void Session::close_tracks() {
  for (auto track = tracks_.begin(); track != tracks_.end();) {
    if (!track->closing) {
      ++track;
      continue;
    }
    unload(*track);
    track = tracks_.erase(track);
    tell_keeper();
  }
}

}  // namespace tailrace::detail::net

// What a supervisor tells a SendEnd, and the closing of its idle links.

#include <algorithm>

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"

namespace tailrace::detail {

template <class Change>
void SendEnd::change(Change apply) {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  express_ = false;
  apply();
  tend_locked();
  tending_->schedule();
  looking_->schedule();
  bell_->ring();
}

void SendEnd::peer_gone(const std::string& name, Fate fate) {
  change([&] { router_.receiver_gone(name, fate); });
}

void SendEnd::expect_no_restarts() {
  change([&] {
    for (const auto& lane : router_.lanes()) lane->expect_nobody();
    router_.frames().share({}, 0);
  });
}

void SendEnd::peer_away(const std::string& name) {
  change([&] {
    for (const auto& lane : router_.lanes()) lane->callees().note_away(name);
  });
}

void SendEnd::expect(const ReceiverTerms& receiver) {
  change([&] { router_.expect(receiver); });
}

void SendEnd::retire_receiver(const std::string& name) {
  change([&] { router_.retire(name); });
}

void SendEnd::answer_summons(const std::string& name) {
  const std::lock_guard lock(lock_);
  if (Callees* const callees = router_.callees_with(name)) callees->wake(name);
}

void SendEnd::call_everyone() {
  const std::lock_guard lock(lock_);
  for (const auto& lane : router_.lanes()) lane->callees().wake_all();
}

void SendEnd::hold_frames(const std::function<std::uint64_t()>& reached) {
  change([&] { router_.frames().hold(reached()); });
}

void SendEnd::share_frames(const std::vector<FrameTable>& tables, std::size_t keep) {
  change([&] { router_.frames().share(tables, keep); });
}

std::uint32_t SendEnd::receiver_of(std::uint64_t frame) {
  const std::lock_guard lock(lock_);
  return router_.frames().receiver(frame);
}

void SendEnd::find_full(std::vector<ChannelCounters*>& full) {
  const std::lock_guard lock(lock_);
  router_.find_full(full);
}

std::uint64_t SendEnd::queued_on(const ChannelCounters& channel) {
  const std::lock_guard lock(lock_);
  std::uint64_t queued = 0;
  for (const auto& lane : router_.lanes())
    queued += lane->counters() == &channel ? lane->queued() : 0;
  return queued;
}

void SendEnd::keep_newest_table() {
  change([&] { router_.keep_newest_table(); });
}

void SendEnd::forget_last_frame() {
  const std::lock_guard lock(lock_);
  last_frame_ = 0;
}

bool SendEnd::has_delivered(bool acknowledged) {
  const std::lock_guard lock(lock_);
  tend_locked();
  return std::ranges::all_of(router_.lanes(), [&](const auto& lane) {
    lane->arm(false);
    return lane->queued() == 0 && !(acknowledged && lane->awaits_acknowledgement());
  });
}

void SendEnd::look() {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  const Clock::time_point now = Clock::now();
  Clock::time_point next =
      router_.look(now, stall_.active() ? std::min(stall_.frame, last_frame_) : last_frame_);
  if (idle_timeout_.count() != 0) {
    close_idle_links(now);
    if (!served_.empty()) next = std::min(next, now + idle_timeout_ / 2);
  }
  if (next != Clock::time_point::max()) looking_->schedule(next - now);
  tend_locked();
  if (turned_away_ || ending_) bell_->ring();
}

void SendEnd::close_idle_links(Clock::time_point now) {
  // The express way notes no use, so the next message is to take the long one.
  express_ = false;
  for (auto entry = served_.begin(); entry != served_.end();) {
    Outlet& outlet = entry->second.outlet;
    // Receivers hear of a stall only over their links.
    if (std::exchange(outlet.used, false) || outlet.lane == nullptr || ending_ || stall_.active() ||
        !outlet.lane->can_spare(outlet)) {
      outlet.busy_at = now;
    }
    if (now - outlet.busy_at < idle_timeout_) {
      ++entry;
      continue;
    }
    outlet.lane->rest(outlet);
    --stats_.receivers;
    entry = served_.erase(entry);
  }
}

}  // namespace tailrace::detail

#include "device/ordered_input.hpp"

#include <algorithm>

namespace tailrace::detail {

OrderedInput::OrderedInput(ReceiveEnd& end, std::chrono::nanoseconds timeout, bool in_diamond)
    : end_(end),
      timeout_(std::clamp<Clock::duration>(timeout, std::chrono::microseconds(200),
                                           std::chrono::hours(24 * 365))),
      in_diamond_(in_diamond) {
  end_.unpack_whole_frames();
}

Result<> OrderedInput::step(Message& message, bool arm, bool emptying) {
  const auto is_due = [&] { return !held_.empty() && held_.begin()->first <= reached_; };
  if (!is_due()) {
    end_.want_senders(!held_.empty());
    steer();
    Message next;
    std::uint64_t feed = 0;
    Result<> taken = end_.take(next, arm, feed);
    if (taken) {
      hold(std::move(next), feed);
      if (!is_due()) return {};
    } else if (held_.empty() ||
               (taken.status() != Status::end_of_stream &&
                (taken.status() != Status::would_block || (!emptying && must_wait())))) {
      return taken;
    }
  }
  return release(message, arm);
}

void OrderedInput::steer() {
  end_.describe_feeds(feeds_);
  muted_.clear();
  for (const FeedState& feed : feeds_) {
    if (leads_[feed.id].held != 0) muted_.push_back(feed.id);
  }
  std::sort(muted_.begin(), muted_.end());
  // A restarted sender has two links until the old one is empty, and they are read in turns. Only
  // reading on puts the two in order; the old link's window bounds what that takes.
  for (auto twice = muted_.begin();
       (twice = std::adjacent_find(twice, muted_.end())) != muted_.end();) {
    const auto after = std::upper_bound(twice, muted_.end(), *twice);
    const bool left_over = std::ranges::find(feeds_, *twice, &FeedState::id)->queued;
    twice = left_over ? muted_.erase(twice, after) : after;
  }
  end_.mute(muted_);
}

void OrderedInput::hold(Message message, std::uint64_t feed) {
  if (last_arrival_) {
    // After a pause of them all, one sender's silence says nothing about what it has to come.
    const Clock::time_point now = Clock::now();
    if (now - *std::exchange(last_arrival_, now) > 2 * timeout_) {
      for (auto& [id, lead] : leads_) lead.kept_waiting = {};
      last_arrival_.reset();
    }
  }
  Lead& lead = leads_[feed];
  lead = {.held = lead.held + 1};
  at_risk_ += MessageAccess::has_receipts(message) ? 0 : 1;
  const std::uint64_t frame = message[0].header.frame;
  held_.emplace(frame, Held{std::move(message), feed});
}

bool OrderedInput::owes(const FeedState& feed) {
  return leads_[feed.id].held == 0 && !feed.stall.spent();
}

/// Call when every sender that is not muted has just been found empty.
bool OrderedInput::must_wait() {
  constexpr Clock::duration longest_sleep = std::chrono::milliseconds(100);
  if (std::ranges::none_of(feeds_, [&](const FeedState& feed) { return owes(feed); })) return false;
  const Clock::time_point now = Clock::now();
  const Clock::duration passed = now - std::exchange(last_look_, now).value_or(now);
  next_check_ = Clock::time_point::max();
  for (const FeedState& feed : feeds_) {
    if (!owes(feed)) continue;
    Lead& lead = leads_[feed.id];
    const bool free = !feed.absent && (in_diamond_ || !feed.stall.active());
    if (std::exchange(lead.was_free, free) && free) lead.kept_waiting += passed;
    if (lead.kept_waiting >= timeout_) {
      if (!last_arrival_) last_arrival_ = now;
      continue;
    }
    // A short stall wakes nobody, nor does one that began since feeds_ was filled.
    const Clock::duration left = free ? timeout_ - lead.kept_waiting : timeout_;
    next_check_ = std::min(next_check_, now + std::min({left, timeout_ / 8, longest_sleep}));
  }
  return next_check_ != Clock::time_point::max();
}

Result<> OrderedInput::release(Message& message, bool arm) {
  // This makes it due, so nothing is taken that could get ahead of it while it waits for room.
  reached_ = std::max(reached_, held_.begin()->first);
  // Time spent passing it on is nobody else's fault.
  last_look_.reset();
  next_check_ = Clock::time_point::max();
  if (Result<> room = end_.make_room_for(held_.begin()->second.message, arm); !room) return room;
  auto lowest = held_.extract(held_.begin());
  end_.want_senders(!held_.empty());
  --leads_[lowest.mapped().feed].held;
  message = std::move(lowest.mapped().message);
  at_risk_ -= MessageAccess::has_receipts(message) ? 0 : 1;
  return end_.unpack_frame(message);
}

}  // namespace tailrace::detail

#include "channel/send_end.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "message/packing.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

/// Each look at a full link takes a cache line away from the receiver, so it looks seldom.
constexpr unsigned pauses_between_looks = 32;

}  // namespace

/// Whether this end is this process's. Throws Error if a payload is the parent's.
bool SendEnd::is_own(const Message& message) const {
  if (inherited()) return false;
  for (const Part& part : message) part.payload.view();
  return true;
}

void SendEnd::check(const Message& message) const {
  if (message.empty()) {
    throw Error(fmt::format("a message for {} has no parts; was it sent already?", address_));
  }
  if (router_.pattern() != Pattern::by_frame) return;
  for (const Part& part : message) {
    if (part.header.frame == message[0].header.frame) continue;
    throw Error(fmt::format("{} is by-frame, so one message cannot hold frames {} and {}", address_,
                            message[0].header.frame, part.header.frame));
  }
}

inline Offer SendEnd::try_route(Message& message, const Demand& demand) {
  if (closed_ || ending_) return Offer::full;
  last_frame_ = message[0].header.frame;
  const Offer offer = router_.route(message, demand);
  if (offer == Offer::ready) {
    ++stats_.messages;
    stats_.bytes += demand.bytes;
    if (router_.take_new_backlog()) tending_->schedule();
  } else {
    router_.note_turned_away(message, demand);
    turned_away_payload_ = nullptr;
  }
  turned_away_ = offer != Offer::ready;
  only_link_ = router_.only_link();
  express_ = only_link_ != nullptr && !turned_away_ && !has_descriptor() &&
             compression_.codec == Encoding::none;
  update_descriptor();
  return offer;
}

Result<> SendEnd::send(Message& message, Deadline deadline) {
  if (fork_generation != 0 && !is_own(message)) return Status::closed;
  if (message.size() != 1) {
    check(message);
    if (message.size() > Message::part_limit) {
      return {Status::too_large, fmt::format("a message may have {} parts, not {}",
                                             Message::part_limit, message.size())};
    }
  }
  if (compression_.codec != Encoding::none &&
      std::any_of(message.begin(), message.end(), is_packable)) {
    return send_packed(message, deadline);
  }
  return send_as_it_is(message, deadline);
}

Result<> SendEnd::send_as_it_is(Message& message, Deadline deadline) {
  const Demand demand = Demand::of(message);
  std::unique_lock lock(lock_);
  const Offer offer = try_route(message, demand);
  if (offer == Offer::ready) return {};
  stats_.stalls += offer == Offer::full ? 1 : 0;
  lock.unlock();
  return send_slowly(message, demand, offer, deadline);
}

bool SendEnd::wants(const Header& header) {
  if (inherited()) return false;
  const std::lock_guard lock(lock_);
  if (closed_ || ending_) return false;
  if (router_.wants(header)) return true;
  // The caller has got this far, so a later stall must not keep builders waiting for less.
  last_frame_ = header.frame;
  return false;
}

/// While some receiver is well, a stranger's trouble is no reason to fail the caller.
bool SendEnd::must_complain() const {
  const auto& lanes = router_.lanes();
  const auto empty = [](const auto& lane) { return lane->empty(); };
  return !complaints_.empty() && (lanes.empty() || std::any_of(lanes.begin(), lanes.end(), empty));
}

Result<> SendEnd::reason_to_stop() {
  if (closed_ || ending_) return Status::closed;
  return must_complain() ? next_complaint() : Result<>();
}

Result<> SendEnd::send_slowly(Message& message, const Demand& demand, Offer offer,
                              Deadline deadline) {
  Result<> stop;
  const auto attempt = [&](bool arm, bool patient) {
    const std::lock_guard lock(lock_);
    if (at_least_once_) tend_locked();
    offer = try_route(message, demand);
    if (offer == Offer::full) stop = reason_to_stop();
    if (offer == Offer::full && stop && arm && router_.has_room_again(true, patient)) {
      offer = try_route(message, demand);
    }
    return offer != Offer::full || !stop;
  };
  StallNotice stall(node_->stalls(), false);
  for (bool spun = deadline.is_immediate();;) {
    if (offer == Offer::ready) return {};
    if (!stop) return stop;
    if (offer == Offer::too_large) {
      return {Status::too_large,
              fmt::format("a message of {} cannot fit in the `memory` of a receiver on {}",
                          text::bytes(demand.bytes), address_)};
    }
    if (offer == Offer::needs_copy) {
      if (Result<> copied = node_->copy_to_shared(message, deadline); !copied) return copied;
    }
    if (attempt(false, false)) continue;
    if (!std::exchange(spun, true) &&
        spinner_.spin(deadline, pauses_between_looks, [&] { return attempt(false, false); })) {
      continue;
    }
    if (deadline.passed()) return expiry_of(deadline);
    const Sleepers::Bed bed(sleepers_);
    // At first it waits for half its queue to go, so that it is not woken for each message.
    if (attempt(true, !stall.begun())) continue;
    bed.sleep(std::min(deadline.time(), stall.before_sleep()));
  }
}

/// `done` runs locked, and arms whatever it waits for.
template <class Done>
Result<> SendEnd::wait_until(Deadline deadline, Done done) {
  if (inherited()) return Status::closed;
  const Sleepers::Bed bed(sleepers_);
  for (;; bed.sleep(deadline)) {
    const std::lock_guard lock(lock_);
    if (closed_) return Status::closed;
    if (std::optional<Result<>> outcome = done()) return std::move(*outcome);
    if (deadline.passed()) return expiry_of(deadline);
  }
}

Result<> SendEnd::wait_for_receivers(std::size_t count, Deadline deadline) {
  return wait_until(deadline, [&]() -> std::optional<Result<>> {
    if (stats_.receivers >= count) return Result<>();
    if (!complaints_.empty()) return next_complaint();
    return std::nullopt;
  });
}

void SendEnd::wait_for_notices() {
  static_cast<void>(wait_until(Deadline::never(), [&]() -> std::optional<Result<>> {
    for (const auto& lane : router_.lanes()) lane->arm(false);
    tend_locked();
    const auto owes = [](const auto& lane) { return lane->notices_owed() != 0; };
    if (std::ranges::any_of(router_.lanes(), owes)) return std::nullopt;
    return Result<>();
  }));
}

void SendEnd::begin_ending() {
  const std::lock_guard lock(lock_);
  if (!std::exchange(ending_, true)) router_.note_progress();
  express_ = false;
  tending_->schedule();
  bell_->ring();
}

Result<> SendEnd::wait_for_delivery(Deadline deadline) {
  return wait_until(deadline, [&]() -> std::optional<Result<>> {
    tend_locked();
    if (router_.end(true)) return Result<>();
    return std::nullopt;
  });
}

Result<> SendEnd::finish(Deadline deadline) {
  if (inherited()) return Status::closed;
  begin_ending();
  const Result<> outcome = wait_for_delivery(deadline);
  if (outcome.status() == Status::closed) return Status::closed;
  close();
  if (outcome) return {};
  const SenderStats left = stats();
  return {outcome.status(), fmt::format("{} messages on {} had not been taken",
                                        left.queued + left.undelivered, address_)};
}

void SendEnd::close() noexcept {
  retire();
  leave();
  {
    const std::lock_guard lock(lock_);
    while (!served_.empty()) {
      // A receiver that has gone unnoticed may have left messages for the others.
      const std::size_t before = served_.size();
      for (auto next = served_.begin(); next != served_.end();) service_locked((next++)->first);
      if (served_.size() == before) break;
    }
    for (auto& [number, served] : served_) {
      if (!std::exchange(served.outlet.ended, true)) served.outlet.link->end();
    }
  }
  hang_up();
}

void SendEnd::hang_up() noexcept {
  leave();
  polled_stall_.stop();
  const std::lock_guard lock(lock_);
  for (const auto& lane : router_.lanes()) {
    stats_.undelivered += lane->messages_in_backlog();
    lane->backlog().clear();
    stats_.queued += lane->queued();
  }
  router_.clear();
  served_.clear();
  stats_.receivers = 0;
  bell_->ring();
}

bool SendEnd::ready_locked(bool arm) {
  if (closed_ || ending_ || must_complain()) return true;
  return turned_away_ ? router_.has_room_again(arm, false) : router_.has_room_for_small(arm);
}

void SendEnd::note_stall(Stall stall, bool wake, bool caught_up) {
  const std::lock_guard lock(lock_);
  if (caught_up) last_frame_ = std::max(last_frame_, stall.frame);
  if (!stall.spent())
    stall.frame = stall.active() ? std::min(stall.frame, last_frame_) : stall_.frame;
  stall_ = stall;
  tell_stall(wake);
  // A forwarder that had this sender's goodbye takes it for silent, and would not summon it.
  if (!wake || !stall_.active() || !stalls_are_followed_) return;
  for (const auto& lane : router_.lanes()) lane->callees().wake_rested();
}

SenderCounts SendEnd::counts() const {
  const std::lock_guard lock(lock_);
  return {stats_, router_.pattern() == Pattern::publish ? router_.copies() : stats_.messages};
}

SenderStats SendEnd::stats() {
  if (inherited()) return {};
  const std::lock_guard lock(lock_);
  SenderStats stats = stats_;
  for (const auto& lane : router_.lanes()) stats.queued += lane->queued();
  return stats;
}

}  // namespace tailrace::detail

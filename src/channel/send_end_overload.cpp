// What a device's SendEnd, and its router and lanes, do for a source that is overloaded or has
// gaps: say how full the links are, send notices, and take a message that has no room yet.
//
// All of that waits in the lanes' backlogs, which the engine sends on as room comes.

#include <algorithm>

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"

namespace tailrace::detail {

void Lane::owe(const Notice& notice) {
  if (holds_sender_up() && !ended_) owed_.add(notice);
}

void Lane::repeat_notices() {
  if (!holds_sender_up()) return;
  OwedNotices again;
  for (const Notice& notice : told_.latest()) again.add(notice);
  std::deque<Message> messages;
  again.move_to(messages);
  for (; !messages.empty(); messages.pop_back()) put_back(std::move(messages.back()));
}

void Lane::defer(Message message) {
  seal_notices();
  backlog_bytes_ += message.payload_bytes();
  backlog_.push_back(std::move(message));
}

bool Lane::can_defer() const noexcept {
  constexpr std::size_t most_deferred = 65536;
  return backlog_.size() < most_deferred;
}

std::size_t Lane::messages_in_backlog() const noexcept {
  return backlog_.size() - static_cast<std::size_t>(std::ranges::count_if(backlog_, is_notice));
}

void Lane::measure(Load& load) {
  if (!holds_sender_up()) return;
  const auto share = [](std::size_t part, std::size_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole, 1));
  };
  std::optional<double> emptiest;  // Any one of them can take the next message.
  const auto count = [&](const Credit& credit) {
    const double fill =
        std::max(share(credit.bytes + backlog_bytes_, credit.window),
                 share(credit.slots + backlog_.size() + owed_.size(), credit.slot_limit));
    emptiest = std::min(emptiest.value_or(fill), fill);
    load.window = std::min(load.window, credit.window);
    load.slots = std::min(load.slots, credit.slot_limit);
  };
  for (const Outlet* outlet : outlets_) {
    if (!outlet->ended) count(outlet->link->credit());
  }
  constexpr std::size_t slots_of_a_local_link = 4096;
  if (!emptiest) count({.window = window_, .slot_limit = slots_of_a_local_link});
  load.fill = std::max(load.fill, emptiest.value_or(0));
}

bool Router::defer(Message& message) {
  if (pattern_ == Pattern::publish) {
    return std::ranges::all_of(lanes_, [](const auto& lane) { return lane->can_defer(); }) &&
           publish(message, Demand::of(message), true) == Offer::ready;
  }
  const std::uint64_t frame = message[0].header.frame;
  Lane& lane = lane_of(frame);
  if (frames_.holds(frame) || !lane.can_defer()) return false;
  lane.sieve().sift(message);
  lane.defer(std::move(message));
  return true;
}

Load SendEnd::load() {
  Load load;
  const std::lock_guard lock(lock_);
  for (const auto& lane : router_.lanes()) lane->measure(load);
  return load;
}

bool SendEnd::defer(Message& message) {
  const std::size_t bytes = message.payload_bytes();
  const std::lock_guard lock(lock_);
  if (closed_ || ending_ || !router_.defer(message)) return false;
  ++stats_.messages;
  stats_.bytes += bytes;
  fall_behind();
  return true;
}

std::size_t SendEnd::post(std::span<const Notice> notices) {
  const std::lock_guard lock(lock_);
  if (closed_ || ending_) return 0;
  for (const Notice& notice : notices) router_.told().add(notice);
  std::size_t most_owed = 0;
  for (const auto& lane : router_.lanes()) {
    for (const Notice& notice : notices) lane->owe(notice);
    if (lane->backlog().empty()) lane->seal_notices();
    lane->flush();
    if (!lane->backlog().empty()) fall_behind();
    most_owed = std::max(most_owed, lane->notices_owed());
  }
  return most_owed;
}

void SendEnd::forget_notices() {
  const std::lock_guard lock(lock_);
  router_.told() = {};
}

/// Receivers hear of a backlog as of a stall, or frames would time out for what waits in it.
void SendEnd::fall_behind() {
  express_ = false;
  if (std::exchange(behind_, true)) return;
  tending_->schedule();
  tell_stall(true);
}

void SendEnd::catch_up() {
  const auto waits = [](const auto& lane) { return !lane->backlog().empty(); };
  if (std::ranges::any_of(router_.lanes(), waits)) return;
  behind_ = false;
  ++times_behind_;
  if (!stall_.active()) stall_.frame = 0;
  tell_stall(true);
}

Stall SendEnd::told_stall() const noexcept {
  Stall told = stall_;
  told.epoch += 2 * times_behind_;
  if (behind_) told = {told.epoch | 1U, 0, stall_.active() && stall_.on_memory};
  return told;
}

void SendEnd::tell_stall(bool wake) {
  for (auto& [number, served] : served_) served.outlet.link->note_stall(told_stall(), wake);
}

}  // namespace tailrace::detail

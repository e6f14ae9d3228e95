// What a supervisor changes in a router while messages flow: who receives, and which frames.

#include <algorithm>

#include "channel/router.hpp"

namespace tailrace::detail {

void Router::expect(const ReceiverTerms& receiver) {
  if (pattern_ != Pattern::push || lanes_.empty()) add_lane();
  lanes_.back()->expect(receiver);
  if (counters_of_) lanes_.back()->count_into(counters_of_(receiver.name));
  if (pattern_ != Pattern::push) lanes_.back()->repeat_notices();
}

std::optional<std::uint32_t> Router::lane_expecting(const std::string& name) const {
  for (std::uint32_t index = 0; index < lanes_.size(); ++index) {
    if (lanes_[index]->callees().contains(name)) return index;
  }
  return std::nullopt;
}

Callees* Router::callees_with(const std::string& name) const {
  const std::optional<std::uint32_t> index = lane_expecting(name);
  return index ? &lanes_[*index]->callees() : nullptr;
}

void Router::receiver_gone(const std::string& name, Fate fate) {
  const std::optional<std::uint32_t> index = lane_expecting(name);
  if (!index) return;
  lanes_[*index]->receiver_gone(name, fate == Fate::finished);
  if (fate != Fate::lost || pattern_ != Pattern::by_frame) return;
  frames_.lose(*index);
  lost_lanes_.push_back(*index);
}

void Router::rehome() {
  for (const std::uint32_t index : lost_lanes_) {
    Lane& lost = *lanes_[index];
    std::deque<Message> left = lost.take_backlog();
    for (; !left.empty(); left.pop_back()) {
      Lane& heir = lane_of(left.back()[0].header.frame);
      if (&heir == &lost || heir.has_ended()) {
        stats_.undelivered += is_notice(left.back()) ? 0 : 1;
      } else {
        heir.put_back(std::move(left.back()));
      }
    }
  }
}

void Router::retire(const std::string& name) {
  const std::optional<std::uint32_t> index = lane_expecting(name);
  if (!index) return;
  if (pattern_ != Pattern::by_frame) return lanes_[*index]->retire(name);
  retirees_.push_back({name, *index, frames_.newest_from(), Clock::now()});
}

void Router::keep_newest_table() {
  frames_.keep_newest();
  for (Retiree& retiree : retirees_) retiree.from = 0;
}

// A sender that merges several sources goes back and forth in frames. So the stream of a receiver
// that is leaving ends only when the sender has stayed beyond its last frame for a while.
Clock::time_point Router::look(Clock::time_point now, std::uint64_t reached) {
  constexpr std::chrono::milliseconds quiet{1000};
  const std::uint64_t lowest = std::min(std::exchange(lowest_lately_, ~std::uint64_t{0}), reached);
  std::erase_if(retirees_, [&](Retiree& retiree) {
    if (lowest < retiree.from) retiree.busy_at = now;
    if (now - retiree.busy_at < quiet) return false;
    frames_.lose(retiree.lane);
    lanes_[retiree.lane]->retire(retiree.name);
    return true;
  });

  Clock::time_point next = retirees_.empty() ? Clock::time_point::max() : now + quiet / 4;
  for (const auto& lane : lanes_) next = std::min(next, lane->callees().look(now));
  return next;
}

}  // namespace tailrace::detail

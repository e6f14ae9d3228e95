#include "channel/lane.hpp"

#include <algorithm>

#include "link/number_ring.hpp"
#include "message/access.hpp"

namespace tailrace::detail {

void Lane::expect(const ReceiverTerms& receiver) {
  supervised_ = true;
  callees_.add(receiver.name);
  set_filter(receiver.filter);
  if (outlets_.empty()) set_terms(receiver);
}

void Lane::retire(const std::string& name) {
  retiring_.insert(name);
  retired_ = retiring_.size() == callees_.size();
  callees_.wake(name);
}

void Lane::end_retirees() {
  if (retiring_.empty() || (retired_ && !backlog_.empty())) return;
  for (Outlet* outlet : outlets_) {
    if (retiring_.contains(outlet->link->terms()->name) && !std::exchange(outlet->ended, true)) {
      outlet->link->end();
    }
  }
}

void Lane::add(Outlet& outlet) {
  if (!outlets_.empty()) turn_ = outlets_.size() - 1;  // The newcomer is next.
  outlets_.push_back(&outlet);
  outlet.lane = this;
  callees_.note_link(outlet.link->terms()->name);
  set_terms(*outlet.link->terms());
}

void Lane::set_terms(const ReceiverTerms& terms) {
  overflow_ = terms.overflow;
  window_ = terms.window;
  // A receiver cannot have what is kept for it dropped, and still have it at least once.
  if (at_least_once_ && overflow_ == Overflow::drop_oldest) overflow_ = Overflow::drop_newest;
}

Demand Lane::demand_of(const Message& message, const Demand& whole) const noexcept {
  if (sieve_.passes_all()) return whole;
  Demand demand;
  for (const Part& part : message) {
    if (sieve_.passes(part.header)) demand.add(part);
  }
  return demand;
}

void Lane::remove(Outlet& outlet) {
  std::erase(outlets_, &outlet);
  callees_.note_break(outlet.link->terms()->name);
  if (at_least_once_) take_acknowledgements(outlet);
  Remains remains = outlet.link->recover();
  const auto requeue = [&](auto& messages) {
    for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
      if (message->empty()) continue;
      put_back(std::move(*message));
      if (at_least_once_ && counters_ != nullptr) counters_->repeats.add();
    }
  };
  if (at_least_once_) {
    requeue(outlet.kept);
    if (!ended_ || !outlet.kept.empty()) repeat_notices();
    return;
  }
  requeue(remains.untaken);
  stats_.undelivered += remains.damaged;
  stats_.lost += remains.died_holding;
}

bool Lane::can_spare(Outlet& outlet) const {
  return !outlet.ended && backlog_.empty() && outlet.kept.empty() && outlet.link->queued() == 0;
}

void Lane::rest(Outlet& outlet) {
  std::erase(outlets_, &outlet);
  callees_.note_rest(outlet.link->terms()->name);
  outlet.link->say_goodbye();
}

std::deque<Message> Lane::take_backlog() {
  seal_notices();
  backlog_bytes_ = 0;
  return std::exchange(backlog_, {});
}

void Lane::put_back(Message message) {
  backlog_bytes_ += message.payload_bytes();
  backlog_.push_front(std::move(message));
}

void Lane::receiver_gone(const std::string& name, bool finished) {
  retiring_.erase(name);
  if (callees_.remove(name) && !finished) failed_ = true;
}

void Lane::expect_nobody() {
  failed_ = failed_ || !supervised_ || callees_.size() != 0;
  supervised_ = true;
  callees_.clear();
}

void Lane::keep_or_discard(Message& message, const Demand& demand) {
  if (chosen_ == nullptr) {
    // Receivers that finished had seen the end of this stream, so this is a repeat.
    if (!is_notice(message)) ++(failed_ ? stats_.undelivered : stats_.unheard);
    return MessageAccess::clear(message);
  }
  chosen_->kept.push_back(message.share());
  chosen_->link->put(message, demand);
}

void Lane::hold_back(Message message) {
  constexpr std::size_t most_held = 4096;
  backlog_bytes_ += message.payload_bytes();
  backlog_.push_back(std::move(message));
  while (backlog_.size() > most_held || (backlog_.size() > 1 && backlog_bytes_ > window_)) {
    backlog_bytes_ -= backlog_.front().payload_bytes();
    backlog_.pop_front();
    note_drop();
  }
}

bool Lane::has_room(const Demand& demand) {
  if (flush() != Offer::ready || callees_.awaiting()) return false;
  return given_up() || std::any_of(outlets_.begin(), outlets_.end(), [&](Outlet* outlet) {
           return usable(*outlet) && outlet->link->has_room(demand);
         });
}

void Lane::arm(bool patient) {
  for (Outlet* outlet : outlets_) {
    outlet->link->arm(patient);
  }
}

Offer Lane::flush() {
  for (; !backlog_.empty(); backlog_.pop_front()) {
    const Demand demand = Demand::of(backlog_.front());
    const Offer outcome = choose(backlog_.front(), demand);
    if (outcome == Offer::too_large) {
      ++stats_.undelivered;  // It was for a receiver with more memory than any that is left.
    } else if (outcome == Offer::ready) {
      put(backlog_.front(), demand);
    } else {
      return outcome;
    }
    backlog_bytes_ -= demand.bytes;
    if (backlog_.size() == 1) seal_notices();
  }
  return Offer::ready;
}

bool Lane::take_acknowledgements(Outlet& outlet) {
  numbers_.clear();
  outlet.link->take_acknowledgements(numbers_);
  for (const std::uint32_t number : numbers_) {
    const std::uint64_t index = (number - outlet.first_kept) & NumberRing::number_mask;
    if (index < outlet.kept.size()) MessageAccess::clear(outlet.kept[index]);
  }
  for (; !outlet.kept.empty() && outlet.kept.front().empty(); ++outlet.first_kept) {
    outlet.kept.pop_front();
  }
  return !numbers_.empty();
}

bool Lane::take_acknowledgements() {
  bool any = false;
  for (Outlet* outlet : outlets_) any |= take_acknowledgements(*outlet);
  return any;
}

std::uint64_t Lane::queued() {
  std::uint64_t count = backlog_.size();
  for (Outlet* outlet : outlets_) count += outlet->link->queued();
  return count;
}

bool Lane::awaits_acknowledgement() const noexcept {
  return std::any_of(outlets_.begin(), outlets_.end(),
                     [](const Outlet* outlet) { return !outlet->kept.empty(); });
}

bool Lane::has_silent_debtor() const {
  return std::ranges::any_of(outlets_, [](const Outlet* outlet) {
    return !outlet->kept.empty() && outlet->link->silent();
  });
}

void Lane::end() {
  ended_ = true;
  for (Outlet* outlet : outlets_) {
    if (!std::exchange(outlet->ended, true)) outlet->link->end();
  }
}

void Lane::note_drop() {
  count_drops(1);
  if (!outlets_.empty()) outlets_.back()->link->note_drop();
}

}  // namespace tailrace::detail

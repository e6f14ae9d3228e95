#include "channel/router.hpp"

#include <algorithm>
#include <tuple>

#include "message/access.hpp"

namespace tailrace::detail {
namespace {

bool same_parts(const Filter& a, const Filter& b) {
  return std::tie(a.sources, a.kinds, a.flags, a.without_flags, a.every) ==
         std::tie(b.sources, b.kinds, b.flags, b.without_flags, b.every);
}

}  // namespace

Router::Router(const EndInfo& info, const std::vector<ReceiverTerms>& expected, Callees::Call call,
               SenderStats& stats)
    : pattern_(info.shape.pattern == Pattern::pair ? Pattern::push : info.shape.pattern),
      at_least_once_(info.at_least_once),
      takeover_patience_(info.takeover_patience),
      call_(std::move(call)),
      counters_of_(info.counters_of),
      stats_(stats),
      frames_(pattern_ == Pattern::by_frame ? info.shape.receivers : 1) {
  for (const ReceiverTerms& receiver : expected) expect(receiver);
  const std::size_t least = pattern_ == Pattern::push ? 1 : info.shape.receivers;
  while (lanes_.size() < least) add_lane();
}

bool Router::place(Outlet& outlet) {
  const ReceiverTerms& terms = *outlet.link->terms();
  std::size_t index = pattern_ == Pattern::by_frame ? terms.index : 0;
  if (pattern_ == Pattern::publish) {
    index = lane_expecting(terms.name).value_or(lanes_.size());
    if (index == lanes_.size()) add_lane();
    lanes_[index]->set_filter(terms.filter);
  }
  if (index >= lanes_.size()) return false;
  lanes_[index]->add(outlet);
  return true;
}

void Router::remove(Outlet& outlet) {
  Lane& lane = *outlet.lane;
  lane.remove(outlet);
  if (pattern_ != Pattern::publish || lane.supervised()) return;
  // Nobody has promised that this subscriber will be back.
  stats_.undelivered += lane.messages_in_backlog();
  std::erase_if(turned_away_, [&](const Portion& portion) { return portion.lane == &lane; });
  std::erase_if(lanes_, [&](const auto& known) { return known.get() == &lane; });
}

Offer Router::push_filtered(Lane& lane, Message& message, const Demand& demand) {
  const Demand wanted = lane.demand_of(message, demand);
  if (wanted.slots == 0) {
    ++stats_.filtered;
    ++stats_.unwanted;
    MessageAccess::clear(message);
    return Offer::ready;
  }
  const Offer outcome = lane.offer(message, wanted);
  if (outcome != Offer::ready) return outcome;
  lane.sieve().sift(message);
  lane.put(message, wanted);
  return outcome;
}

/// Of the subscribers on one far host that get the same parts, the last carries them for the
/// others.
void Router::share_crossings(const Demand& whole) {
  carriers_.clear();
  for (std::size_t index = portions_.size(); index-- > 0;) {
    const Portion& portion = portions_[index];
    OutLink* const link = portion.offer == Offer::ready ? portion.lane->chosen() : nullptr;
    const std::uint64_t host = link == nullptr ? 0 : link->far_host(portion.demand);
    if (host == 0) continue;
    const Filter* const filter =
        portion.demand.slots == whole.slots ? nullptr : &link->terms()->filter;
    const auto carrier =
        std::find_if(carriers_.begin(), carriers_.end(), [&](const Carrier& known) {
          return known.host == host &&
                 (known.filter == filter || (known.filter != nullptr && filter != nullptr &&
                                             same_parts(*known.filter, *filter)));
        });
    carrier == carriers_.end() ? carriers_.push_back({link, host, filter})
                               : link->ride_with(*carrier->link);
  }
}

Offer Router::publish(Message& message, const Demand& demand, bool deferring) {
  portions_.clear();
  for (const auto& lane : lanes_) {
    const Demand wanted = lane->demand_of(message, demand);
    if (wanted.slots == 0 || lane->retired()) continue;
    lane->callees().take_turn();  // So that all are called at once.
    portions_.push_back({lane.get(), wanted});
  }
  // An offer may cost a drop-oldest lane its oldest, so those wait until no other can say no.
  for (const bool evicting : {false, true}) {
    for (auto& [lane, wanted, offer] : portions_) {
      if ((lane->overflow() == Overflow::drop_oldest) != evicting) continue;
      offer = lane->offer(message, wanted);
      if (deferring) continue;
      if (offer == Offer::needs_copy) return offer;
      if (offer != Offer::ready && lane->overflow() == Overflow::block) return offer;
    }
  }
  copies_ += lanes_.size();
  stats_.unheard += lanes_.empty() ? 1 : 0;
  stats_.filtered += lanes_.size() - portions_.size();
  stats_.unwanted += portions_.empty() && !lanes_.empty() ? 1 : 0;
  MessageAccess::make_read_only(message);
  if (demand.loans != 0) share_crossings(demand);
  for (auto& [lane, wanted, offer] : portions_) {
    if (offer == Offer::too_large ||
        (offer == Offer::full && lane->overflow() == Overflow::drop_newest)) {
      lane->note_drop();
      continue;
    }
    const bool last_and_whole = lane == portions_.back().lane && wanted.slots == demand.slots;
    Message view = last_and_whole ? std::move(message) : lane->sieve().share(message);
    if (offer == Offer::ready) {
      lane->put(view, wanted);
    } else if (deferring && lane->holds_sender_up()) {
      lane->defer(std::move(view));
    } else {
      new_backlog_ |= lane->backlog().empty();
      lane->hold_back(std::move(view));
    }
  }
  MessageAccess::clear(message);
  return Offer::ready;
}

bool Router::wants(const Header& header) const noexcept {
  if (pattern_ != Pattern::publish) return lane_of(header.frame).sieve().passes(header);
  return std::any_of(lanes_.begin(), lanes_.end(),
                     [&](const auto& lane) { return lane->sieve().passes(header); });
}

void Router::note_turned_away(const Message& message, const Demand& demand, double ratio) {
  turned_away_.clear();
  const auto note = [&](Lane& lane) {
    Demand wanted = lane.demand_of(message, demand);
    wanted.bytes = static_cast<std::size_t>(static_cast<double>(wanted.bytes) * ratio);
    if (wanted.slots != 0) turned_away_.push_back({&lane, wanted});
  };
  if (pattern_ != Pattern::publish) return note(lane_of(message[0].header.frame));
  for (const auto& lane : lanes_) note(*lane);
}

bool Router::lets_pass(Lane& lane, const Demand& demand, bool arm, bool patient) const {
  if (pattern_ == Pattern::publish && lane.overflow() != Overflow::block) return true;
  if (lane.has_room(demand)) return true;
  if (arm) lane.arm(patient);
  return arm && lane.has_room(demand);
}

bool Router::has_room_again(bool arm, bool patient) {
  return std::all_of(turned_away_.begin(), turned_away_.end(), [&](const Portion& portion) {
    return lets_pass(*portion.lane, portion.demand, arm, patient);
  });
}

void Router::find_full(std::vector<ChannelCounters*>& full) {
  for (const Portion& portion : turned_away_) {
    if (portion.lane->counters() != nullptr &&
        !lets_pass(*portion.lane, portion.demand, false, false))
      full.push_back(portion.lane->counters());
  }
}

bool Router::has_room_for_small(bool arm) {
  const auto has_room = [&](const auto& lane) {
    return lets_pass(*lane, {.bytes = 1, .slots = 1}, arm, false);
  };
  return pattern_ == Pattern::by_frame ? std::any_of(lanes_.begin(), lanes_.end(), has_room)
                                       : std::all_of(lanes_.begin(), lanes_.end(), has_room);
}

/// A receiver whose stream has ended could not take over from one whose host is then lost. But a
/// builder may need the end of its stream before it can acknowledge its last, incomplete frames.
bool Router::may_have_to_hand_over() {
  if (!is_patient() || (lanes_.size() == 1 && lanes_[0]->callees().size() < 2)) return false;
  bool owed = false;
  for (const auto& lane : lanes_) {
    if (lane->queued() != 0 || lane->has_silent_debtor()) note_progress();
    owed = owed || lane->queued() != 0 || lane->awaits_acknowledgement();
  }
  return owed && Clock::now() - last_progress_ < takeover_patience_;
}

bool Router::end(bool arm) {
  bool delivered = true;
  for (const auto& lane : lanes_) {
    if (arm) lane->arm(false);
  }
  const bool too_soon = may_have_to_hand_over();
  for (const auto& lane : lanes_) {
    const bool flushed = lane->flush() == Offer::ready;
    const bool taken = lane->queued() == 0;
    // A worker that had been told to stop could not take over from one that then died.
    if (!too_soon && (pattern_ == Pattern::push ? taken : flushed)) lane->end();
    delivered = delivered && taken && !lane->awaits_acknowledgement();
  }
  return delivered;
}

}  // namespace tailrace::detail

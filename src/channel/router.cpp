#include "channel/router.hpp"

#include <algorithm>

#include "message/access.hpp"

namespace tailrace::detail {

Router::Router(Pattern pattern, std::uint32_t receivers, bool at_least_once,
               const std::vector<std::string>& expected, SenderStats& stats)
    : pattern_(pattern), at_least_once_(at_least_once), stats_(stats) {
  const auto add_lane = [&](std::set<std::string> names) {
    lanes_.push_back(std::make_unique<Lane>(stats_, at_least_once_, std::move(names)));
  };
  if (pattern == Pattern::push) {
    add_lane({expected.begin(), expected.end()});
  } else if (!expected.empty()) {
    for (const std::string& name : expected) add_lane({name});
  } else {
    for (std::uint32_t index = 0; index < receivers; ++index) add_lane({});
  }
}

bool Router::place(Outlet& outlet) {
  const ReceiverTerms& terms = *outlet.link->terms();
  std::size_t index = pattern_ == Pattern::by_frame ? terms.index : 0;
  if (pattern_ == Pattern::publish) {
    while (index < lanes_.size() && !lanes_[index]->expects(terms.name)) ++index;
    if (index == lanes_.size()) lanes_.push_back(std::make_unique<Lane>(stats_, at_least_once_));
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
  stats_.undelivered += lane.backlog().size();
  std::erase_if(lanes_, [&](const auto& known) { return known.get() == &lane; });
}

Offer Router::publish(Message& message, const Demand& demand) {
  taking_.clear();
  dropping_.clear();
  for (const auto& lane : lanes_) {
    const Offer outcome = lane->offer(message, demand);
    if (outcome == Offer::ready) {
      taking_.push_back(lane.get());
    } else if (outcome == Offer::full && lane->overflow() == Overflow::drop_newest) {
      dropping_.push_back(lane.get());
    } else {
      return outcome;
    }
  }
  for (Lane* lane : dropping_) lane->note_drop();
  stats_.unheard += lanes_.empty() ? 1 : 0;
  MessageAccess::make_read_only(message);
  for (Lane* lane : taking_) {
    Message view = lane == taking_.back() ? std::move(message) : message.share();
    lane->put(view, demand);
  }
  MessageAccess::clear(message);
  return Offer::ready;
}

bool Router::has_room(std::uint64_t frame, const Demand& demand, bool arm, bool patient) {
  const auto has_room = [&](Lane& lane) {
    if (lane.has_room(demand)) return true;
    if (arm) lane.arm(patient);
    return arm && lane.has_room(demand);
  };
  if (pattern_ != Pattern::publish) return has_room(lane_of(frame));
  return std::all_of(lanes_.begin(), lanes_.end(), [&](const auto& lane) {
    return lane->overflow() != Overflow::block || has_room(*lane);
  });
}

bool Router::end(bool arm) {
  bool delivered = true;
  for (const auto& lane : lanes_) {
    if (arm) lane->arm(false);
    const bool flushed = lane->flush() == Offer::ready;
    const bool taken = lane->queued() == 0;
    // A worker that had been told to stop could not take over from one that then died.
    if (pattern_ == Pattern::push ? taken : flushed) lane->end();
    delivered = delivered && taken && !lane->awaits_acknowledgement();
  }
  return delivered;
}

}  // namespace tailrace::detail

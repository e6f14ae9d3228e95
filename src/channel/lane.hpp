#pragma once

// Not thread-safe: a lane is part of its SendEnd, under that end's lock.

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "link/link.hpp"
#include "message/sieve.hpp"

namespace tailrace::detail {

class Lane;

/// A link to one receiver, and on an at-least-once channel what it has yet to acknowledge.
struct Outlet {
  std::unique_ptr<OutLink> link;
  Lane* lane = nullptr;  ///< Null until the receiver has accepted the link.
  bool ended = false;
  std::deque<Message> kept;  ///< An acknowledged one is empty until those before it have gone.
  std::uint64_t first_kept = 0;
};

/// Receivers of which any one may take a message: all those of a push channel, one index of a
/// by-frame channel, or one subscriber. What a dead one left waits here for the next.
class Lane {
 public:
  /// With `expected` receivers, the lane is given up when all of them have gone for good. With
  /// none, it waits for ever.
  Lane(SenderStats& stats, bool at_least_once, std::set<std::string> expected = {})
      : stats_(stats),
        at_least_once_(at_least_once),
        supervised_(!expected.empty()),
        expected_(std::move(expected)) {}

  void add(Outlet& outlet);
  /// It stays while receivers come and go.
  void set_filter(const Filter& filter) { sieve_ = Sieve(filter); }
  const Sieve& sieve() const noexcept { return sieve_; }
  /// What the parts that pass the filter take: no slots if none does. `whole` is for all of them.
  Demand demand_of(const Message& message, const Demand& whole) const noexcept;
  /// The outlet's receiver has gone. Takes back what it left.
  void remove(Outlet& outlet);
  void receiver_gone(const std::string& name, bool finished);
  /// From now on the lane is given up as soon as it has no outlet.
  void expect_nobody();

  /// After `ready`, put() takes that message.
  Offer offer(const Message& message, const Demand& demand) {
    if (!backlog_.empty() && flush() != Offer::ready) return Offer::full;
    return choose(message, demand);
  }
  void put(Message& message, const Demand& demand) {
    if (at_least_once_ || chosen_ == nullptr) return keep_or_discard(message, demand);
    chosen_->link->put(message, demand);
  }
  /// For drop-oldest, after `full`: the message joins the backlog, at the cost of the oldest there.
  void hold_back(Message message);
  bool has_room(const Demand& demand);
  void arm(bool patient);

  /// Sends the backlog on. `needs_copy` is about its first message.
  Offer flush();
  std::deque<Message>& backlog() noexcept { return backlog_; }
  /// Returns whether there were any.
  bool take_acknowledgements();

  /// Messages that nobody has taken yet.
  std::uint64_t queued();
  bool awaits_acknowledgement() const noexcept;
  /// Ends the stream on every outlet, present or not yet ended.
  void end();
  void note_drop();

  OutLink* only_link() const noexcept {
    const bool plain =
        outlets_.size() == 1 && backlog_.empty() && !at_least_once_ && sieve_.passes_all();
    return plain ? outlets_[0]->link.get() : nullptr;
  }
  /// After a `ready` offer: where put() will send it, if anywhere.
  OutLink* chosen() const noexcept { return chosen_ == nullptr ? nullptr : chosen_->link.get(); }
  bool empty() const noexcept { return outlets_.empty(); }
  bool expects(const std::string& name) const { return expected_.contains(name); }
  bool supervised() const noexcept { return supervised_; }
  bool given_up() const noexcept { return supervised_ && expected_.empty() && outlets_.empty(); }
  /// Whether every receiver that is expected has a link.
  bool complete() const;
  Overflow overflow() const noexcept { return overflow_; }

 private:
  Offer choose(const Message& message, const Demand& demand) {
    std::size_t too_small = 0;
    for (std::size_t tries = outlets_.size(); tries > 0; --tries) {
      if (++turn_ >= outlets_.size()) turn_ = 0;
      chosen_ = outlets_[turn_];
      if (!usable(*chosen_)) continue;
      if (overflow_ == Overflow::drop_oldest) stats_.dropped += chosen_->link->drop_oldest(demand);
      const Offer outcome = chosen_->link->offer(message, demand);
      if (outcome == Offer::ready || outcome == Offer::needs_copy) return outcome;
      too_small += outcome == Offer::too_large ? 1 : 0;
    }
    chosen_ = nullptr;
    if (too_small != 0 && too_small == outlets_.size()) return Offer::too_large;
    return given_up() ? Offer::ready : Offer::full;
  }
  bool usable(const Outlet& outlet) const noexcept {
    return !outlet.ended && (!at_least_once_ || outlet.kept.size() < OutLink::unacknowledged_limit);
  }
  void keep_or_discard(Message& message, const Demand& demand);
  bool take_acknowledgements(Outlet& outlet);

  SenderStats& stats_;
  const bool at_least_once_;
  std::vector<Outlet*> outlets_;
  std::size_t turn_ = 0;
  Outlet* chosen_ = nullptr;
  std::deque<Message> backlog_;
  std::size_t backlog_bytes_ = 0;

  bool supervised_;
  bool failed_ = false;
  std::set<std::string> expected_;
  Overflow overflow_ = Overflow::block;
  std::size_t window_ = 0;
  Sieve sieve_;
  std::vector<std::uint32_t> numbers_;
};

}  // namespace tailrace::detail

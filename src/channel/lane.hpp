#pragma once

// Not thread-safe: a lane is part of its SendEnd, under that end's lock.

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "channel/callees.hpp"
#include "channel/owed_notices.hpp"
#include "cluster/channel_counters.hpp"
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
  bool used = true;  ///< Since the last look for idle links.
  Clock::time_point busy_at{};
};

/// How near a sender is to being held up.
struct Load {
  double fill = 0;  ///< Of its fullest lane, from 0 to 1, or more with a backlog.
  std::size_t window = ~std::size_t{0};  ///< The least of any link's, as are the slots.
  std::size_t slots = ~std::size_t{0};
};

/// Receivers of which any one may take a message: all those of a push channel, one index of a
/// by-frame channel, or one subscriber. What a dead one left waits here for the next.
class Lane {
 public:
  Lane(SenderStats& stats, bool at_least_once, const Callees::Call& call, const ToldNotices& told)
      : stats_(stats), at_least_once_(at_least_once), callees_(call), told_(told) {}

  /// With expected receivers, the lane is given up when all of them have gone for good. With none,
  /// it waits for ever.
  void expect(const ReceiverTerms& receiver);
  Callees& callees() noexcept { return callees_; }
  /// Those of its channel. Null outside a topology.
  ChannelCounters* counters() const noexcept { return counters_; }
  void count_into(ChannelCounters* counters) noexcept { counters_ = counters; }
  /// The receiver's stream ends as soon as nothing has to go to it.
  void retire(const std::string& name);
  bool retired() const noexcept { return retired_; }
  void end_retirees();

  void add(Outlet& outlet);
  /// It stays while receivers come and go.
  void set_filter(const Filter& filter) { sieve_ = Sieve(filter); }
  const Sieve& sieve() const noexcept { return sieve_; }
  /// What the parts that pass the filter take: no slots if none does. `whole` is for all of them.
  Demand demand_of(const Message& message, const Demand& whole) const noexcept;
  /// The outlet's receiver has gone. Takes back what it left.
  void remove(Outlet& outlet);
  /// Whether nothing would be lost or delayed if the outlet were closed.
  bool can_spare(Outlet& outlet) const;
  /// The outlet is about to be closed for being idle.
  void rest(Outlet& outlet);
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
  std::deque<Message> take_backlog();
  /// The message goes to the front of the backlog.
  void put_back(Message message);

  // In send_end_overload.cpp.

  /// It goes after all of the backlog. With no backlog, seal_notices() must follow.
  void owe(const Notice& notice);
  void seal_notices() { backlog_bytes_ += owed_.move_to(backlog_); }
  std::size_t notices_owed() const noexcept { return owed_.size(); }
  /// For a receiver that is new, or has been restarted.
  void repeat_notices();
  bool can_defer() const noexcept;
  /// The message joins the backlog, and is never dropped from it.
  void defer(Message message);
  /// Without the notices.
  std::size_t messages_in_backlog() const noexcept;
  void measure(Load& load);
  bool holds_sender_up() const noexcept {
    return overflow_ == Overflow::block && !retired_ && !given_up();
  }

  /// Returns whether there were any.
  bool take_acknowledgements();

  /// Messages that nobody has taken yet.
  std::uint64_t queued();
  bool awaits_acknowledgement() const noexcept;
  /// Whether some receiver that owes an acknowledgement has gone silent.
  bool has_silent_debtor() const;
  /// Ends the stream on every outlet, present or not yet ended.
  void end();
  bool has_ended() const noexcept { return ended_; }
  void note_drop();

  OutLink* only_link() const noexcept {
    const bool plain = outlets_.size() == 1 && backlog_.empty() && !at_least_once_ &&
                       sieve_.passes_all() && callees_.size() <= 1 && retiring_.empty();
    return plain ? outlets_[0]->link.get() : nullptr;
  }
  /// After a `ready` offer: where put() will send it, if anywhere.
  OutLink* chosen() const noexcept { return chosen_ == nullptr ? nullptr : chosen_->link.get(); }
  bool empty() const noexcept { return outlets_.empty(); }
  bool supervised() const noexcept { return supervised_; }
  bool given_up() const noexcept { return supervised_ && callees_.size() == 0 && outlets_.empty(); }
  /// Nothing is dropped for want of a link that is about to open.
  Overflow overflow() const noexcept { return callees_.awaiting() ? Overflow::block : overflow_; }

 private:
  Offer choose(const Message& message, const Demand& demand) {
    if (callees_.take_turn()) return Offer::full;
    std::size_t too_small = 0;
    for (std::size_t tries = outlets_.size(); tries > 0; --tries) {
      if (++turn_ >= outlets_.size()) turn_ = 0;
      chosen_ = outlets_[turn_];
      if (!usable(*chosen_)) continue;
      if (overflow_ == Overflow::drop_oldest) count_drops(chosen_->link->drop_oldest(demand));
      const Offer outcome = chosen_->link->offer(message, demand);
      chosen_->used = true;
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
  void count_drops(std::uint64_t count) noexcept {
    stats_.dropped += count;
    if (counters_ != nullptr) counters_->dropped.add(count);
  }
  void set_terms(const ReceiverTerms& terms);
  void keep_or_discard(Message& message, const Demand& demand);
  bool take_acknowledgements(Outlet& outlet);

  SenderStats& stats_;
  const bool at_least_once_;
  std::vector<Outlet*> outlets_;
  std::size_t turn_ = 0;
  Outlet* chosen_ = nullptr;
  std::deque<Message> backlog_;
  std::size_t backlog_bytes_ = 0;
  OwedNotices owed_;

  bool supervised_ = false;
  bool failed_ = false;
  bool ended_ = false;
  Callees callees_;
  const ToldNotices& told_;
  std::set<std::string> retiring_;
  bool retired_ = false;  ///< Nobody is left to take new messages.
  Overflow overflow_ = Overflow::block;
  std::size_t window_ = 0;
  Sieve sieve_;
  std::vector<std::uint32_t> numbers_;
  ChannelCounters* counters_ = nullptr;
};

}  // namespace tailrace::detail

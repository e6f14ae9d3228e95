#include "channel/receive_end.hpp"

#include <algorithm>

#include "channel/node_core.hpp"
#include "message/notice.hpp"

namespace tailrace::detail {

/// Locked. Returns false if the message has to go the long way after all.
bool ReceiveEnd::keep_express(Message& message) {
  if (unpacks_ && has_packed_part(message)) {
    park(inlets_[0], message);
    return false;
  }
  ++stats_.messages;
  stats_.bytes += message.payload_bytes();
  return true;
}

/// A success fills either `message`, or `parcel`, which the caller then has to open().
inline Result<> ReceiveEnd::take_locked(Message& message, std::unique_ptr<Parcel>& parcel,
                                        std::uint64_t& feed) {
  if (!complaints_.empty()) return next_complaint();
  if (favour_laggards_) turn_to_laggard();
  for (std::size_t tries = inlets_.size(); tries > 0; --tries) {
    if (turn_ >= inlets_.size()) turn_ = 0;
    const std::size_t index = turn_++;
    Inlet& inlet = inlets_[index];
    if (inlet.feed->muted) continue;
    if (!inlet.parcel) {
      const Take outcome = inlet.link->take(message);
      if (outcome == Take::nothing) continue;
      if (outcome != Take::message) return take_failed(index, outcome);
      if (unpacks_ && has_packed_part(message)) park(inlet, message);
    }
    if (inlet.parcel) {
      Result<> room = unpacks_frames_ ? Result<>() : reserve(inlet.parcel->unpacking, false);
      if (room.status() == Status::would_block) continue;
      if (!room) return room;
      parcel = std::move(inlet.parcel);
    }
    Message& taken = parcel ? parcel->message : message;
    inlet.feed->last_frame = taken[0].header.frame;
    feed = inlet.feed->id;
    if (is_notice(taken)) [[unlikely]] {
      ++notices_taken_;
      if (inlet.hung_up) settle();
      return {};
    }
    const std::size_t bytes = taken.payload_bytes();
    if (!parcel) {
      ++stats_.messages;
      stats_.bytes += bytes;
    }
    if (Counters* const device = device_) {
      if (!parcel) device->count_taken(bytes);
      if (!MessageAccess::has_receipts(taken)) device->collected.add();
    }
    if (ChannelCounters* const counters = inlet.feed->counters) {
      counters->messages.add();
      counters->bytes.add(bytes);
      if ((taken[0].header.flags & timed_flag) != 0) [[unlikely]]
        count_timed(taken, *counters);
    }
    if (inlet.hung_up) settle();
    return {};
  }
  if (closed_) return Status::closed;
  settle();
  if (!complaints_.empty()) return next_complaint();
  return stream_ended() ? Status::end_of_stream : Status::would_block;
}

Result<> ReceiveEnd::take_failed(std::size_t index, Take outcome) {
  std::string fault = inlets_[index].link->fault();
  if (outcome == Take::exhausted) return {Status::exhausted, std::move(fault)};
  drop(index);
  return {Status::refused, std::move(fault)};
}

Result<> ReceiveEnd::take(Message& message, bool arm, std::uint64_t& feed) {
  std::unique_ptr<Parcel> parcel;
  std::unique_lock lock(lock_);
  Result<> outcome = take_locked(message, parcel, feed);
  while (arm && outcome.status() == Status::would_block && ready_locked(true)) {
    outcome = take_locked(message, parcel, feed);
  }
  update_descriptor();
  express_ = inlets_.size() == 1 && !inlets_[0].hung_up && !inlets_[0].finished && !closed_ &&
             complaints_.empty() && !has_descriptor() && !favour_laggards_ && !inlets_[0].parcel;
  only_link_ = express_ ? inlets_[0].link.get() : nullptr;
  lock.unlock();
  if (parcel) return open(*parcel, message);
  return outcome;
}

/// Returns whether there is a result. Apart, so that the look which finds a reply stays short.
[[gnu::noinline]] bool ReceiveEnd::look_thoroughly(Result<Message>& result) {
  std::uint64_t feed = 0;
  Result<> taken = take(*result, false, feed);
  if (taken.status() == Status::would_block) return false;
  static_cast<Result<>&>(result) = std::move(taken);
  return true;
}

bool ReceiveEnd::spin(Result<Message>& result, Deadline deadline) {
  // Each look at an empty link takes away the cache line that its sender is about to write. That
  // is the price of a quick reply, but it would make a dense stream several times slower, so
  // there the sender is left alone for a moment.
  constexpr std::chrono::nanoseconds stream_pause = std::chrono::microseconds(5);
  const bool replying = std::exchange(sent_since_waiting, false);
  if (!replying && streaming_) {
    linger(std::min(spinner_.limit(), stream_pause));
  }
  // What this thread was lent back may be what a peer needs in order to send.
  node_->collect_returns();
  unsigned looks = 0;
  const bool found = spinner_.spin(deadline, replying ? Spinner::eagerly : 1, [&] {
    constexpr unsigned thorough_every = 64;
    ++looks;
    if (take_express(*result)) return true;
    return (looks % thorough_every == 0 || !express_) && look_thoroughly(result);
  });
  constexpr unsigned looks_in_a_dense_stream = 24;
  streaming_ = found && looks <= looks_in_a_dense_stream;
  return found;
}

void ReceiveEnd::receive_in_general(Result<Message>& result, Deadline deadline) {
  Result<>& outcome = result;
  if (inherited()) {
    outcome = Status::closed;
    return;
  }
  std::uint64_t feed = 0;
  const auto attempt = [&](bool arm) {
    outcome = take(*result, arm, feed);
    return outcome.status() != Status::would_block;
  };
  // If the express way is open, it has only just been found empty.
  if (deadline.is_immediate() || !express_) {
    if (attempt(false)) return;
    if (deadline.is_immediate()) return node_->end_burst();
  }
  outcome = Status::ok;
  if (spin(result, deadline)) return;
  const Sleepers::Bed bed(sleepers_);
  for (std::optional<StallNotice> stall; !attempt(true);) {
    if (deadline.passed()) {
      outcome = Status::timeout;
      return;
    }
    // A wait for room in the pool holds the node up just as one in allocate() does.
    if (!lacks_room()) {
      stall.reset();
    } else if (!stall) {
      stall.emplace(node_->stalls(), true);
    }
    bed.sleep(stall ? std::min(deadline.time(), stall->before_sleep()) : deadline.time());
  }
}

bool ReceiveEnd::ready_locked(bool arm) {
  if (closed_) return true;
  for (Inlet& inlet : inlets_) {
    // A muted link is armed only while empty, for the sake of its end of stream.
    if (inlet.feed->muted && inlet.has_message()) continue;
    if (arm && !inlet.parcel) inlet.link->arm();
    if (!inlet.feed->muted && can_give(inlet, arm)) return true;
  }
  settle();
  return !complaints_.empty() || stream_ended();
}

void ReceiveEnd::turn_to_laggard() noexcept {
  // Some plain turns too, or a sender with a wrong clock could be passed over for ever.
  constexpr std::uint64_t plain_turn_every = 16;
  if (const std::uint64_t taken = stats_.messages + notices_taken_; taken % plain_turn_every == 0) {
    turn_ = taken / plain_turn_every % std::max<std::size_t>(inlets_.size(), 1);
    return;
  }
  std::uint64_t lowest = ~std::uint64_t{0};
  for (std::size_t index = 0; index < inlets_.size(); ++index) {
    const Inlet& inlet = inlets_[index];
    if (inlet.feed->last_frame >= lowest || inlet.finished) continue;
    lowest = inlet.feed->last_frame;
    turn_ = index;
  }
}

/// Notices links that have nothing more to give.
void ReceiveEnd::settle() {
  for (std::size_t index = inlets_.size(); index-- > 0;) {
    Inlet& inlet = inlets_[index];
    const bool ended = inlet.link->ended();
    if ((!ended && !inlet.hung_up) || inlet.has_message()) continue;
    if (ended && !std::exchange(inlet.finished, true)) {
      inlet.feed->ended = true;
      senders_to_end_ -= senders_to_end_ > 0 ? 1 : 0;
      bell_->ring();  // Other threads may be asleep.
    }
    // An ended link stays until it hangs up, since acknowledgements may still cross it.
    if (!inlet.hung_up) continue;
    if (!ended && !inlet.feed->expected) {
      complain(Status::peer_lost, "the sender '" + inlet.link->sender() + "' on " +
                                      inlet.feed->address + " went away without closing");
    }
    drop(index);
  }
}

void ReceiveEnd::drop(std::size_t index) {
  express_ = false;
  const auto feed = inlets_[index].feed;
  stats_.dropped += inlets_[index].link->dropped();
  const Parcel* const parcel = inlets_[index].parcel.get();
  if (parcel != nullptr && !MessageAccess::has_receipts(parcel->message)) ++stats_.dropped;
  const bool said_goodbye = inlets_[index].hung_up && inlets_[index].link->said_goodbye();
  // The link goes first, or letting go of the parcel would acknowledge it.
  inlets_[index].link.reset();
  inlets_.erase(inlets_.begin() + static_cast<std::ptrdiff_t>(index));
  if (--feed->links == 0 && !feed->expected) {
    feeds_.erase(feed);
  } else {
    note_unlinked(*feed, said_goodbye);
  }
  bell_->ring();
}

bool ReceiveEnd::may_send(const Feed& feed) const noexcept {
  return !feed.ended && (feed.links != 0 || !(feed.gone || no_restarts_));
}

bool ReceiveEnd::stream_ended() const noexcept {
  return senders_to_end_ == 0 && holds_ == 0 &&
         std::all_of(inlets_.begin(), inlets_.end(), [](const Inlet& in) { return in.finished; }) &&
         std::none_of(feeds_.begin(), feeds_.end(), [&](const Feed& f) { return may_send(f); });
}

void ReceiveEnd::describe_feeds(std::vector<FeedState>& feeds) {
  feeds.clear();
  const std::lock_guard lock(lock_);
  for (const Feed& feed : feeds_) {
    if (feed.links != 0 || !may_send(feed)) continue;
    const bool absent = !call_ || (feed.summoned && Clock::now() < feed.excused_until);
    feeds.push_back({feed.id, absent, false, 0, {}});
  }
  for (Inlet& inlet : inlets_) {
    if (inlet.finished) continue;
    // A dead sender's last word on its stall no longer holds, but it may be on its way back.
    const bool returning = inlet.hung_up && inlet.feed->expected && !inlet.link->ended() &&
                           !inlet.feed->gone && !no_restarts_;
    feeds.push_back({inlet.feed->id, returning, inlet.has_message(), inlet.feed->last_frame,
                     inlet.hung_up ? Stall{} : inlet.link->stall()});
  }
}

void ReceiveEnd::mute(const std::vector<std::uint64_t>& feeds) {
  const std::lock_guard lock(lock_);
  for (Feed& feed : feeds_) feed.muted = std::binary_search(feeds.begin(), feeds.end(), feed.id);
}

void ReceiveEnd::forget_frames() {
  const std::lock_guard lock(lock_);
  for (Feed& feed : feeds_) {
    feed.muted = false;
    feed.last_frame = 0;
  }
}

std::string ReceiveEnd::name_of(std::uint64_t feed) const {
  const std::lock_guard lock(lock_);
  const auto found = std::ranges::find(feeds_, feed, &Feed::id);
  return found == feeds_.end() ? "" : found->name;
}

void ReceiveEnd::favour_laggards() {
  const std::lock_guard lock(lock_);
  favour_laggards_ = true;
  express_ = false;
}

ReceiverStats ReceiveEnd::stats() const {
  if (inherited()) return {};
  const std::lock_guard lock(lock_);
  ReceiverStats stats = stats_;
  stats.senders = inlets_.size();
  for (const Inlet& inlet : inlets_) stats.dropped += inlet.link->dropped();
  return stats;
}

}  // namespace tailrace::detail

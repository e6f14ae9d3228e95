// The owner's half of an Inbound: taking messages, and saying so. The rest is in
// inbound_frames.cpp.

#include "link/net/inbound.hpp"

#include <algorithm>

#include "link/net/siblings.hpp"
#include "os/thread_local.hpp"

namespace tailrace::detail::net {
namespace {

/// The longest that a sender goes without news of what has been taken or acknowledged.
constexpr Clock::duration report_interval = std::chrono::milliseconds(1);

constinit TAILRACE_FAST_THREAD_LOCAL std::uint64_t takes_by_this_thread = 0;

}  // namespace

Inbound::Inbound(SessionTerms given, LinkHost host, bool shares_bodies)
    : Session(std::move(given)), host_(std::move(host)), shares_bodies_(shares_bodies) {}

void Inbound::start(const std::shared_ptr<Engine>& engine) {
  Session::start(engine);
  if (terms.at_least_once) {
    receipted_ = std::make_shared<Receipted>();
    receipts_bell_ = std::make_shared<const os::Bell>();
    acknowledger_ =
        std::make_shared<Acknowledger>(std::shared_ptr<NumberRing>(receipted_, &receipted_->ring),
                                       receipted_->wanted, receipts_bell_);
    task_->watch(receipts_bell_->descriptor());
  }
  if (!shares_bodies_) return;
  const std::weak_ptr self = std::static_pointer_cast<Inbound>(shared_from_this());
  siblings_ = Siblings::create(host_, terms.id, [self](std::uint64_t number, Buffer body) {
    if (const auto alive = self.lock()) alive->adopt_body(number, std::move(body));
  });
}

bool Inbound::next_parcel() noexcept {
  note_call();
  if (broken() || (!has_whole_ && !attended() && !took_a_body_)) return false;
  // A look at an empty rail is a system call, which a thread that has work from others makes
  // seldom.
  constexpr unsigned look_every = 64;
  const bool has_work =
      std::exchange(takes_at_last_look_, takes_by_this_thread) != takes_by_this_thread;
  if (was_empty_ && has_work && !has_whole_ && ++looks_skipped_ % look_every != 0) return false;
  const Call call(*this);
  if (whole_.empty() && attended()) exchange(false);
  was_empty_ = whole_.empty();
  if (was_empty_) {
    // The sender's pool may be waiting for it, and this thread has nothing better to do.
    if (std::exchange(took_a_body_, false) && unreported()) send_standing();
    return false;
  }
  constexpr std::size_t most_spare = 16;
  if (spare_tables_.size() < most_spare && current_.table.capacity() <= 4 * full_parcel) {
    spare_tables_.push_back(std::move(current_.table));
  }
  current_ = std::move(whole_.front());
  whole_.pop_front();
  has_whole_ = !whole_.empty();
  table_bytes_ -= current_.table.size();
  body_bytes_ -= current_.body_size;
  reader_ = TableReader(current_.table.span().subspan(current_.riders * sizeof(Rider)));
  body_used_ = 0;
  return true;
}

Buffer Inbound::cut_from_body(std::uint64_t size, bool writable) {
  const std::uint64_t offset = aligned_in_body(body_used_);
  const Buffer& body = current_.body;
  if (size <= inline_limit || offset > body.size() || size > body.size() - offset) {
    throw ProtocolError("it sent a part that lies outside its body");
  }
  body_used_ = offset + size;
  took_a_body_ = true;
  BufferAccess::block(body)->retain();
  return BufferAccess::adopt(BufferAccess::block(body), BufferAccess::data(body) + offset, size,
                             writable && body.writable());
}

Take Inbound::take_from_parcel(Message& message) {
  constexpr auto relaxed = std::memory_order_relaxed;
  std::uint64_t slots = taken_slots_.load(relaxed);
  try {
    slots += reader_.read(
        message, [&](std::uint64_t size, bool writable) { return cut_from_body(size, writable); });
    if ((--current_.messages == 0) != reader_.at_end()) {
      throw ProtocolError("it sent a table with the wrong number of messages");
    }
    if (acknowledger_) acknowledger_->attach(message, taken_messages_.load(relaxed));
  } catch (const std::exception& error) {
    MessageAccess::clear(message);
    reader_ = {};
    const Call call(*this);
    break_off(error);
    return Take::broken;
  }
  if (reader_.at_end()) {
    current_.body = {};
    last_frame_ = message[0].header.frame;
  }
  const std::uint64_t bytes = taken_bytes_.load(relaxed) + message.payload_bytes();
  ++takes_by_this_thread;
  taken_bytes_.store(bytes, relaxed);
  taken_slots_.store(slots, relaxed);
  taken_messages_.store(taken_messages_.load(relaxed) + 1, relaxed);
  // With no real fence the timer may just have been stopped, so it runs once more after that.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!report_timed_ || slots >= report_at_slots_ || bytes >= report_at_bytes_) report();
  return Take::message;
}

void Inbound::report() {
  constexpr std::size_t most_unreported = std::size_t{4} << 20U;
  note_call();
  const Call call(*this);
  send_standing();
  report_at_slots_ = taken_slots_.load(std::memory_order_relaxed) + slot_limit / 8;
  report_at_bytes_ =
      taken_bytes_.load(std::memory_order_relaxed) + std::min(terms.window / 4, most_unreported);
  if (!report_timed_ && !attended()) schedule(report_interval);
  report_timed_ = true;
}

bool Inbound::unreported() const noexcept {
  return reported_.taken_messages != taken_messages_.load(std::memory_order_relaxed) ||
         reported_.taken_slots != taken_slots_.load(std::memory_order_relaxed) ||
         reported_.taken_bytes != taken_bytes_.load(std::memory_order_relaxed);
}

Clock::duration Inbound::tend(bool beat) {
  if (beat) clear_the_way();
  // An idle forwarder has to pass that on.
  if (beat && terms.follows_stalls && is_cut_off()) wake_owner();
  Clock::duration wanted = terms.heartbeat;
  retry_after_ = starved() ? std::clamp<Clock::duration>(2 * retry_after_, report_interval / 4,
                                                         16 * report_interval)
                           : Clock::duration{};
  if (starved()) wanted = retry_after_;

  bool busy = report_timed_;
  if (unreported()) {
    busy = true;
    for (Track& track : tracks_) track.owes_standing = true;
    if (std::none_of(tracks_.begin(), tracks_.end(),
                     [](const Track& track) { return !track.loaded(); }))
      busy = false;
    report_timed_ = busy;
  } else {
    report_timed_ = false;
  }
  if (receipted_) {
    const std::size_t before = unheard_.size();
    const auto read = [&] {
      receipted_->ring.drain(receipts_read_, [&](std::uint32_t n) { unheard_.push_back(n); });
    };
    read();
    if (unheard_.size() == before) {
      receipted_->wanted.raise();
      read();
    }
    busy = busy || unheard_.size() != before;
    if (unheard_.size() != before && attended()) wanted = report_interval;
  }
  return busy && !attended() ? std::min(wanted, report_interval) : wanted;
}

void Inbound::arm() noexcept {
  if (!reader_.at_end()) return;
  const Call call(*this);
  armed_ = true;
  if (whole_.empty() && attended()) exchange(false);
  if (!whole_.empty() || !attended()) return;
  stop_attending();
  if (report_timed_) schedule(report_interval);
}

bool Inbound::said_goodbye() noexcept {
  const Call call(*this);
  return peers_.has(Standing::goodbye);
}

std::uint64_t Inbound::dropped() noexcept {
  const Call call(*this);
  return peers_.dropped;
}

// What this side holds is not of the sender's pool, so a stall is never one that a copy would end.
// A sender whose messages are still crossing is held back too: by the network. One whose rails
// have hung up may be on its way back from a crash.
Stall Inbound::stall() noexcept {
  const Call call(*this);
  const bool crossing =
      (!partial_.empty() || peers_.messages > arrived_) && !starved() && any_rail_speaks();
  if (in_doubt() || is_cut_off()) return {peers_.stall_epoch | 1U, 0, false};
  if (crossing) return {peers_.stall_epoch | 1U, last_frame_, false};
  return {peers_.stall_epoch, peers_.stall_frame, false};
}

/// Whether a heartbeat is overdue, as far as the looks at it can tell.
bool Inbound::is_cut_off() noexcept {
  if (terms.silence_excused.count() == 0) return false;
  const Clock::time_point now = Clock::now();
  if (std::exchange(heard_, peers_.serial + arrived_) != peers_.serial + arrived_) heard_at_ = now;
  return now - heard_at_ > terms.heartbeat * 6 / 5 && now - heard_at_ < terms.silence_excused &&
         !starved();
}

bool Inbound::starved() const noexcept {
  return std::any_of(tracks_.begin(), tracks_.end(),
                     [](const Track& track) { return track.starved; });
}

void Inbound::on_leave() {
  if (acknowledger_) {
    acknowledger_->close();
    tend(false);
  }
  reader_ = {};
  current_ = {};
  whole_.clear();
  partial_.clear();
}

void Inbound::on_over() {
  partial_.clear();
  if (acknowledger_) acknowledger_->close();
}

}  // namespace tailrace::detail::net

// The owner's half of an Outbound: credit and packing. The rest is in outbound_frames.cpp.

#include "link/net/outbound.hpp"

#include <algorithm>

#include "message/recycling.hpp"
#include "os/thread_local.hpp"

namespace tailrace::detail::net {
namespace {

/// A socket on a fast network is never full, yet each write keeps its thread for microseconds. So
/// a rail counts as busy too while one thread's messages follow its writes this closely.
constexpr Clock::duration burst_gap = std::chrono::microseconds(5);
/// How long the end of a burst waits for more, unless its thread starts to wait first. The longer
/// time is for a stream that fills its parcels anyway.
constexpr Clock::duration shortest_hold = std::chrono::microseconds(50);
constexpr Clock::duration longest_hold = std::chrono::milliseconds(1);

struct Burst {
  Clock::time_point began{};
  Clock::time_point last_write{};
  bool held_back = false;
};
constinit TAILRACE_FAST_THREAD_LOCAL Burst this_threads_burst;

}  // namespace

Outbound::Outbound(SessionTerms given, std::size_t largest_body)
    : Session(std::move(given)),
      largest_body_(largest_body),
      packing_limit_(std::min({full_parcel, largest_body / 4, terms.window / 4})),
      hold_for_(shortest_hold) {}

bool Outbound::end_burst() noexcept { return std::exchange(this_threads_burst, {}).held_back; }

bool Outbound::could_ever_take(const Demand& demand) const noexcept {
  return demand.loans == 0 || demand.bytes + (demand.loans - 1) * body_alignment <= largest_body_;
}

inline bool Outbound::fits(const Demand& demand) const noexcept {
  return !over() && (put_.messages == taken_.messages ||
                     (put_.slots - taken_.slots + demand.slots <= slot_limit &&
                      put_.bytes - taken_.bytes + demand.bytes <= terms.window));
}

bool Outbound::fetch_credit(const Demand& demand) {
  if (attended()) {
    exchange(true);
  } else if (packing_) {
    write();
  }
  return fits(demand);
}

bool Outbound::has_room(const Demand& demand) {
  note_call();
  const Call call(*this);
  return fits(demand) || fetch_credit(demand);
}

// In a stream of small messages, all but the first of a parcel just add their record.
bool Outbound::try_put(Message& message) {
  note_call();
  const Call call(*this);
  const Part& part = MessageAccess::only(message);
  const std::size_t size = part.payload.size();
  if (!packing_ || !is_recyclable(message) || !fits({size, 1, 0})) [[unlikely]] {
    return try_put_in_general(message);
  }
  write_plain_record(packing_->frame, part);
  ++packing_->messages;
  put_ = {put_.messages + 1, put_.slots + 1, put_.bytes + size};
  recycle(message);
  if (parcel_is_full()) [[unlikely]]
    dispatch();
  return true;
}

[[gnu::noinline]] bool Outbound::try_put_in_general(Message& message) {
  const Demand demand = Demand::of(message);
  if (!could_ever_take(demand) || (!fits(demand) && !fetch_credit(demand))) return false;
  pack(message, demand);
  if (packing_->messages == 1 || parcel_is_full()) dispatch();
  return true;
}

void Outbound::put(Message& message, const Demand& demand, Ride ride,
                   std::span<const Rider> riders) {
  const Call call(*this);
  const bool apart = ride.carriage || !riders.empty();
  if (apart) {
    seal();
    begin_parcel(riders);
    packing_->ride = std::move(ride);
  }
  pack(message, demand);
  if (apart) {
    seal();
    write();
  } else if (packing_->messages == 1 || parcel_is_full()) {
    dispatch();
  }
}

void Outbound::begin_parcel(std::span<const Rider> riders) {
  if (spare_.empty()) spare_.push_back(std::make_shared<Parcel>());
  packing_ = std::move(spare_.back());
  spare_.pop_back();
  packing_->number = put_.messages;
  packing_->riders = static_cast<std::uint32_t>(riders.size());
  packing_->frame.extend(sizeof(FrameHead));
  packing_->frame.append(std::as_bytes(riders));
}

inline void Outbound::pack(Message& message, const Demand& demand) {
  if (packing_ && packing_->messages != 0 &&
      demand.bytes + demand.slots * body_alignment > packing_limit_)
    seal();
  if (!packing_) begin_parcel({});
  Parcel& parcel = *packing_;
  const Part* const last = message.end() - 1;
  for (Part& part : message) {
    write_record(parcel.frame, part, &part != last);
    if (part.payload.size() <= inline_limit) continue;
    const std::uint64_t offset = aligned_in_body(parcel.body_size);
    parcel.body_size = offset + part.payload.size();
    parcel.payloads.emplace_back(offset, std::move(part.payload));
  }
  ++parcel.messages;
  put_ = {put_.messages + 1, put_.slots + demand.slots, put_.bytes + demand.bytes};
  MessageAccess::clear(message);
}

void Outbound::seal() {
  if (!packing_) return;
  Parcel& parcel = *packing_;
  const FrameHead head{
      FrameType::table, static_cast<std::uint32_t>(parcel.frame.size() - sizeof(FrameHead)),
      parcel.number, parcel.body_size, parcel.messages | std::uint64_t{parcel.riders} << 32U};
  std::memcpy(parcel.frame.span().data(), &head, sizeof head);
  waiting_.push_back({parcel.number});
  if (parcel.body_size != 0 && !parcel.ride.carriage) {
    waiting_.push_back({parcel.number, 0, parcel.body_size});
  }
  parcels_.push_back(std::move(packing_));
}

/// For a parcel that has its first message, or is full.
void Outbound::dispatch() {
  Burst& burst = this_threads_burst;
  const bool full = parcel_is_full();
  const Clock::time_point now = Clock::now();
  if (full) {
    filled_one_ = true;
    seal();
  } else if (now - burst.last_write >= burst_gap) {
    burst.began = now;
  } else if (burst_ == burst.began) {
    burst.held_back = true;
    if (!holding_back_) schedule(hold_for_);
    holding_back_ = true;
    return;
  }
  burst_ = burst.began;
  // What has been taken meanwhile is freed now, so that the same memory is used again while warm.
  if (full && attended()) {
    exchange(true);
  } else {
    write();
  }
  burst.last_write = Clock::now();
}

Clock::duration Outbound::tend(bool beat) {
  if (holding_back_) {
    hold_for_ =
        std::exchange(filled_one_, false) ? std::min(2 * hold_for_, longest_hold) : shortest_hold;
    holding_back_ = false;
  }
  if (std::exchange(news_, false)) send_standing();
  if (beat) recall_rides();
  return terms.heartbeat;
}

void Outbound::flush() {
  if (!holding_back_) return;
  const Call call(*this);
  hold_for_ = shortest_hold;
  filled_one_ = false;
  write();
}

void Outbound::collect(bool arm) {
  if (!attended()) return;
  const Call call(*this);
  exchange(true);
  if (arm) stop_attending();
}

void Outbound::arm() {
  const Call call(*this);
  armed_ = true;
  if (attended()) exchange(true);
  if (armed_) stop_attending();
}

void Outbound::end() {
  const Call call(*this);
  ended_ = true;
  send_standing();
}

void Outbound::say_goodbye() {
  const Call call(*this);
  goodbye_ = true;
}

std::uint64_t Outbound::queued() {
  const Call call(*this);
  if (attended()) exchange(true);
  return put_.messages - taken_.messages;
}

Credit Outbound::credit() {
  const Call call(*this);
  if (attended()) exchange(true);
  return {put_.bytes - taken_.bytes, terms.window, put_.slots - taken_.slots, slot_limit};
}

std::size_t Outbound::bytes_kept(const BlockOwner* pool) {
  const Call call(*this);
  std::size_t bytes = 0;
  const auto add = [&](const Parcel& parcel) {
    for (const auto& [offset, payload] : parcel.payloads) {
      if (pool == nullptr || BufferAccess::block(payload)->owner == pool) bytes += payload.size();
    }
  };
  for (const auto& parcel : parcels_) add(*parcel);
  if (packing_) add(*packing_);
  return bytes;
}

void Outbound::take_acknowledgements(std::vector<std::uint32_t>& numbers) {
  const Call call(*this);
  numbers.insert(numbers.end(), acknowledged_.begin(), acknowledged_.end());
  acknowledged_.clear();
}

void Outbound::note_drop() {
  const Call call(*this);
  ++dropped_;
  if (!std::exchange(news_, true)) schedule(10 * longest_hold);
}

void Outbound::note_stall(const Stall& stall) {
  const Call call(*this);
  stall_ = stall;
  if (!std::exchange(news_, true)) schedule((terms.follows_stalls ? 1 : 5) * longest_hold);
}

// A receiver that leaves in order says what it took. One that died may have taken any message whose
// table had gone, so those are not sent to another.
Remains Outbound::recover() {
  const Call call(*this);
  seal();
  tracks_.clear();
  Remains remains;
  const bool certain = peers_.has(Standing::leaving);
  for (const auto& parcel : std::exchange(parcels_, {})) {
    TableReader reader(
        parcel->frame.span().subspan(sizeof(FrameHead) + parcel->riders * sizeof(Rider)));
    auto payload = parcel->payloads.begin();
    for (std::uint64_t number = parcel->number; !reader.at_end(); ++number) {
      Message message;
      reader.read(message, [&](std::uint64_t, bool) { return std::move((payload++)->second); });
      if (number < taken_.messages) continue;
      if (certain || !parcel->table_sent) {
        remains.untaken.push_back(std::move(message));
      } else {
        ++remains.died_holding;
      }
    }
  }
  return remains;
}

}  // namespace tailrace::detail::net

// What passes over a NamedCourier's links. Each note carries its sender in Header::source.

#include "channel/node_core.hpp"
#include "reorg/named_courier.hpp"
#include "reorg/terms.hpp"

namespace tailrace::detail::reorg {

void NamedCourier::keep(int member) {
  const std::lock_guard lock(mutex_);
  lanes_[member].kept_in = hearing_;
}

bool NamedCourier::near(int member) {
  const std::lock_guard lock(mutex_);
  return !lanes_[member].network;
}

bool NamedCourier::put(Wire& wire, Message& note) {
  const Demand demand = Demand::of(note);
  if (wire.out->offer(note, demand) != Offer::ready) return false;
  wire.out->put(note, demand);
  wire.unsettled = wire.network;
  return true;
}

void NamedCourier::send(int member, Message note) {
  note[0].header.source = static_cast<std::uint32_t>(self_);
  const std::lock_guard lock(mutex_);
  const auto lane = lanes_.find(member);
  if (lane == lanes_.end()) return;
  const auto wire = wires_.find(lane->second.out);
  if (wire == wires_.end() || wire->second.hung_up) return;
  if (lane->second.queue.empty() && put(wire->second, note)) {
    if (wire->second.network) node_->end_burst();
    return;
  }
  lane->second.queue.push_back(std::move(note));
  task_->schedule();
}

void NamedCourier::look() {
  looked_ = true;
  const std::unique_lock driving(driving_, std::try_to_lock);
  if (driving) drive(false);
}

void NamedCourier::hand_over() {
  looked_ = false;
  const std::lock_guard driving(driving_);
  drive(true);
}

void NamedCourier::drive(bool arm) {
  Lock lock(mutex_);
  if (!begun_) return;
  for (auto entry = wires_.begin(); entry != wires_.end();) {
    auto& [number, wire] = *entry;
    const bool stays =
        wire.in ? tend_in(lock, number, wire, arm) : tend_out(lock, number, wire, arm);
    entry = stays && (searching_ || !wire.lobby) ? std::next(entry) : wires_.erase(entry);
  }
}

bool NamedCourier::tend_in(Lock& lock, std::uint64_t number, Wire& wire, bool arm) {
  const auto kept = [&] {
    const auto lane = lanes_.find(wire.member);
    return lane == lanes_.end() ? 0 : lane->second.kept_in;
  };
  for (bool armed = false;;) {
    Message note;
    const Take outcome = wire.in->take(note);
    if (outcome == Take::exhausted) task_->schedule(std::chrono::milliseconds(10));
    if (outcome == Take::broken || (outcome == Take::nothing && wire.hung_up)) break;
    if (outcome != Take::message) {
      if (!arm || std::exchange(armed, true)) return true;
      wire.in->arm();
      continue;
    }
    armed = false;
    if (wire.member == stranger) {
      if (note[0].header.source >= 2 * rank_limit) return false;
      wire.member = static_cast<int>(note[0].header.source);
    }
    if (kept() != 0 && kept() != number) continue;
    hearing_ = number;
    lock.unlock();
    listener_.hear(wire.member, std::move(note));
    lock.lock();
  }
  if (kept() != number) return false;
  const std::string why = wire.in->fault();
  lock.unlock();
  listener_.lost(wire.member, why);
  lock.lock();
  return false;
}

bool NamedCourier::tend_out(Lock& lock, std::uint64_t number, Wire& wire, bool arm) {
  Lane& lane = lanes_[wire.member];
  if (wire.hung_up) {
    // A plain hang-up is for the link from that member to tell, after its last note.
    const std::string why = wire.out->fault();
    if (lane.out == number) lane.queue.clear();
    if (why.empty()) return false;
    lock.unlock();
    listener_.complain(Status::refused, why);
    lock.lock();
    return false;
  }
  if (!wire.opened && wire.out->terms() != nullptr) {
    wire.opened = true;
    // A member on this host has a local link too. Of two links, the later is to its later life.
    const bool needless = wire.network && host_ != 0 && wire.out->terms()->index == host_;
    if (wire.lobby || (!needless && lane.kept_in == 0 && number > lane.out)) {
      lane.out = number;
      lane.network = wire.network;
      lane.queue.clear();
      lock.unlock();
      listener_.reached(wire.member);
      lock.lock();
    }
  }
  if (lane.out != number) return true;
  if (arm && (wire.unsettled || !lane.queue.empty())) wire.out->arm(false);
  while (!lane.queue.empty() && put(wire, lane.queue.front())) lane.queue.pop_front();
  if (wire.unsettled) wire.unsettled = wire.out->queued() != 0;
  return true;
}

}  // namespace tailrace::detail::reorg

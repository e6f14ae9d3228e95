// The half of a SendEnd that runs on the engine: links coming and going.

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"

namespace tailrace::detail {
namespace {

/// While acknowledgements keep coming they are taken on a timer, which spares the receiver a
/// system call for each.
constexpr auto acknowledgement_interval = std::chrono::microseconds(500);

}  // namespace

SendEnd::SendEnd(std::shared_ptr<NodeCore> node, const EndInfo& info,
                 const std::vector<ReceiverTerms>& expected)
    : End(std::move(node)),
      address_(info.address),
      at_least_once_(info.at_least_once),
      compression_(info.compression),
      idle_timeout_(info.idle_timeout),
      stalls_are_followed_(info.follows_stalls),
      router_(info, expected,
              !info.call ? Callees::Call() : [this, call = info.call](const std::string& name) {
                call(name);
                looking_->schedule(Callees::patience);
              },
              stats_) {}

std::shared_ptr<SendEnd> SendEnd::open(std::shared_ptr<NodeCore> node, EndInfo info,
                                       const std::vector<ReceiverTerms>& expected) {
  auto end = std::make_shared<SendEnd>(std::move(node), info, expected);
  end->tending_ = std::make_unique<Task>(end->node_->host().engine, end, &SendEnd::tend);
  end->looking_ = std::make_unique<Task>(end->node_->host().engine, end, &SendEnd::look);
  const std::weak_ptr weak = end;
  info.shape.sends = true;
  if (info.switchboard) info.shape.receivers = 0;  // Their number may change.
  info.adopt_out = [weak](std::unique_ptr<OutLink> link) {
    if (const auto alive = weak.lock()) alive->adopt(std::move(link));
  };
  end->node_->add(end);
  end->node_->stalls().add(end);
  end->join(std::move(info), weak);
  return end;
}

void SendEnd::adopt(std::unique_ptr<OutLink> link) {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  const std::uint64_t number = next_number_++;
  const auto task = std::make_shared<Task>(node_->host().engine, shared_from_this(),
                                           [number](SendEnd& end) { end.service(number); });
  link->attach(task);
  link->note_stall(told_stall(), false);
  Served& served = served_[number];
  served.outlet.link = std::move(link);
  served.task = task;
  service_locked(number);
}

void SendEnd::service(std::uint64_t number) {
  const std::lock_guard lock(lock_);
  if (served_.contains(number)) service_locked(number);
}

void SendEnd::service_locked(std::uint64_t number) {
  Outlet& outlet = served_.at(number).outlet;
  const bool alive = outlet.link->service();
  if (alive && (outlet.lane != nullptr || outlet.link->terms() == nullptr)) return;
  express_ = false;
  if (alive && router_.place(outlet)) {
    ++stats_.receivers;
    if (idle_timeout_.count() != 0) looking_->schedule(idle_timeout_ / 2);
  } else {
    if (outlet.lane != nullptr) {
      router_.remove(outlet);
      --stats_.receivers;
    } else if (const ReceiverTerms* const terms = outlet.link->terms()) {
      // It answered and hung up at once, so its call has neither been missed nor given a link.
      if (Callees* const callees = router_.callees_with(terms->name))
        callees->note_break(terms->name);
    }
    if (std::string fault = outlet.link->fault(); !fault.empty()) {
      complain(Status::refused, std::move(fault));
    }
    served_.erase(number);
  }
  tend_locked();
  tending_->schedule();
  bell_->ring();
}

/// Does what can be done without waiting. Returns whether any acknowledgement had come.
bool SendEnd::tend_locked() {
  bool acknowledged = false;
  router_.rehome();
  for (const auto& lane : router_.lanes()) {
    acknowledged |= at_least_once_ && lane->take_acknowledgements();
    while (lane->flush() == Offer::needs_copy) {
      if (node_->copy_to_shared(lane->backlog().front(), Deadline::immediate())) continue;
      tending_->schedule(std::chrono::milliseconds(5));
      break;
    }
    lane->end_retirees();
  }
  if (behind_) catch_up();
  if (acknowledged && ending_) router_.note_progress();
  return acknowledged;
}

void SendEnd::tend() {
  const std::lock_guard lock(lock_);
  bool acknowledged = tend_locked();
  bool waiting = ending_ || (at_least_once_ && !acknowledged);
  for (const auto& lane : router_.lanes()) {
    if (lane->backlog().empty()) continue;
    waiting = true;
    lane->arm(false);
  }
  if (waiting) {
    // Watching first, since it may report an old ring but never misses a new one.
    if (!std::exchange(tending_on_bell_, true)) tending_->watch(bell_->descriptor());
    if (at_least_once_ && !acknowledged) {
      for (auto& [number, served] : served_) served.outlet.link->arm_for_acknowledgement();
    }
    acknowledged |= tend_locked();
    if (ending_ && !router_.end(true) && router_.is_patient())
      tending_->schedule(Callees::patience);
  } else if (std::exchange(tending_on_bell_, false)) {
    tending_->unwatch(bell_->descriptor());
  }
  if (!acknowledged) return;
  tending_->schedule(acknowledgement_interval);
  if (ending_ || turned_away_) bell_->ring();
}

}  // namespace tailrace::detail

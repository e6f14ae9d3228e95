#include "channel/end.hpp"

#include "channel/node_core.hpp"
#include "channel/zmq/address.hpp"

namespace tailrace::detail {

End::End(std::shared_ptr<NodeCore> node)
    : node_(std::move(node)),
      bell_(std::make_shared<const os::Bell>()),
      spinner_(node_->spin()),
      sleepers_({bell_.get()}) {}

bool End::ready(bool arm) {
  if (inherited()) return true;
  const std::lock_guard lock(lock_);
  return ready_locked(arm);
}

// The descriptor is an event set over the bell. It stays readable from a ring until its event is
// taken, and only a call that leaves the end unready takes it.
int End::descriptor() {
  if (inherited()) throw Error("this channel belongs to the parent process");
  const std::lock_guard lock(lock_);
  if (!level_) {
    os::EventSet events;
    events.watch(bell_->descriptor());
    level_ = std::move(events);
    level_is_low_ = true;
    express_ = false;
    reset_level();
  }
  return level_->descriptor().get();
}

void End::reset_level() {
  if (!ready_locked(false)) {
    level_->wait(Deadline::immediate());
    level_is_low_ = true;
    if (!ready_locked(true)) return;
  }
  if (std::exchange(level_is_low_, false)) bell_->ring();
}

void End::join(EndInfo info, const std::weak_ptr<End>& self) {
  info.bell = bell_;
  info.complain = [self](Status status, std::string reason) {
    if (const auto alive = self.lock()) {
      const std::lock_guard lock(alive->lock_);
      alive->complain(status, std::move(reason));
    }
  };
  auto rendezvous = zmq::is_address(info.address) ? node_->border().meet(node_, info)
                                                  : meet(node_->host(), std::move(info));
  const std::lock_guard lock(lock_);
  if (!closed_) rendezvous_.push_back(rendezvous);
}

void End::retire() noexcept {
  std::unique_lock lock(lock_);
  const auto all = rendezvous_;
  lock.unlock();
  for (const auto& rendezvous : all) rendezvous->retire();
}

void End::leave() noexcept {
  std::unique_lock lock(lock_);
  closed_ = true;
  express_ = false;
  const auto all = std::move(rendezvous_);
  lock.unlock();
  for (const auto& rendezvous : all) rendezvous->leave();
}

void End::complain(Status status, std::string reason) {
  constexpr std::size_t most_kept = 1024;
  if (complaints_.size() < most_kept) complaints_.emplace_back(status, std::move(reason));
  express_ = false;
  bell_->ring();
}

Result<> End::next_complaint() {
  Result<> complaint = std::move(complaints_.front());
  complaints_.pop_front();
  return complaint;
}

}  // namespace tailrace::detail

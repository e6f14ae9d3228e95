#include "channel/stalls.hpp"

#include "channel/send_end.hpp"

namespace tailrace::detail {

void Stalls::add(const std::shared_ptr<SendEnd>& end) {
  const std::lock_guard lock(mutex_);
  std::erase_if(ends_, [](const auto& old) { return old.expired(); });
  ends_.push_back(end);
}

void Stalls::set_upstream(std::function<std::uint64_t()> lowest_frame) {
  const std::lock_guard lock(mutex_);
  upstream_ = std::move(lowest_frame);
}

void Stalls::begin(bool on_memory, bool caught_up) {
  const std::lock_guard lock(mutex_);
  if (stalled_threads_++ != 0) return;
  stall_ = {stall_.epoch + 1, upstream_ ? upstream_() : no_frame, on_memory};
  caught_up_ = caught_up;
  tell(false);
}

Clock::time_point Stalls::insist() {
  const std::lock_guard lock(mutex_);
  const std::uint64_t frame = upstream_ ? upstream_() : no_frame;
  const bool fallen = frame < stall_.frame;
  stall_.frame = std::min(stall_.frame, frame);
  if (!std::exchange(insisted_, true) || fallen) tell(true);
  // Nothing wakes a held-up forwarder when an earlier frame joins its queues, or a short stall
  // upstream ends.
  return upstream_ ? Clock::now() + std::chrono::milliseconds(20) : Clock::time_point::max();
}

void Stalls::end() {
  const std::lock_guard lock(mutex_);
  if (--stalled_threads_ != 0) return;
  ++stall_.epoch;
  tell(std::exchange(insisted_, false));
}

void Stalls::set_spent(bool spent) {
  const std::lock_guard lock(mutex_);
  spent_ += spent ? 1 : -1;
  if (stalled_threads_ != 0) tell(true);
}

void Stalls::tell(bool wake) {
  Stall told = stall_;
  if (spent_ != 0) told.frame = Stall::no_more;
  for (const auto& weak : ends_) {
    if (const auto end = weak.lock())
      end->note_stall(told, wake, caught_up_ && told.frame < Stall::no_more);
  }
}

}  // namespace tailrace::detail

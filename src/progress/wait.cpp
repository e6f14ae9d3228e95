#include "progress/wait.hpp"

#include <algorithm>

namespace tailrace::detail {

void Sleepers::Bed::sleep(Deadline deadline) const noexcept {
  if (events_) return events_->wait(deadline);
  const Clock::time_point now = Clock::now();
  std::this_thread::sleep_until(
      std::clamp(deadline.time(), now, now + std::chrono::milliseconds(1)));
}

os::EventSet Sleepers::make() const {
  os::EventSet events;
  for (const os::Bell* bell : bells_) events.watch(bell->descriptor());
  return events;
}

std::optional<os::EventSet> Sleepers::take() {
  const std::lock_guard lock(mutex_);
  if (!spare_.empty()) {
    os::EventSet events = std::move(spare_.back());
    spare_.pop_back();
    return events;
  }
  try {
    return make();
  } catch (const os::SystemError&) {
    return std::nullopt;
  }
}

void Sleepers::give(std::optional<os::EventSet> events) noexcept {
  const std::lock_guard lock(mutex_);
  if (events) spare_.push_back(std::move(*events));
}

}  // namespace tailrace::detail

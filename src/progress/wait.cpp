#include "progress/wait.hpp"

namespace tailrace::detail {

os::EventSet Sleepers::take() {
  const std::lock_guard lock(mutex_);
  if (spare_.empty()) {
    os::EventSet events;
    for (const os::Bell* bell : bells_) events.watch(bell->descriptor());
    return events;
  }
  os::EventSet events = std::move(spare_.back());
  spare_.pop_back();
  return events;
}

void Sleepers::give(os::EventSet events) noexcept {
  const std::lock_guard lock(mutex_);
  spare_.push_back(std::move(events));
}

}  // namespace tailrace::detail

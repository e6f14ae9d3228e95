#include "memory/origin.hpp"

namespace tailrace::detail {

Origin::State Origin::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void Origin::watch(std::weak_ptr<const Watcher> watcher) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watchers_, [](const auto& old) { return old.expired(); });
  watchers_.push_back(std::move(watcher));
}

void Origin::replace_leases(Leases leases) {
  std::unique_lock lock(mutex_);
  if (!state_.segment) return;
  state_.leases.swap(leases);
  announce_change(lock);
}

void Origin::retire() {
  State old;  // Unmapping is slow, so it happens outside the lock.
  std::unique_lock lock(mutex_);
  old.segment.swap(state_.segment);
  old.leases.swap(state_.leases);
  announce_change(lock);
}

void Origin::announce_change(std::unique_lock<std::mutex>& lock) {
  ++state_.version;
  const auto watchers = watchers_;
  lock.unlock();
  for (const auto& weak : watchers) {
    if (const auto watcher = weak.lock()) (*watcher)();
  }
}

}  // namespace tailrace::detail

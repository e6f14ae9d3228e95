#include "progress/errands.hpp"

#include <tailrace/detail/promise.hpp>

namespace tailrace::detail {

bool Errands::add(const std::shared_ptr<Cancellable>& errand) {
  const std::lock_guard lock(mutex_);
  if (!closed_) errands_.emplace(errand.get(), errand);
  return !closed_;
}

void Errands::remove(const Cancellable& errand) noexcept {
  std::unique_lock lock(mutex_);
  const auto removed = errands_.extract(&errand);
  lock.unlock();
}

void Errands::close() noexcept {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto all = std::exchange(errands_, {});
  lock.unlock();
  for (const auto& [address, errand] : all) errand->withdraw(Status::closed);
}

}  // namespace tailrace::detail

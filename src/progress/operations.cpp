#include "progress/operations.hpp"

#include <fmt/core.h>

namespace tailrace::detail {

void Operation::leave_queue(Status why) noexcept {
  const auto queue = queue_.lock();
  if (!queue) return;
  const std::lock_guard lock(queue->mutex_);
  if (!place_) return;
  const bool first = *place_ == queue->line_.begin();
  finish(why);
  queue->remove(*this);
  // The next may need less, or need it of another receiver.
  if (first && !queue->line_.empty()) queue->task_->schedule();
}

void OperationQueue::begin(const std::shared_ptr<Operation>& operation, Deadline deadline) {
  if (Promise::caller_is_cancelled()) return operation->finish(Status::cancelled);
  const std::lock_guard lock(mutex_);
  const bool first = line_.empty();
  if (first && !attempt(*operation, false)) return;
  if (deadline.is_immediate()) return operation->finish(Status::would_block);
  if (line_.size() >= limit_) {
    return operation->finish(
        Result<>(Status::would_block, fmt::format("{} operations are pending already", limit_)));
  }
  if (first) {
    try {
      listen();
    } catch (const Error& error) {
      return operation->finish(Result<>(Status::exhausted, error.what()));
    }
    const Operation::Retry retry = attempt(*operation, true);
    if (!retry) return;
    look_again(*retry);
  }
  operation->queue_ = weak_from_this();
  operation->place_ = line_.insert(line_.end(), operation);
  if (deadline.is_never()) return;
  operation->expiry_ = expiries_.emplace(deadline.time(), operation.get());
  look_again(deadline.time());
}

void OperationQueue::run() {
  const std::lock_guard lock(mutex_);
  // Not sooner, since one operation usually follows another.
  if (line_.empty()) return stop_listening();
  while (!line_.empty()) {
    Operation& first = *line_.front();
    if (const Operation::Retry retry = attempt(first, true)) {
      look_again(*retry);
      break;
    }
    remove(first);
    if (!line_.empty() && !Engine::turn_has_time()) return task_->schedule();
  }
  for (const auto now = Clock::now(); !expiries_.empty() && expiries_.begin()->first <= now;) {
    Operation& expired = *expiries_.begin()->second;
    if (*expired.place_ == line_.begin()) task_->schedule();
    expired.finish(Status::timeout);
    remove(expired);
  }
  if (!expiries_.empty()) look_again(expiries_.begin()->first);
}

/// Completes the operation if it is over.
Operation::Retry OperationQueue::attempt(Operation& operation, bool arm) noexcept {
  try {
    if (const Operation::Retry retry = operation.attempt(arm)) return retry;
    operation.finish(std::nullopt);
  } catch (const std::exception& error) {
    operation.finish(Result<>(Status::exhausted, error.what()));
  }
  return std::nullopt;
}

/// May destroy the operation.
void OperationQueue::remove(Operation& operation) noexcept {
  if (operation.expiry_) expiries_.erase(*std::exchange(operation.expiry_, std::nullopt));
  line_.erase(*std::exchange(operation.place_, std::nullopt));
}

void OperationQueue::look_again(Clock::time_point time) const {
  if (time != Operation::at_a_ring) task_->schedule(time - Clock::now());
}

void OperationQueue::listen() {
  if (listening_) return;
  if (!task_) task_ = std::make_unique<Task>(engine_, shared_from_this(), &OperationQueue::run);
  while (duplicates_.size() < bells_.size()) {
    os::Fd duplicate = os::duplicate(bells_[duplicates_.size()]->descriptor());
    if (!duplicate) os::fail("cannot wait in the background");
    duplicates_.push_back(std::move(duplicate));
  }
  for (const os::Fd& bell : duplicates_) task_->watch(bell);
  listening_ = true;
}

void OperationQueue::stop_listening() noexcept {
  for (const os::Fd& bell : duplicates_) task_->unwatch(bell);
  listening_ = false;
}

}  // namespace tailrace::detail

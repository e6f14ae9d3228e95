#include "progress/watcher.hpp"

namespace tailrace::detail {

std::shared_ptr<Watcher> Watcher::start(const std::shared_ptr<Engine>& engine,
                                        const std::shared_ptr<Errands>& errands, Triggers triggers,
                                        Step step) {
  auto watcher = std::make_shared<Watcher>(engine, errands, std::move(step));
  // Held so that no step is taken, and nothing ends it, before it is whole.
  std::unique_lock lock(watcher->busy_mutex_);
  watcher->task_.emplace(engine, watcher, &Watcher::run);
  watcher->descriptor_ = std::move(triggers.descriptor);
  if (watcher->descriptor_) watcher->task_->watch(watcher->descriptor_, triggers.for_writing_too);
  if (errands->add(watcher)) {
    watcher->step_at(triggers.first_step);
  } else {
    watcher->busy_ = std::this_thread::get_id();
    lock.unlock();
    watcher->end(Status::closed);
  }
  return watcher;
}

void Watcher::step_at(Deadline time) const {
  if (time.is_never()) return;
  task_->schedule(time.is_immediate() ? Clock::duration() : time.time() - Clock::now());
}

void Watcher::run() {
  std::unique_lock lock(busy_mutex_);
  if (busy_ != std::thread::id()) return;
  busy_ = std::this_thread::get_id();
  lock.unlock();

  std::optional<Status> status;
  try {
    status = step_(*this);
  } catch (...) {
    set_exception(std::current_exception());
    status = Status::ok;
  }

  lock.lock();
  if (!status && !stopping()) {
    busy_ = {};
    return;
  }
  lock.unlock();
  end(status.value_or(stop_status_));
}

std::shared_ptr<Cancellable> Watcher::withdraw(Status why) noexcept {
  std::unique_lock lock(busy_mutex_);
  if (!stopping()) stop_status_ = why;
  if (busy_ != std::thread::id()) return nullptr;
  busy_ = std::this_thread::get_id();
  lock.unlock();
  end(why);
  return nullptr;
}

void Watcher::stop() noexcept {
  withdraw(Status::cancelled);
  std::unique_lock lock(busy_mutex_);
  if (busy_ == std::this_thread::get_id()) return;
  lock.unlock();
  block_until(Deadline::never());
}

void Watcher::end(Status status) noexcept {
  const auto self = shared_from_this();  // The step may own the last handle.
  // A duplicate stays in the event set after it is closed.
  if (descriptor_) task_->unwatch(descriptor_);
  descriptor_.close();
  task_.reset();
  step_ = nullptr;
  if (const auto errands = errands_.lock()) errands->remove(*this);
  fail(status);
}

}  // namespace tailrace::detail

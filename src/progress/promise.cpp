#include <deque>
#include <tailrace/detail/promise.hpp>
#include <tailrace/when.hpp>

#include "os/fd.hpp"
#include "progress/blocking.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {
namespace {

constinit thread_local const Promise* resumed_coroutine = nullptr;
/// Set while this thread runs continuations that have no engine.
constinit thread_local std::deque<std::unique_ptr<Job>>* jobs_in_hand = nullptr;
/// Set while this thread tells the witnesses of a promise that has this engine.
constinit thread_local const std::shared_ptr<Engine>* telling_for = nullptr;

/// Never runs one job inside another, so a chain of any length takes no stack.
void dispatch(const std::shared_ptr<Engine>& engine, std::unique_ptr<Job> job) {
  if (engine) return engine->post(std::move(job));
  if (jobs_in_hand != nullptr) return jobs_in_hand->push_back(std::move(job));
  std::deque<std::unique_ptr<Job>> jobs;
  jobs.push_back(std::move(job));
  jobs_in_hand = &jobs;
  while (!jobs.empty()) {
    const std::unique_ptr<Job> next = std::move(jobs.front());
    jobs.pop_front();
    next->run();
  }
  jobs_in_hand = nullptr;
}

void cancel_chain(std::shared_ptr<Cancellable> next) noexcept {
  while (next) next = next->withdraw(Status::cancelled);
}

}  // namespace

Promise::Promise(std::shared_ptr<Engine> engine) noexcept
    : generation_(os::fork_generation()), engine_(std::move(engine)) {}

bool Promise::inherited() const noexcept { return generation_ != os::fork_generation(); }

void Promise::complete() noexcept {
  std::unique_lock lock(mutex_);
  ready_.store(true, std::memory_order_release);  // [ready]
  std::unique_ptr<Job> job = std::move(continuation_);
  const auto witnesses = std::move(witnesses_);
  const std::shared_ptr<Engine> engine = job || !witnesses.empty() ? engine_ : nullptr;
  lock.unlock();
  completed_.notify_all();
  if (job) dispatch(engine, std::move(job));
  if (witnesses.empty()) return;
  // This may turn out to be a witness's last owner, and that holds results of the user's.
  const auto* const outer = std::exchange(telling_for, engine ? &engine : telling_for);
  for (const auto& [weak, index] : witnesses) {
    if (const auto witness = weak.lock()) {
      witness->adopt(engine);
      witness->notice(index);
    }
  }
  telling_for = outer;
}

void let_go_of(Promises promises) noexcept {
  if (telling_for == nullptr) return;
  (*telling_for)->post(make_job([engine = *telling_for, kept = std::move(promises)] {}));
}

void Promise::tell(const std::shared_ptr<Promise>& witness, std::size_t index) {
  if (!ready()) hurry();
  std::unique_lock lock(mutex_);
  const bool over = ready();
  if (!over) {
    std::erase_if(witnesses_, [](const auto& other) { return other.first.expired(); });
    witnesses_.emplace_back(witness, index);
  }
  const std::shared_ptr<Engine> engine = engine_;
  lock.unlock();
  witness->adopt(engine);
  if (over) witness->notice(index);
}

void Promise::adopt(const std::shared_ptr<Engine>& engine) noexcept {
  const std::lock_guard lock(mutex_);
  if (!engine_ && !ready()) engine_ = engine;
}

void Promise::fail(Result<> failure) noexcept {
  outcome() = std::move(failure);
  complete();
}

void Promise::continue_with(std::unique_ptr<Job> job) {
  if (!ready()) hurry();
  std::unique_lock lock(mutex_);
  if (continuation_) throw Error("a coroutine is already waiting for this future");
  if (!ready()) {
    continuation_ = std::move(job);
    return;
  }
  const std::shared_ptr<Engine> engine = engine_;
  lock.unlock();
  dispatch(engine, std::move(job));
}

bool Promise::wait(Deadline deadline) {
  if (!ready() && deadline.is_immediate()) hurry();
  if (ready() || deadline.is_immediate()) return ready();
  if (Engine::on_any_thread() || jobs_in_hand != nullptr) {
    throw Error(
        "a callback or a coroutine must not block on a future, since its thread may be the one to "
        "complete it: use then() or co_await");
  }
  const Blocking blocking;
  return block_until(deadline);
}

bool Promise::block_until(Deadline deadline) noexcept {
  std::unique_lock lock(mutex_);
  const auto done = [&] { return ready(); };
  if (!deadline.is_never()) return completed_.wait_until(lock, deadline.time(), done);
  completed_.wait(lock, done);
  return true;
}

bool Promise::may_go_on() const noexcept {
  // Once it is ready, the engine no longer changes.
  return ready() && (!engine_ || (engine_->on_own_thread() && Engine::turn_has_time()));
}

void Promise::depend_on(const std::shared_ptr<Cancellable>& source) noexcept {
  std::unique_lock lock(mutex_);
  source_ = source;
  if (!cancelled_) return;
  lock.unlock();
  cancel_chain(source);
}

void Promise::follow(const std::shared_ptr<Promise>& source) noexcept {
  std::unique_lock theirs(source->mutex_);
  std::shared_ptr<Engine> engine = source->engine_;
  theirs.unlock();
  {
    const std::lock_guard lock(mutex_);
    if (!engine_) engine_ = std::move(engine);
  }
  depend_on(source);
}

std::shared_ptr<Cancellable> Promise::withdraw(Status /*why*/) noexcept {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  return source_.lock();
}

void Promise::cancel() noexcept {
  if (!inherited() && !ready()) cancel_chain(withdraw(Status::cancelled));
}

void Promise::drop(std::shared_ptr<Promise> promise) noexcept {
  if (promise->inherited()) {
    // Its locks may be held, and its engine has no thread here.
    alignas(std::shared_ptr<Promise>) std::byte never_destroyed[sizeof promise];
    new (never_destroyed) std::shared_ptr<Promise>(std::move(promise));
    return;
  }
  promise->abandon();
}

void Promise::abandon() noexcept {
  if (cancel_when_dropped_) cancel();
}

Promise::Resumption::Resumption(const Promise* promise) noexcept
    : outer_(std::exchange(resumed_coroutine, promise)) {}

Promise::Resumption::~Resumption() { resumed_coroutine = outer_; }

bool Promise::caller_is_cancelled() noexcept {
  return resumed_coroutine != nullptr && resumed_coroutine->cancelled_;
}

}  // namespace tailrace::detail

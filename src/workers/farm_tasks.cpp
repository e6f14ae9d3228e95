// A master's tasks: who gets which, and what becomes of a dead worker's.

#include <fmt/core.h>

#include <algorithm>

#include "os/text.hpp"
#include "request/docket.hpp"
#include "workers/farm.hpp"

namespace tailrace::detail {
namespace {

/// How a call that has failed names the worker.
constexpr std::string_view on_workers_rank = " on rank 1 failed: ";

}  // namespace

void Assignment::take_back(Status why) noexcept {
  if (const auto farm = farm_.lock()) farm->take_back(*this, why);
}

void Farm::add(std::shared_ptr<Assignment> task, const FunctionId& id, Packer& arguments) {
  task->farm_ = weak_from_this();
  task->id_ = id;
  if (!arguments.outcome) {
    return fail(*task, arguments.outcome.status(), bare_reason(arguments.outcome));
  }
  if (Promise::caller_is_cancelled()) return task->promise().fail(Status::cancelled);
  task->arguments_ = std::move(arguments.message);
  std::unique_lock lock(mutex_);
  if (closing_) {
    lock.unlock();
    return fail(*task, Status::closed, "its Workers has been destroyed");
  }
  // Behind others it is taken in its turn.
  if (queue_.empty()) task_->schedule();
  queue_.push_back(std::move(task));
}

void Farm::take_back(const Assignment& task, Status why) noexcept {
  std::unique_lock lock(mutex_);
  // From the back, as when_all() cancels.
  const auto found = std::find_if(queue_.rbegin(), queue_.rend(),
                                  [&](const auto& queued) { return queued.get() == &task; });
  if (found == queue_.rend()) return;
  const std::shared_ptr<Assignment> taken = std::move(*found);
  queue_.erase(std::next(found).base());
  lock.unlock();
  taken->arguments_ = {};
  taken->promise().fail(why);
}

void Farm::fail(Assignment& task, Status status, const std::string& why) noexcept {
  task.arguments_ = {};
  task.promise().fail(
      {status, fmt::format("the task {} failed: {}", text::quoted(task.id_.name), why)});
}

void Farm::fail_queued(Status status, const std::string& why) {
  std::unique_lock lock(mutex_);
  // Another thread may have spawned a worker, and queued tasks for it.
  if (living_ != 0 && !closing_) return;
  const auto tasks = std::exchange(queue_, {});
  lock.unlock();
  for (const auto& task : tasks) fail(*task, status, why);
}

void Farm::dispatch() {
  while (!idle_.empty()) {
    Hand& hand = hands_.at(*idle_.begin());
    if (hand.pair->broken()) {
      release(hand, false);
      continue;
    }
    std::unique_lock lock(mutex_);
    if (queue_.empty()) return;
    std::shared_ptr<Assignment> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    assign(hand, std::move(task));
  }
  if (!hands_.empty()) return;
  fail_queued(Status::peer_lost, last_end_.empty() ? "no worker has been spawned"
                                                   : "no worker is left, since " + last_end_);
}

void Farm::assign(Hand& hand, std::shared_ptr<Assignment> task) {
  idle_.erase(ticket(hand));
  // The master keeps the arguments, and no worker can change them for the next.
  Packer arguments(*node_, 0);
  arguments.message = task->arguments_.share();
  hand.call =
      CallAccess::send(hand.pair->calls(), WorkerPair::worker, task->id_, arguments, task->make_);
  hand.task = std::move(task);
  hand.call->promise().continue_with(make_job([weak = weak_from_this(), own = ticket(hand)] {
    const auto self = weak.lock();
    if (!self) return;
    self->collect(own);
    self->service();
  }));
}

void Farm::collect(WorkerTicket ticket) {
  Hand& hand = hands_.at(ticket);
  const std::shared_ptr<Awaited> call = std::move(hand.call);
  hand.linked = true;
  Result<>& outcome = call->promise().outcome();
  std::string why = outcome ? "" : bare_reason(outcome);
  const std::size_t at = why.find(on_workers_rank);

  // A worker that closes in order says so before its links hang up.
  const bool left = why.ends_with(" on rank 1 failed: rank 1 has stopped serving calls");
  // The function itself may have returned this status.
  if (outcome.status() == Status::peer_lost && (hand.released || left || hand.pair->broken())) {
    // A death has no more to say than this. A link that could not be made or kept has.
    if (const std::size_t cause = why.find(": ", at + on_workers_rank.size());
        at != std::string::npos && cause != std::string::npos && !hand.gone) {
      hand.fault = "could not be reached" + why.substr(cause);
    }
    release(hand, false);
  } else if (const std::shared_ptr<Assignment> task = std::move(hand.task)) {
    if (at != std::string::npos) {
      why.replace(at, on_workers_rank.size(),
                  fmt::format(" on worker {} failed: ", hand.info.number));
      outcome = {outcome.status(), std::move(why)};
    }
    try {
      task->take_result(call->promise());
    } catch (...) {
      task->promise().set_exception(std::current_exception());
    }
    task->arguments_ = {};
    task->promise().complete();
    if (hand.serving) idle_.insert(ticket);
  }
  bury_if_done(hand);
}

void Farm::reassign(Hand& hand, const std::string& end) {
  std::shared_ptr<Assignment> task = std::move(hand.task);
  if (!hand.dismissed && !hand.gone.value_or(WorkerGone{}).lost) ++task->deaths_;
  if (task->deaths_ >= options_.max_tries) {
    return fail(*task, Status::peer_lost,
                fmt::format("{} while it had the task; giving up, as max_tries is {}", end,
                            options_.max_tries));
  }
  const std::lock_guard lock(mutex_);
  queue_.push_front(std::move(task));
}

}  // namespace tailrace::detail

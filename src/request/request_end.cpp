// The callers' half of a RequestEnd: beginning and waiting. The rest is in request_end_servers.cpp.

#include "request/request_end.hpp"

#include <fmt/core.h>

#include "channel/node_core.hpp"
#include "request/docket.hpp"

namespace tailrace::detail {

std::shared_ptr<Cancellable> PendingRequest::withdraw(Status why) noexcept {
  if (const auto end = end_.lock()) end->withdraw(*this, why);
  return nullptr;
}

bool PendingRequest::block_until(Deadline deadline) noexcept {
  const auto end = end_.lock();
  if (!end) return Promise::block_until(deadline);
  std::unique_lock lock(end->lock_);
  ++end->attending_;
  lock.unlock();
  end->attend(*this, deadline);
  return ready();
}

/// It is complete already if it cannot be sent.
RequestEnd::Pending RequestEnd::make_pending(Message& message, Deadline deadline, Retry retry) {
  Result<> sendable = check_enclosure(message, "request");
  if (retry.after <= Clock::duration::zero()) throw Error("a retry's `after` must be more than 0");
  auto request = std::make_shared<PendingRequest>(node_->host().engine);
  request->end_ = std::static_pointer_cast<RequestEnd>(shared_from_this());
  request->message_ = std::move(message);
  request->retry_ = retry;
  if (sendable && deadline.is_immediate()) sendable = Status::would_block;
  if (!sendable) request->fail(std::move(sendable));
  return request;
}

/// Locked.
void RequestEnd::admit(const Pending& request) {
  if (closed_) return request->fail(Status::closed);
  if (pending_.size() >= pending_limit) {
    return request->fail(
        {Status::would_block, fmt::format("{} requests are pending already", pending_limit)});
  }
  ++stats_.requests;
  request->number_ = ++last_request_;
  Docket{Docket::Kind::request, request->number_}.close(request->message_);
  pending_.emplace(request->number_, request);
  request->place_ = waiting_.insert(waiting_.end(), request.get());
  set_timer(*request);
  send_waiting(false);
}

Result<Message> RequestEnd::request(Message& message, Deadline deadline, Retry retry) {
  const Pending request = make_pending(message, deadline, retry);
  if (request->ready()) return request->take();
  std::unique_lock lock(lock_);
  admit(request);
  ++attending_;
  lock.unlock();
  attend(*request, deadline);
  if (!request->ready()) {
    lock.lock();
    if (!request->ready()) expire(*request);
    hand_over();
    lock.unlock();
  }
  return request->take();
}

Future<Message> RequestEnd::begin(Message& message, Deadline deadline, Retry retry) {
  const Pending request = make_pending(message, deadline, retry);
  if (!request->ready() && Promise::caller_is_cancelled()) request->fail(Status::cancelled);
  if (!request->ready()) {
    request->deadline_ = deadline.time();
    const std::lock_guard lock(lock_);
    admit(request);
    hand_over();
  }
  return FutureAccess::wrap<Message>(request);
}

/// The caller has counted itself in `attending_`.
void RequestEnd::attend(PendingRequest& request, Deadline deadline) {
  node_->collect_returns();
  const bool found = request.ready() || spinner_.spin(deadline, Spinner::eagerly, [&] {
    if (lock_.try_lock()) {
      const std::lock_guard lock(lock_, std::adopt_lock);
      progress(false);
    }
    return request.ready();
  });
  std::optional<Sleepers::Bed> bed;
  if (!found) bed.emplace(sleepers_);
  std::unique_lock lock(lock_);
  while (bed && !request.ready()) {
    progress(true);
    if (request.ready() || deadline.passed()) break;
    request.asleep_ = true;
    lock.unlock();
    bed->sleep(deadline);
    lock.lock();
    request.asleep_ = false;
  }
  // Each of the others arms before it sleeps, and the last to leave hands over.
  if (--attending_ == 0) hand_over();
}

void RequestEnd::withdraw(PendingRequest& request, Status why) {
  const std::lock_guard lock(lock_);
  if (request.ready() || !request.place_ || request.seen_) return;
  finish(request, Result<>(why));
  hand_over();  // The next in line may need less.
}

Result<> RequestEnd::wait_for_servers(std::size_t count, Deadline deadline) {
  const Sleepers::Bed bed(sleepers_);
  for (;; bed.sleep(deadline)) {
    const std::lock_guard lock(lock_);
    if (closed_) return Status::closed;
    if (connected() >= count) return {};
    if (!complaints_.empty()) return next_complaint();
    if (deadline.passed()) return expiry_of(deadline);
  }
}

void RequestEnd::set_timer(PendingRequest& request) {
  if (request.timer_) timers_.erase(*std::exchange(request.timer_, std::nullopt));
  const Clock::time_point time = std::min(request.deadline_, request.retry_at_);
  if (time == Clock::time_point::max()) return;
  request.timer_ = timers_.emplace(time, &request);
  if (request.timer_ == timers_.begin()) tend_at(time);
}

void RequestEnd::run_timers() {
  if (timers_.empty()) return;
  for (const auto now = Clock::now(); !timers_.empty() && timers_.begin()->first <= now;) {
    PendingRequest& request = *timers_.begin()->second;
    if (request.deadline_ <= now) {
      expire(request);
    } else if (send(request, true) != Offer::ready) {
      // No other server can have it now. A tiny `after` must not keep the engine busy with that.
      const auto wait =
          std::max<Clock::duration>(request.retry_.after, std::chrono::milliseconds(1));
      request.retry_at_ = now + wait;
      set_timer(request);
    }
  }
  if (!timers_.empty()) tend_at(timers_.begin()->first);
}

void RequestEnd::expire(PendingRequest& request) {
  std::string why = request.holders_.empty()
                        ? fmt::format("no server on {} was {} to take the request in time",
                                      address_, connected() == 0 ? "there" : "free")
                        : fmt::format("the server {} on {} did not reply in time",
                                      request.holders_.back()->name(), address_);
  finish(request, Result<>(Status::timeout, std::move(why)));
}

/// May destroy the request.
void RequestEnd::finish(PendingRequest& request, Result<Message> result) {
  const auto kept = pending_.extract(request.number_);
  if (request.place_) waiting_.erase(*std::exchange(request.place_, std::nullopt));
  if (request.timer_) timers_.erase(*std::exchange(request.timer_, std::nullopt));
  for (const Peer& server : request.holders_) --server->awaited;
  request.holders_.clear();
  request.refusers_.clear();
  request.message_ = {};
  request.set(std::move(result));
  request.complete();
  if (request.asleep_) bell_->ring();
}

void RequestEnd::on_close() {
  while (!pending_.empty()) finish(*pending_.begin()->second, Result<>(Status::closed));
}

RequesterStats RequestEnd::stats() const {
  const std::lock_guard lock(lock_);
  RequesterStats stats = stats_;
  stats.pending = pending_.size();
  stats.servers = connected();
  return stats;
}

}  // namespace tailrace::detail

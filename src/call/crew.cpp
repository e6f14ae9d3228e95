#include "call/crew.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "call/core.hpp"
#include "os/cores.hpp"
#include "os/events.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

void CallCrew::add(int caller, Message& call) {
  constexpr std::uint64_t last_arrival = (std::uint64_t{1} << 48U) - 1;
  const CallNote note = CallNote::of(call);
  const std::lock_guard lock(lock_);
  if (stopping_) return;
  if (queue_.empty()) arrivals_ = 0;
  queue_.push_back({std::uint64_t{note.depth} << 48U | (last_arrival - arrivals_++),
                    {&core_, caller, note.slot, note.depth, std::move(call)}});
  if (queue_.size() > 1) std::push_heap(queue_.begin(), queue_.end());
  dispatch(false);
}

void CallCrew::start() {
  const std::lock_guard lock(lock_);
  started_ = true;
  dispatch(true);
}

bool CallCrew::can_start() const noexcept {
  constexpr std::size_t many = 64;
  if (queue_.empty() || running_ >= width_ || !started()) return false;
  const std::uint16_t depth = queue_.front().call.depth;
  return blocked_ < many || depth == deepest ||
         std::none_of(
             members_.begin(), members_.end(),
             [&](const Member& member) { return member.blocked && member.depth >= depth; });
}

Invocation CallCrew::pop() {
  if (queue_.size() > 1) std::pop_heap(queue_.begin(), queue_.end());
  Invocation call = std::move(queue_.back().call);
  queue_.pop_back();
  return call;
}

/// Locked. `wake` is false in a handler of the port, after which a seeker looks anyway.
void CallCrew::dispatch(bool wake) noexcept {
  while (can_start()) {
    if (seeking_ != 0) {
      wanted_.store(true, std::memory_order_relaxed);
      if (wake) core_.port().wake();
      return;
    }
    const Result<> called = call_member();
    // A member that is running will come back here, when it ends or blocks.
    if (called || running_ != 0) return;
    core_.turn_away(pop(), called);
  }
}

Result<> CallCrew::call_member() noexcept {
  if (!parked_.empty()) {
    parked_.back()->parked = false;
    parked_.back()->called.notify_one();
    parked_.pop_back();
  } else if (members_.size() < Calls::thread_limit) {
    Member& member = members_.emplace_back(*this);
    try {
      member.thread = os::start_quiet_thread(
          "tailrace-call",
          [kept = core_.shared_from_this(), &member] { member.crew.serve(member); });
    } catch (const Error& error) {
      members_.pop_back();
      return {Status::exhausted, error.what()};
    }
    // It would otherwise have the cores of whichever thread happened to start it.
    os::confine(member.thread, os::cores_of_process());
  } else {
    return {Status::exhausted, fmt::format("{} functions are waiting there already, so the calls "
                                           "are nested too deeply",
                                           Calls::thread_limit)};
  }
  ++seeking_;
  return {};
}

/// Returns true once a call can start, and false once the crew is to stop.
bool CallCrew::seek(Member& member, std::unique_lock<os::SpinLock>& lock) {
  const std::function<bool()> done = [this] { return wanted_.load(std::memory_order_relaxed); };
  for (bool drives = true; !stopping_ && !can_start();) {
    if (drives && seeking_ == 1) {
      wanted_.store(false, std::memory_order_relaxed);
      lock.unlock();
      drives = core_.port().wait(linger, done);
      if (!drives) core_.port().hurry();
      lock.lock();
      continue;
    }
    --seeking_;
    member.parked = true;
    parked_.push_back(&member);
    member.called.wait(lock, [&] { return !member.parked || stopping_; });
    drives = true;
  }
  return !stopping_;
}

void CallCrew::serve(Member& member) {
  own_member = &member;
  for (std::unique_lock lock(lock_); seek(member, lock); ++seeking_) {
    {
      Invocation call = pop();
      member.depth = call.depth;
      --seeking_;
      ++running_;
      dispatch(true);
      lock.unlock();
      Blocking::observer = &member;
      core_.run(call);
      Blocking::observer = nullptr;
    }
    lock.lock();
    member.depth = 0;
    --running_;
  }
}

void CallCrew::Member::note_blocked(bool now) noexcept {
  const std::lock_guard lock(crew.lock_);
  blocked = now;
  ++(now ? crew.blocked_ : crew.running_);
  --(now ? crew.running_ : crew.blocked_);
  crew.dispatch(true);
}

bool CallCrew::on_duty() noexcept { return own_member != nullptr; }

std::uint16_t CallCrew::next_depth() {
  std::uint16_t depth = 0;
  if (own_member != nullptr) {
    depth = own_member->depth;
  } else if (Engine::on_any_thread()) {
    // There is no telling for which function a callback or a coroutine works.
    const std::lock_guard lock(lock_);
    for (const Member& member : members_) depth = std::max(depth, member.depth);
    if (!deferred_.empty()) depth = std::max(depth, *deferred_.rbegin());
  }
  return depth == deepest ? deepest : depth + 1;
}

void CallCrew::defer(std::uint16_t depth, bool deferred) {
  const std::lock_guard lock(lock_);
  deferred ? deferred_.insert(depth) : deferred_.erase(deferred_.find(depth));
  if (stopping_ && deferred_.empty()) none_deferred_.notify_all();
}

bool CallCrew::wait_for_deferred(Deadline deadline) {
  std::unique_lock lock(lock_);
  while (!deferred_.empty() && !deadline.passed()) none_deferred_.wait_until(lock, deadline.time());
  return deferred_.empty();
}

void CallCrew::stop() noexcept {
  const std::lock_guard lock(lock_);
  stopping_ = true;
  wanted_.store(true, std::memory_order_relaxed);
  queue_.clear();
  for (Member* member : parked_) member->called.notify_one();
  if (seeking_ != 0) core_.port().wake();
}

void CallCrew::join() noexcept {
  // With nothing queued, no member is added any more.
  for (Member& member : members_) {
    &member == own_member || Engine::on_any_thread() ? member.thread.detach()
                                                     : member.thread.join();
  }
}

}  // namespace tailrace::detail

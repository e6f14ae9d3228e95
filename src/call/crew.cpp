#include "call/crew.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "call/core.hpp"
#include "os/cores.hpp"
#include "os/events.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

CallCrew::CallCrew(CallCore& core, Mesh& mesh, std::size_t width)
    : core_(core), mesh_(mesh), width_(width), glances_(mesh.node()->spin().count() > 0) {
  // A look costs in proportion to the links, and one at a network link is a system call.
  constexpr int most_ranks = 8;
  for (int rank = 0; rank < mesh.size(); ++rank) {
    glances_ = glances_ && rank < most_ranks && mesh.host_of(rank) == mesh.host_of(0);
  }
}

void CallCrew::add(int caller, const CallNote& note, Message& call) {
  constexpr std::uint64_t last_arrival = (std::uint64_t{1} << 48U) - 1;
  if (stopping_) return;
  if (queue_.empty()) arrivals_ = 0;
  auto queued = spare_ ? std::move(spare_) : std::make_unique<Invocation>();
  queued->core = &core_;
  queued->caller = caller;
  queued->slot = note.slot;
  queued->depth = std::max<std::uint16_t>(note.depth, 1);
  queued->arguments = std::move(call);
  queue_.push_back(
      {std::uint64_t{note.depth} << 48U | (last_arrival - arrivals_++), std::move(queued)});
  if (queue_.size() > 1) std::push_heap(queue_.begin(), queue_.end());
  dispatch();
}

inline bool CallCrew::can_start() const noexcept {
  constexpr std::size_t many = 64;
  if (queue_.empty() || running_ >= width_ || !started_) return false;
  const std::uint16_t depth = queue_.front().call->depth;
  return blocked_ < many || depth == deepest ||
         std::none_of(
             members_.begin(), members_.end(),
             [&](const Member& member) { return member.blocked && member.depth >= depth; });
}

inline std::unique_ptr<Invocation> CallCrew::pop() {
  if (queue_.size() > 1) std::pop_heap(queue_.begin(), queue_.end());
  std::unique_ptr<Invocation> call = std::move(queue_.back().call);
  queue_.pop_back();
  if (CallNote::of(call->arguments).kind == CallNote::Kind::counted_call) core_.note_begun(*call);
  return call;
}

void CallCrew::dispatch() noexcept {
  while (can_start()) {
    if (seeking_ != 0) {
      wanted_ = true;
      return mesh_.stir();
    }
    const Result<> called = call_member();
    // A member that is running will come back here, when it ends or blocks.
    if (called || running_ != 0) return;
    const auto call = pop();
    core_.tell_failure(call->caller, call->slot, called);
  }
}

Result<> CallCrew::call_member() noexcept {
  if (!parked_.empty()) {
    parked_.back()->called.raise();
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

/// Looks for a microsecond or two, while that pays. Unlike a wait with a deadline it reads no
/// clock, which would cost a tenth of a small call.
inline bool CallCrew::glance(MeshLock& lock) {
  constexpr unsigned most_glances = 2;
  constexpr unsigned patience = 2;
  constexpr unsigned probe_every = 16;
  const unsigned misses = misses_++;
  if (!glances_ || (misses >= patience && misses % probe_every != 0)) return false;
  wanted_ = false;
  mesh_.advance(lock, Deadline::immediate(), wanted_);
  for (unsigned glances = 0; glances < most_glances && !wanted_; ++glances) {
    mesh_.glance();
    mesh_.advance(lock, Deadline::immediate(), wanted_);
  }
  if (!can_start()) return false;
  misses_ = 0;
  return true;
}

/// Returns whether a call can start. If not, the member is to park or stop.
bool CallCrew::seek(MeshLock& lock) {
  if (can_start()) return true;
  if (seeking_ != 1) return false;
  if (glance(lock)) return true;
  for (const Deadline deadline(linger); !stopping_;) {
    wanted_ = false;
    const bool in_time = mesh_.advance(lock, deadline, wanted_);
    if (can_start()) return true;
    if (!in_time) break;
  }
  if (!stopping_) mesh_.hurry(false);
  return false;
}

/// It is counted as seeking when it begins, and when it is called.
void CallCrew::serve(Member& member) {
  own_member = &member;
  for (std::unique_ptr<Invocation> call;;) {
    std::uint64_t seen = 0;
    {
      MeshLock lock(mesh_);
      if (call) {
        spare_ = std::move(call);
        member.depth = 0;
        --running_;
        ++seeking_;
      }
      const bool found = seek(lock);
      --seeking_;
      if (stopping_) return;
      if (found) {
        call = pop();
        member.depth = call->depth;
        ++running_;
        if (!queue_.empty()) dispatch();
      } else {
        parked_.push_back(&member);
        seen = member.called.count();
      }
    }
    if (!call) {
      member.called.wait(seen, Deadline::never());
    } else {
      Blocking::observer = &member;
      core_.run(*call);
      Blocking::observer = nullptr;
      MessageAccess::clear(call->arguments);
    }
  }
}

void CallCrew::Member::note_blocked(bool now) noexcept {
  const MeshLock lock(crew.mesh_);
  blocked = now;
  ++(now ? crew.blocked_ : crew.running_);
  --(now ? crew.running_ : crew.blocked_);
  crew.dispatch();
}

std::uint16_t CallCrew::next_depth() const noexcept {
  std::uint16_t depth = 0;
  if (own_member != nullptr) {
    depth = own_member->depth;
  } else if (Engine::on_any_thread()) {
    // There is no telling for which function a callback or a coroutine works.
    for (const Member& member : members_) depth = std::max(depth, member.depth);
    if (!deferred.empty()) depth = std::max(depth, *deferred.rbegin());
  }
  return depth == deepest ? deepest : depth + 1;
}

bool CallCrew::dismissed() noexcept {
  const MeshLock lock(own_member->crew.mesh_);
  return own_member->crew.stopping_;
}

void CallCrew::stop() noexcept {
  stopping_ = wanted_ = true;
  queue_.clear();
  for (Member* member : parked_) member->called.raise();
  mesh_.stir();
}

void CallCrew::join() noexcept {
  // With nothing queued, no member is added any more.
  for (Member& member : members_) {
    &member == own_member || Engine::on_any_thread() ? member.thread.detach()
                                                     : member.thread.join();
  }
}

}  // namespace tailrace::detail

// Finding out that no rank has a call pending, or will make one.
//
// The lowest living rank leads rounds. In each, every rank waits until it has no call pending, and
// says whether it has made any since the last. If none has, then when the last round ended all were
// in finish() with nothing pending, and nothing was left to make a call. A new leader starts
// afresh.

#include <fmt/core.h>

#include "call/core.hpp"
#include "channel/end.hpp"

namespace tailrace::detail {

void CallCore::hear_of_finishing(int from, const CallNote& note) {
  if (note.kind == CallNote::Kind::idle) {
    // This rank may not know yet that it leads.
    callees_[from].idle = true;
    any_called_ = any_called_ || note.word != 0;
  }
  asked_ = asked_ || note.kind == CallNote::Kind::again;
  if (note.kind == CallNote::Kind::finished && !std::exchange(finished_, true)) {
    shut();  // A rank whose finish() timed out may have made calls since.
    // The leader, `word`, may have died when it had told only some, so the news goes round a ring.
    for (int step = 1; step < size(); ++step) {
      const int next = (team_.rank + step) % size();
      if (callees_[next].gone || static_cast<std::uint64_t>(next) == note.word) continue;
      tell(next, note);
      break;
    }
  }
  finishing_changed_.raise();
}

/// Returns whether all have finished.
bool CallCore::step_finishing() {
  const int own = team_.rank;
  if (finished_) return true;
  mesh_.watch(team_.members[leader_]);
  if (asked_ && free_slots_.size() == slots_.size()) {
    asked_ = false;
    tell(leader_, {CallNote::Kind::idle, std::exchange(has_called_, false) ? 1U : 0U});
  }
  if (leader_ != own) return false;
  while (idle_below_ < size() && (callees_[idle_below_].idle || callees_[idle_below_].gone)) {
    ++idle_below_;
  }
  if (idle_below_ < size()) {
    mesh_.watch(team_.members[idle_below_]);
    return false;
  }
  idle_below_ = 0;
  finished_ = !std::exchange(any_called_, false);
  for (int rank = 0; rank < size(); ++rank) {
    if (!std::exchange(callees_[rank].idle, false) || (finished_ && rank == own)) continue;
    tell(rank, {finished_ ? CallNote::Kind::finished : CallNote::Kind::again,
                static_cast<std::uint64_t>(own)});
  }
  return finished_;
}

std::string CallCore::describe_laggards() const {
  if (asked_) {
    return fmt::format("{} calls of this rank's have not ended",
                       slots_.size() - free_slots_.size());
  }
  if (leader_ != team_.rank) return fmt::format("rank {} or another has not finished", leader_);
  return fmt::format("rank {} has not finished", idle_below_);
}

/// This alone takes the lock.
Result<> CallCore::wait_until_finished(Deadline deadline) {
  {
    const MeshLock lock(mesh_);
    crew_.start();
    ++finishers_;
  }
  for (std::uint64_t seen = 0;; finishing_changed_.wait(seen, deadline)) {
    const MeshLock lock(mesh_);
    if (closed_ || step_finishing() || deadline.passed()) break;
    mesh_.hurry(false);
    seen = finishing_changed_.count();
  }
  const MeshLock lock(mesh_);
  --finishers_;
  if (finished_) return {};
  return closed_ ? Status::closed : Result<>(expiry_of(deadline), describe_laggards());
}

Result<> CallCore::finish(Deadline deadline) {
  if (CallCrew::on_duty() || Engine::on_any_thread()) {
    throw Error("finish() would wait for the remote function or the callback that called it");
  }
  if (Result<> finished = wait_until_finished(deadline); !finished) return finished;
  close();
  for (std::uint64_t seen = 0;; finishing_changed_.wait(seen, deadline)) {
    const MeshLock lock(mesh_);
    if (crew_.deferred.empty()) return {};
    if (deadline.passed()) {
      return {expiry_of(deadline), "a function here, whose caller has gone, has not ended"};
    }
    seen = finishing_changed_.count();
  }
}

}  // namespace tailrace::detail

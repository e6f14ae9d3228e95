#include "group/collective.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::detail {

Collectives::Collectives(Team& team)
    : team_(team),
      hosts_(team.hosts, false),
      runs_(team.hosts, true),
      roll_(plan_roll_call(hosts_, team.rank)),
      inbox_(team.size()) {}

void Collectives::arrive(int from, Part& part) {
  for (Collective* collective : active_) {
    if (collective->number_ == part.header.index) return collective->arrive(from, part);
  }
  // It is early, or else its collective has failed.
  if (!closed_ && static_cast<std::int32_t>(part.header.index - team_.collectives_begun) >= 0)
    keep(from, part);
}

void Collectives::keep(int from, Part& part) {
  inbox_[from].push_back(std::move(part));
  ++in_inbox_;
}

void Collectives::rank_absent(int rank) {
  for (Collective* collective : std::vector(active_)) {
    if (collective->awaited_ == rank) collective->fail(team_.absence(rank));
  }
}

void Collectives::close() {
  closed_ = true;
  for (Collective* collective : std::vector(active_)) collective->fail(Status::closed);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is carried is ever read
Collective::Collective(Collectives& all, CollectiveCall& call) noexcept
    : GroupRequest(all.team_.mesh), all_(all), team_(all.team_), call_(call) {}

void Collective::begin(const QuickRoll* quick) {
  if (all_.closed_) return finish(Status::closed);
  serial_ = team_.collectives_begun++;
  number_ = static_cast<std::uint32_t>(serial_);
  if (serial_ == Collectives::slates_after) {
    for (const RollStep step : all_.roll_) team_.offer_slate(step.peer);
  }
  all_.active_.push_back(this);
  std::tie(signature_, measure_) = sign_call(call_);
  load();
  if (all_.in_inbox_ != 0 || team_.absentees() != 0) {
    if (Result<> clear = obstacle(quick != nullptr && quick->step != 0); !clear)
      return fail(std::move(clear));
  }
  if (quick != nullptr && quick->step != 0) {
    step_ = quick->step;
    Slate::copy(carried_.data(), quick->carried.bytes.data(), carried_size_);
  }
  if (call_roll(nullptr)) roll_called();
}

/// No rank finishes a collective before all have begun it, so one that is absent has missed it.
Result<> Collective::obstacle(bool under_way) const {
  for (const std::vector<Part>& parts : all_.inbox_) {
    for (const Part& part : parts) {
      if (part.header.index == number_ && frame_of(part.header) == GroupFrame::abort) {
        return failure_in(part);
      }
    }
  }
  if (under_way) return {};
  int missing = -1;
  for (int other = team_.size(); team_.absentees() != 0 && other-- > 0;) {
    // One that died is likelier to be the cause than one that left.
    if (team_.absent(other) && (missing < 0 || mesh_.died(team_.members[other]))) missing = other;
  }
  return missing < 0 ? Result<>() : team_.absence(missing);
}

Result<> Collective::failure_in(const Part& abort) {
  const bool known = abort.header.frame != 0 &&
                     abort.header.frame <= static_cast<std::uint64_t>(Status::cancelled);
  return {known ? static_cast<Status>(abort.header.frame) : Status::refused, Team::text_of(abort)};
}

void Collective::arrive(int from, Part& part) {
  if (frame_of(part.header) == GroupFrame::abort) return fail(failure_in(part));
  if (from == awaited_ && routines_.empty()) {
    awaited_ = -1;
    if (call_roll(&part)) roll_called();
    return;
  }
  all_.keep(from, part);
  if (from != awaited_) return;
  awaited_ = -1;
  mesh_.schedule(*this);
}

bool Collective::take_early(int from, Part& part) {
  if (all_.in_inbox_ == 0) return false;
  std::vector<Part>& parts = all_.inbox_[from];
  for (auto early = parts.begin(); early != parts.end(); ++early) {
    if (early->header.index != number_) continue;
    part = std::move(*early);
    parts.erase(early);
    --all_.in_inbox_;
    return true;
  }
  return false;
}

void Collective::await_frame(int from) {
  if (team_.absent(from)) {
    fail(team_.absence(from));
  } else {
    mesh_.watch(team_.members[from]);
    awaited_ = from;
    if (Slate* const slate = team_.slates[from].get(); slate != nullptr && routines_.empty()) {
      slate->await(serial_);
      team_.look_again(*slate);
    }
  }
}

/// Returns whether the routine has what it was waiting for.
bool Collective::supply() {
  if (need_ == Need::roll_call && !call_roll(nullptr)) return false;
  if (need_ == Need::frame) {
    Part part;
    if (!take_early(static_cast<int>(wanted_), part)) {
      await_frame(static_cast<int>(wanted_));
      return false;
    }
    supplied_ = std::move(part.payload);
  } else if (need_ == Need::memory) {
    Result<Buffer> room = mesh_.node()->allocate(wanted_, Deadline::immediate());
    if (!room) {
      room.status() == Status::would_block ? mesh_.retry(*this) : fail(copy_of(room));
      return false;
    }
    supplied_ = std::move(*room);
  }
  need_ = Need::nothing;
  return true;
}

void Collective::run(MeshLock& lock) {
  running_ = true;
  lock_ = &lock;
  while (!failed() && !routines_.empty() && supply()) {
    mesh_.stir();
    try {
      routines_.back().resume();
    } catch (...) {
      fail_on_exception();
    }
    if (!routines_.back().done()) continue;
    routines_.back().destroy();
    routines_.pop_back();
  }
  running_ = false;
  finishing_ = routines_.empty();
  if (failed() || (finishing_ && unsent_ == 0)) conclude();
}

void Collective::post(int to, Message& message) {
  if (!mesh_.post(team_.members[to], message, this)) ++unsent_;
}

void Collective::gone(int /*to*/, Message& /*message*/, Result<> result) {
  --unsent_;
  // A rank that has ended needs nothing, and whoever needs it will say so.
  if (!result && result.status() != Status::peer_lost) return fail(std::move(result));
  if (finishing_ && unsent_ == 0) conclude();
}

void Collective::give_up(MeshLock& lock, Status why, bool forced) {
  // Its beginning has had an effect on the others already.
  if (!forced) return;
  if (finishing_) return conclude();
  fail(
      {why, fmt::format("rank {} gave up its {}{}", team_.rank, describe_call(signature_, measure_),
                        awaited_ < 0 ? "" : fmt::format(", waiting for rank {}", awaited_))});
  while (!done) {  // Another thread is still at the user's memory.
    const MeshUnlock unlocked(lock);
    os::yield();
  }
}

void Collective::fail_on_exception() {
  std::string what = "an exception";
  try {
    throw;
  } catch (const std::exception& error) {
    what = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no words of its own
  }
  fail({Status::refused, fmt::format("on rank {}, the {} threw: {}", team_.rank,
                                     describe_call(signature_, measure_), what)});
}

void Collective::fail(Result<> why) {
  if (failed()) return;
  const bool closing = why.status() == Status::closed;
  const std::string words =
      closing ? fmt::format("rank {} has left the group", team_.rank) : bare_reason(why);
  for (int other = 0; other < team_.size() && !(closing && team_.leaving); ++other) {
    if (other == team_.rank || team_.absent(other)) continue;
    team_.tell(other, GroupFrame::abort, number_,
               static_cast<std::uint64_t>(closing ? Status::peer_lost : why.status()), words);
  }
  failure_ = std::move(why);
  awaited_ = -1;
  if (!running_) conclude();
}

void Collective::conclude() {
  std::erase(all_.active_, this);
  if (unsent_ != 0) mesh_.disown(*this);
  if (!failed()) return finish();
  mesh_.unschedule(*this);
  for (; !routines_.empty(); routines_.pop_back()) routines_.back().destroy();
  for (std::vector<Part>& parts : all_.inbox_) {
    all_.in_inbox_ -=
        std::erase_if(parts, [&](const Part& part) { return part.header.index == number_; });
  }
  supplied_ = {};
  call_.buffer = {};
  call_.buffers.clear();
  finish(copy_of(failure_));
}

}  // namespace tailrace::detail

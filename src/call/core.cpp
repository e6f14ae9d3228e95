// Opening and closing, what comes from the mesh, and the public Calls.

#include "call/core.hpp"

#include <fmt/core.h>

#include <numeric>

#include "channel/end.hpp"
#include "group/group_core.hpp"

namespace tailrace {
namespace detail {

CallCore::CallCore(const Team& group, std::size_t width)
    : team_(group.tenure, stir_in(group.id, 0), group.members),
      mesh_(team_.mesh),
      node_(*mesh_.node()),
      crew_(*this, mesh_, width),
      callees_(static_cast<std::size_t>(size())) {
  for (int rank = 0; rank < size(); ++rank) {
    callees_[rank].far = team_.hosts[rank] != team_.hosts[team_.rank];
  }
}

void CallCore::open() {
  const MeshLock lock(mesh_);
  attached_ = mesh_.attach(team_.id, *this);
  if (!attached_) throw Error("this group has these remote calls already");
  mesh_.begin_errand();
}

void CallCore::start() {
  const MeshLock lock(mesh_);
  crew_.start();
}

void CallCore::arrive(int from, Message& message) {
  using Kind = CallNote::Kind;
  const int rank = team_.rank_of(from);
  const CallNote note = CallNote::of(message);
  if (rank < 0) return;
  if (note.kind <= Kind::counted_call) {
    crew_.add(rank, note, message);
  } else if (note.kind == Kind::begun) {
    callees_[rank].unbegun -= std::min<std::size_t>(callees_[rank].unbegun, note.word);
    send_held(rank);
  } else if (note.kind <= Kind::exception) {
    hear_answer(rank, note, message);
  } else if (note.kind == Kind::goodbye) {
    note_gone(rank, fmt::format("rank {} has stopped serving calls", rank));
  } else {
    hear_of_finishing(rank, note);
  }
}

void CallCore::gone(int to, Message& message, Result<> outcome) {
  if (outcome.status() != Status::too_large) return;
  const int rank = team_.rank_of(to);
  const CallNote note = CallNote::of(message);
  if (note.kind == CallNote::Kind::result) return tell_failure(rank, note.slot, outcome);
  if (note.kind > CallNote::Kind::counted_call || closed_ || callees_[rank].gone) return;
  fail(note.slot, outcome.status(), bare_reason(outcome));
  if (note.kind == CallNote::Kind::call) return;
  callees_[rank].unbegun -= std::min(callees_[rank].unbegun, message.payload_bytes());
  send_held(rank);
}

void CallCore::rank_ended(int job_rank) {
  const int rank = team_.rank_of(job_rank);
  if (rank >= 0) note_gone(rank, bare_reason(team_.absence(rank, mesh_.fate(job_rank))));
}

void CallCore::note_gone(int rank, std::string why) {
  Callee& callee = callees_[rank];
  if (callee.gone) return;
  callee.gone = std::move(why);
  callee.held.clear();
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (!slots_[slot] || slots_[slot]->rank_ != rank) continue;
    fail(static_cast<std::uint16_t>(slot), Status::peer_lost, *callee.gone);
  }
  if (rank == leader_) {
    while (leader_ < team_.rank && callees_[leader_].gone) ++leader_;
    // Whatever the old leader knew has gone with it.
    asked_ = has_called_ = true;
  }
  finishing_changed_.raise();
}

void CallCore::shut() {
  closed_ = true;
  crew_.stop();
  for (Callee& callee : callees_) callee.held.clear();
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot]) vacate(static_cast<std::uint16_t>(slot))->promise().fail(Status::closed);
  }
  finishing_changed_.raise();
}

void CallCore::close() noexcept {
  {
    const MeshLock lock(mesh_);
    if (std::exchange(closing_, true)) return;
    shut();
  }
  crew_.join();
  const MeshLock lock(mesh_);
  for (int rank = 0; rank < size() && !finished_; ++rank) {
    if (rank != team_.rank && !callees_[rank].gone) tell(rank, {CallNote::Kind::goodbye});
  }
  attached_ = false;
  mesh_.detach(team_.id, true);
  mesh_.disown(*this);
  mesh_.end_errand(false);
}

}  // namespace detail

namespace {

detail::CallCore& own(const std::shared_ptr<detail::CallCore>& core) {
  if (core->node().inherited()) throw Error("these remote calls belong to the parent process");
  return *core;
}

}  // namespace

Calls::Calls(Group& group, std::size_t threads) {
  constexpr std::size_t most_threads = 256;
  if (group.size() == 0) throw Error("remote calls need a group, and this handle holds none");
  if (threads == 0 || threads > most_threads) {
    throw Error(fmt::format("remote calls run on 1 to {} threads, not {}", most_threads, threads));
  }
  std::vector<int> ranks(static_cast<std::size_t>(group.size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  // A group of its own, so that nothing meant for one Calls can reach another.
  const Group twin = group.subgroup(ranks);
  core_ = std::make_shared<detail::CallCore>(detail::GroupAccess::core(twin).team, threads);
  core_->open();
}

Calls::~Calls() { core_->node().inherited() ? detail::abandon(core_) : core_->close(); }

void Calls::add(const detail::FunctionId& id, std::unique_ptr<detail::Handler> handler) {
  own(core_).define(id, std::move(handler));
}

void Calls::start() { own(core_).start(); }

detail::NodeCore& Calls::node_for(int rank) const {
  own(core_).team().check(rank, "callee");
  return core_->node();
}

std::shared_ptr<detail::Awaited> Calls::send(int rank, const detail::FunctionId& id,
                                             detail::Packer& arguments, detail::MakeAwaited make) {
  return core_->call(rank, id, arguments, make);
}

Result<> Calls::finish(Deadline deadline) { return own(core_).finish(deadline); }

}  // namespace tailrace

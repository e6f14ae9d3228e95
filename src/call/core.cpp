// Opening and closing, what comes from the port, and the public Calls.

#include "call/core.hpp"

#include <fmt/core.h>

#include <numeric>

#include "channel/end.hpp"
#include "request/docket.hpp"

namespace tailrace {
namespace detail {

void CallCore::open(const Group& group) {
  // A handler may run before `port_` is set. The crew has not started, and the rest take the lock.
  const std::lock_guard lock(lock_);
  port_ = Port::open(
      group, "calls",
      {.message = [this](int from, Message message) { hear(from, message); },
       .ended = [this](int rank, bool, const Result<>& why) { note_gone(rank, bare_reason(why)); },
       .unsent = [this](int to, Message message,
                        const Result<>& why) { note_unsent(to, message, why); },
       .closed = [this] { stop_calling(); }});
  node_ = port_->node().get();
  for (int rank = 0; rank < size(); ++rank) callees_[rank].far = !port_->on_this_host(rank);
}

void CallCore::hear(int from, Message& message) {
  using Kind = CallNote::Kind;
  const CallNote note = CallNote::of(message);
  if (note.kind <= Kind::counted_call) return crew_.add(from, message);
  if (note.kind == Kind::goodbye) {
    return note_gone(from, fmt::format("rank {} has stopped serving calls", from));
  }
  const std::lock_guard lock(lock_);
  if (note.kind == Kind::begun) {
    callees_[from].unbegun -= std::min<std::size_t>(callees_[from].unbegun, note.word);
    send_held(from);
  } else if (note.kind <= Kind::exception) {
    hear_answer(from, note, message);
  } else {
    hear_of_finishing(from, note);
  }
}

void CallCore::note_unsent(int to, const Message& message, const Result<>& why) {
  const CallNote note = CallNote::of(message);
  if (note.kind == CallNote::Kind::result) return Invocation{this, to, note.slot}.fail(why);
  if (note.kind > CallNote::Kind::counted_call) return;
  const std::lock_guard lock(lock_);
  if (closed_ || callees_[to].gone) return;
  fail(note.slot, why.status(), bare_reason(why));
  if (note.kind == CallNote::Kind::call) return;
  callees_[to].unbegun -= std::min(callees_[to].unbegun, message.payload_bytes());
  send_held(to);
}

void CallCore::note_gone(int rank, std::string why) {
  const std::lock_guard lock(lock_);
  Callee& callee = callees_[rank];
  if (callee.gone) return;
  callee.gone = std::move(why);
  callee.held.clear();
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (!slots_[slot] || slots_[slot]->rank_ != rank) continue;
    fail(static_cast<std::uint16_t>(slot), Status::peer_lost, *callee.gone);
  }
  if (rank == leader_) {
    while (leader_ < port_->rank() && callees_[leader_].gone) ++leader_;
    // Whatever the old leader knew has gone with it.
    asked_ = has_called_ = true;
  }
  if (finishers_ != 0) finishing_changed_.notify_all();
}

void CallCore::stop_calling() noexcept {
  crew_.stop();
  std::unique_lock lock(lock_);
  closed_ = true;
  for (Callee& callee : callees_) callee.held.clear();
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot]) vacate(static_cast<std::uint16_t>(slot))->promise().fail(Status::closed);
  }
  finishing_changed_.notify_all();
  port_->wake();
}

void CallCore::close() noexcept {
  std::unique_lock lock(lock_);
  if (std::exchange(shut_, true)) return;
  lock.unlock();
  stop_calling();
  crew_.join();
  lock.lock();
  for (int rank = 0; rank < size() && !finished_; ++rank) {
    if (rank != port_->rank() && !callees_[rank].gone) tell(rank, {CallNote::Kind::goodbye});
  }
  lock.unlock();
  port_->close();
}

}  // namespace detail

namespace {

detail::CallCore& own(const std::shared_ptr<detail::CallCore>& core) {
  if (core->inherited()) throw Error("these remote calls belong to the parent process");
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
  core_ = std::make_shared<detail::CallCore>(group.size(), threads);
  // On a group of its own, so that nothing meant for one Calls can reach another.
  core_->open(group.subgroup(ranks));
}

Calls::~Calls() { core_->inherited() ? detail::abandon(core_) : core_->close(); }

void Calls::add(const detail::FunctionId& id, std::unique_ptr<detail::Handler> handler) {
  own(core_).define(id, std::move(handler));
}

void Calls::start() { own(core_).crew().start(); }

detail::NodeCore& Calls::node_for(int rank) const {
  if (rank < 0 || rank >= own(core_).size()) {
    throw Error(
        fmt::format("cannot call rank {}: the group's are 0 to {}", rank, core_->size() - 1));
  }
  return core_->node();
}

std::shared_ptr<detail::Awaited> Calls::send(int rank, const detail::FunctionId& id,
                                             detail::Packer& arguments, detail::MakeAwaited make) {
  return core_->call(rank, id, arguments, make);
}

Result<> Calls::finish(Deadline deadline) { return own(core_).finish(deadline); }

}  // namespace tailrace

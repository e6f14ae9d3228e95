// The caller's side of a CallCore.

#include <fmt/core.h>

#include "call/core.hpp"
#include "call/exceptions.hpp"
#include "channel/node_core.hpp"
#include "os/text.hpp"
#include "request/docket.hpp"

namespace tailrace::detail {
namespace {

/// The most that a rank's outermost calls may take of another host's pool before they begin. One
/// larger call still passes. Nested ones are not held back, since those may be waiting for them.
constexpr std::size_t unbegun_limit = std::size_t{16} << 20U;

Result<> call_failure(std::string_view name, int rank, Status status, const std::string& why) {
  return {status,
          fmt::format("the call of {} on rank {} failed: {}", text::quoted(name), rank, why)};
}

}  // namespace

std::shared_ptr<Awaited> CallCore::call(int rank, const FunctionId& id, Packer& arguments,
                                        MakeAwaited make) {
  const MeshLock lock(mesh_);
  Result<>& outcome = arguments.outcome;
  if (closed_ || callees_[rank].gone || free_slots_.empty() || Promise::caller_is_cancelled()) {
    if (outcome) outcome = objection_to(rank);
  }
  const std::uint16_t slot = outcome ? free_slots_.back() : 0;
  if (outcome) {
    free_slots_.pop_back();
    const CallNote note{.word = std::uint64_t{id.name_hash} << 32U | id.signature,
                        .slot = slot,
                        .depth = crew_.next_depth()};
    note.put_on(arguments.message);
    // Only outermost calls wait their turn for another host.
    callees_[rank].far&& note.depth == 1 ? hold(rank, arguments.message)
                                         : post(rank, arguments.message);
  }
  crew_.start();
  // All this is done while the call is on its way. Its answer needs the lock.
  spent_.reset();
  std::shared_ptr<Awaited> call = make(node_.host().engine);
  if (!outcome) {
    call->promise().fail(call_failure(id.name, rank, outcome.status(), bare_reason(outcome)));
    return call;
  }
  has_called_ = true;
  call->core_ = weak_from_this();
  call->name_ = id.name;
  call->rank_ = rank;
  return slots_[slot] = std::move(call);
}

/// After a success there is a free slot.
Result<> CallCore::objection_to(int rank) {
  if (closed_) return Status::closed;
  if (Promise::caller_is_cancelled()) return Status::cancelled;
  if (callees_[rank].gone) return {Status::peer_lost, *callees_[rank].gone};
  if (!free_slots_.empty()) return {};
  if (slots_.size() == Calls::pending_limit) {
    return {Status::would_block, fmt::format("{} calls are pending already", slots_.size())};
  }
  free_slots_.push_back(static_cast<std::uint16_t>(slots_.size()));
  slots_.emplace_back();
  return {};
}

void CallCore::hold(int rank, Message& message) {
  CallNote note = CallNote::of(message);
  if (message.payload_bytes() > inline_limit) note.kind = CallNote::Kind::counted_call;
  note.put_on(message);
  callees_[rank].held.push_back(std::move(message));
  send_held(rank);
}

void CallCore::send_held(int rank) {
  for (Callee& callee = callees_[rank]; !callee.held.empty(); callee.held.pop_front()) {
    Message& message = callee.held.front();
    if (CallNote::of(message).kind == CallNote::Kind::counted_call) {
      const std::size_t bytes = message.payload_bytes();
      if (callee.unbegun != 0 && callee.unbegun + bytes > unbegun_limit) return;
      callee.unbegun += bytes;
    }
    post(rank, message);
  }
}

void CallCore::take_back(const Awaited& call, Status why) noexcept {
  const MeshLock lock(mesh_);
  std::list<Message>& held = callees_[call.rank_].held;
  for (auto message = held.begin(); message != held.end(); ++message) {
    const std::uint16_t slot = CallNote::of(*message).slot;
    if (slots_[slot].get() != &call) continue;
    held.erase(message);
    vacate(slot)->promise().fail(why);
    return send_held(call.rank_);
  }
}

void CallCore::hear_answer(int from, const CallNote& note, Message& message) {
  if (note.slot >= slots_.size() || !slots_[note.slot] || slots_[note.slot]->rank_ != from) return;
  if (note.kind == CallNote::Kind::failure) {
    const bool known = note.word != 0 && note.word <= static_cast<std::uint64_t>(Status::cancelled);
    const std::string why = reason_in(message);
    const Status status = known ? static_cast<Status>(note.word) : Status::refused;
    // A failure that is passed up through nested calls keeps the words of the first.
    if (why.starts_with("the call of '")) {
      return vacate(note.slot)->promise().fail({status, text::printable(why)});
    }
    return fail(note.slot, status, text::printable(why));
  }
  std::shared_ptr<Awaited> call = vacate(note.slot);
  const bool small = message.size() == 1 && message[0].payload.size() <= inline_limit;
  call->reply_ = std::move(message);
  call->promise().complete();
  if (call->driven_ && small) spent_ = std::move(call);
}

void CallCore::fail(std::uint16_t slot, Status status, const std::string& why) {
  const std::shared_ptr<Awaited> call = vacate(slot);
  call->promise().fail(call_failure(call->name_, call->rank_, status, why));
}

std::shared_ptr<Awaited> CallCore::vacate(std::uint16_t slot) {
  free_slots_.push_back(slot);
  if (finishers_ != 0 && asked_ && free_slots_.size() == slots_.size()) {
    finishing_changed_.raise();
  }
  slots_[slot]->over_ = true;
  mesh_.stir();
  return std::move(slots_[slot]);
}

bool CallCore::drive(Awaited& call, Deadline deadline) noexcept {
  MeshLock lock(mesh_);
  // Hundreds of functions may be waiting, and every message would wake them all.
  const bool briefly = CallCrew::on_duty();
  if (!briefly || !std::exchange(function_drives_, true)) {
    if (briefly) deadline = std::min(deadline.time(), Clock::now() + CallCrew::linger);
    call.driven_ = true;
    while (!call.over_ && mesh_.advance(lock, deadline, call.over_)) {
    }
    call.driven_ = false;
    if (briefly) function_drives_ = false;
  }
  if (call.over_ || !briefly) return false;
  mesh_.hurry(false);
  return true;
}

bool Awaited::drive(Deadline deadline) noexcept {
  const auto core = core_.lock();
  return !core || core->drive(*this, deadline);
}

void Awaited::hurry_links() noexcept {
  const auto core = core_.lock();
  if (!core) return;
  const MeshLock lock(core->team().mesh);
  core->team().mesh.hurry(false);
}

void Awaited::take_back(Status why) noexcept {
  if (const auto core = core_.lock()) core->take_back(*this, why);
}

void Awaited::rethrow() const {
  if (CallNote::of(reply_).kind == CallNote::Kind::exception) throw_described(reply_);
}

}  // namespace tailrace::detail

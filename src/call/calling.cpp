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
  if (!crew_.started()) crew_.start();
  CallNote note{.word = std::uint64_t{id.name_hash} << 32U | id.signature,
                .depth = crew_.next_depth()};
  Result<> sent = std::move(arguments.outcome);
  if (Promise::caller_is_cancelled()) sent = Status::cancelled;

  const std::lock_guard lock(lock_);
  if (free_slots_.empty() && slots_.size() < Calls::pending_limit) {
    free_slots_.push_back(static_cast<std::uint16_t>(slots_.size()));
    slots_.emplace_back();
  }
  if (sent && free_slots_.empty()) {
    sent = {Status::would_block, fmt::format("{} calls are pending already", slots_.size())};
  }
  if (sent) {
    note.slot = free_slots_.back();
    sent = send_or_hold(rank, note, arguments.message);
    if (sent) free_slots_.pop_back();
  }
  // This is done while the call is on its way. Its answer needs the lock.
  std::shared_ptr<Awaited> call = make(node_->host().engine);
  if (!sent) {
    call->promise().fail(call_failure(id.name, rank, sent.status(), bare_reason(sent)));
    return call;
  }
  has_called_ = true;
  call->core_ = weak_from_this();
  call->name_ = id.name;
  call->rank_ = rank;
  return slots_[note.slot] = std::move(call);
}

Result<> CallCore::send_or_hold(int rank, CallNote note, Message& message) {
  Callee& callee = callees_[rank];
  if (closed_) return Status::closed;
  if (callee.gone) return {Status::peer_lost, *callee.gone};
  if (!callee.far || note.depth > 1) return port_->send(rank, note.on(std::move(message)));
  if (message.payload_bytes() > inline_limit) note.kind = CallNote::Kind::counted_call;
  callee.held.push_back(note.on(std::move(message)));
  send_held(rank);
  return {};
}

void CallCore::send_held(int rank) {
  for (Callee& callee = callees_[rank]; !callee.held.empty(); callee.held.pop_front()) {
    Message& message = callee.held.front();
    if (CallNote::of(message).kind == CallNote::Kind::counted_call) {
      const std::size_t bytes = message.payload_bytes();
      if (callee.unbegun != 0 && callee.unbegun + bytes > unbegun_limit) return;
      callee.unbegun += bytes;
    }
    // If this fails, the port has yet to tell of the rank's end, or of its own.
    static_cast<void>(port_->send(rank, std::move(message)));
  }
}

void CallCore::take_back(const Awaited& call, Status why) noexcept {
  const std::lock_guard lock(lock_);
  std::list<Message>& held = callees_[call.rank_].held;
  for (auto message = held.begin(); message != held.end(); ++message) {
    const std::uint16_t slot = CallNote::of(*message).slot;
    if (slots_[slot].get() != &call) continue;
    held.erase(message);
    vacate(slot)->promise().fail(why);
    send_held(call.rank_);
    return port_->wake();
  }
}

void CallCore::hear_answer(int from, CallNote note, Message& message) {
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
  const std::shared_ptr<Awaited> call = vacate(note.slot);
  call->reply_ = std::move(message);
  call->promise().complete();
}

void CallCore::fail(std::uint16_t slot, Status status, const std::string& why) {
  const std::shared_ptr<Awaited> call = vacate(slot);
  call->promise().fail(call_failure(call->name_, call->rank_, status, why));
}

std::shared_ptr<Awaited> CallCore::vacate(std::uint16_t slot) {
  free_slots_.push_back(slot);
  if (finishers_ != 0 && asked_ && free_slots_.size() == slots_.size()) {
    finishing_changed_.notify_all();
  }
  return std::move(slots_[slot]);
}

bool CallCore::drive(const Promise& promise, Deadline deadline) noexcept {
  const std::function<bool()> done = [&] { return promise.ready(); };
  if (!CallCrew::on_duty()) return !port_->wait(deadline, done);
  // Hundreds of functions may be waiting, and every message would wake them all.
  if (!function_drives_.exchange(true)) {
    const bool ready =
        port_->wait(std::min(deadline.time(), Clock::now() + CallCrew::linger), done);
    function_drives_ = false;
    if (ready) return false;
  }
  port_->hurry();
  return true;
}

bool Awaited::drive(Deadline deadline) noexcept {
  const auto core = core_.lock();
  return !core || core->drive(promise(), deadline);
}

void Awaited::hurry_links() noexcept {
  if (const auto core = core_.lock()) core->port().hurry();
}

void Awaited::take_back(Status why) noexcept {
  if (const auto core = core_.lock()) core->take_back(*this, why);
}

void Awaited::rethrow() const {
  if (CallNote::of(reply_).kind == CallNote::Kind::exception) throw_described(reply_);
}

}  // namespace tailrace::detail

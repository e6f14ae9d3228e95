// The function's side of a CallCore.

#include <fmt/core.h>

#include "call/core.hpp"
#include "call/exceptions.hpp"
#include "os/text.hpp"
#include "request/docket.hpp"

namespace tailrace::detail {
namespace {

CallNote failure_note(std::uint16_t slot, const Result<>& why) noexcept {
  return {CallNote::Kind::failure, static_cast<std::uint64_t>(why.status()), slot};
}

}  // namespace

const CallCore::Function* CallCore::find(std::uint32_t name_hash) const noexcept {
  // [function]
  const Function* function = buckets_[name_hash % buckets_.size()].load(std::memory_order_acquire);
  while (function != nullptr && function->id.name_hash != name_hash) function = function->next;
  return function;
}

void CallCore::define(const FunctionId& id, std::unique_ptr<Handler> handler) {
  const MeshLock lock(mesh_);
  if (const Function* const known = find(id.name_hash)) {
    throw Error(known->id.name == id.name
                    ? fmt::format("the function {} is defined already", text::quoted(id.name))
                    : fmt::format("the names {} and {} have the same hash: change one",
                                  text::quoted(id.name), text::quoted(known->id.name)));
  }
  auto& bucket = buckets_[id.name_hash % buckets_.size()];
  functions_.push_back({id, std::move(handler), bucket.load()});
  bucket.store(&functions_.back(), std::memory_order_release);  // [function]
}

void CallCore::run(Invocation& call) noexcept {
  const std::uint64_t word = CallNote::of(call.arguments).word;
  const Function* const function = find(static_cast<std::uint32_t>(word >> 32U));
  if (function == nullptr) return call.fail({Status::refused, "it is not defined there"});
  if (function->id.signature != static_cast<std::uint32_t>(word)) {
    return call.fail({Status::refused, "it is defined there with another signature"});
  }
  try {
    function->handler->run(call);
  } catch (...) {
    call.pass_exception();
  }
}

void CallCore::note_begun(const Invocation& call) noexcept {
  tell(call.caller, {CallNote::Kind::begun, call.arguments.payload_bytes()});
}

void CallCore::tell_failure(int rank, std::uint16_t slot, const Result<>& why) {
  tell(rank, failure_note(slot, why), reason_as_parts(node_, bare_reason(why)));
}

void CallCore::answer(int rank, const CallNote& note, Message& message) noexcept {
  note.put_on(message);
  const MeshLock lock(mesh_);
  if (attached_) post(rank, message);
}

void CallCore::defer(std::uint16_t depth, bool deferred) {
  const MeshLock lock(mesh_);
  deferred ? crew_.deferred.insert(depth) : crew_.deferred.erase(crew_.deferred.find(depth));
  if (closed_ && crew_.deferred.empty()) finishing_changed_.raise();
}

NodeCore& Invocation::node() const noexcept { return core->node(); }

void Invocation::reply(Packer& result) const noexcept {
  // The caller is about to hear that this rank has gone.
  if (result.outcome.status() == Status::closed) return;
  if (!result.outcome) return fail(result.outcome);
  core->answer(caller, {CallNote::Kind::result, 0, slot}, result.message);
}

void Invocation::fail(const Result<>& failure) const noexcept {
  Message reason = reason_as_parts(node(), bare_reason(failure));
  core->answer(caller, failure_note(slot, failure), reason);
}

void Invocation::pass_exception() const noexcept {
  CallNote note{.slot = slot};
  Message description = describe_exception(node(), core->team().rank, note);
  core->answer(caller, note, description);
}

std::shared_ptr<void> Invocation::defer() const {
  core->defer(depth, true);
  return {nullptr, [kept = core->shared_from_this(), own = depth](void* /*nothing*/) {
            kept->defer(own, false);
          }};
}

}  // namespace tailrace::detail

// The function's side of a CallCore.

#include <fmt/core.h>

#include "call/core.hpp"
#include "call/exceptions.hpp"
#include "os/text.hpp"
#include "request/docket.hpp"

namespace tailrace::detail {

const CallCore::Function* CallCore::find(std::uint32_t name_hash) const noexcept {
  // [function]
  const Function* function = buckets_[name_hash % buckets_.size()].load(std::memory_order_acquire);
  while (function != nullptr && function->id.name_hash != name_hash) function = function->next;
  return function;
}

void CallCore::define(const FunctionId& id, std::unique_ptr<Handler> handler) {
  const std::lock_guard lock(lock_);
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
  if (function == nullptr) return turn_away(call, {Status::refused, "it is not defined there"});
  if (function->id.signature != static_cast<std::uint32_t>(word)) {
    return turn_away(call, {Status::refused, "it is defined there with another signature"});
  }
  note_begun(call);
  try {
    function->handler->run(call);
  } catch (...) {
    call.pass_exception();
  }
}

void CallCore::note_begun(const Invocation& call) const noexcept {
  if (CallNote::of(call.arguments).kind != CallNote::Kind::counted_call) return;
  tell(call.caller, {CallNote::Kind::begun, call.arguments.payload_bytes()});
}

void CallCore::turn_away(const Invocation& call, const Result<>& why) const noexcept {
  note_begun(call);
  call.fail(why);
}

void CallCore::tell(int rank, CallNote note, Message&& message) const noexcept {
  // If the rank has gone, nobody is waiting for this.
  static_cast<void>(port_->send(rank, note.on(std::move(message))));
}

NodeCore& Invocation::node() const noexcept { return core->node(); }

void Invocation::reply(Packer& result) const noexcept {
  if (!result.outcome) return fail(result.outcome);
  core->tell(caller, {CallNote::Kind::result, 0, slot}, std::move(result.message));
}

void Invocation::fail(const Result<>& failure) const noexcept {
  core->tell(caller, {CallNote::Kind::failure, static_cast<std::uint64_t>(failure.status()), slot},
             reason_as_parts(node(), bare_reason(failure)));
}

void Invocation::pass_exception() const noexcept {
  CallNote note{.slot = slot};
  Message description = describe_exception(node(), core->port().rank(), note);
  core->tell(caller, note, std::move(description));
}

std::shared_ptr<void> Invocation::defer() const {
  core->crew().defer(depth, true);
  return {nullptr, [kept = core->shared_from_this(), own = depth](void* /*nothing*/) {
            kept->crew().defer(own, false);
          }};
}

}  // namespace tailrace::detail

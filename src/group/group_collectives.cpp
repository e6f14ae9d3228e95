// A Group's collectives, which only describe themselves here.

#include <tailrace/async.hpp>

#include "group/group_core.hpp"
#include "progress/finished_future.hpp"

namespace tailrace {
namespace {

using detail::CollectiveCall;
using Kind = CollectiveCall::Kind;
using Buffers = std::vector<Buffer>;

CollectiveCall lending(Kind kind, int root, Buffer buffer, Buffers buffers = {}) {
  // Each throws if it is the parent process's.
  buffer.view();
  for (const Buffer& share : buffers) share.view();
  return {kind, true, root, {}, {}, {}, std::move(buffer), std::move(buffers)};
}

CollectiveCall reducing(const int* root, ValuesIn mine, ValuesOut result,
                        detail::Reduction&& reduction) {
  return {root != nullptr ? Kind::reduce : Kind::all_reduce,
          false,
          root != nullptr ? *root : 0,
          mine,
          result,
          std::move(reduction)};
}

CollectiveCall reducing(const int* root, Buffer mine, detail::Reduction&& reduction) {
  CollectiveCall call = reducing(root, {}, {}, std::move(reduction));
  call.pooled = true;
  call.buffer = std::move(mine);
  return call;
}

Result<> take_part(detail::GroupCore& core, detail::MeshLock& lock, CollectiveCall& call,
                   Deadline deadline, const detail::QuickRoll* quick) {
  detail::Collective collective(core.collectives, call);
  collective.begin(quick);
  if (!collective.await(lock, deadline))
    collective.give_up(lock, detail::expiry_of(deadline), true);
  return std::move(collective.outcome);
}

/// For a collective that fits on slates, and has been checked. Its result goes to `out`.
template <class MakeCall>
Result<> collect_quickly(const Group& group, detail::QuickRoll quick, std::span<std::byte> out,
                         Deadline deadline, MakeCall make_call) {
  detail::GroupCore* const core = detail::GroupAccess::usable(group, deadline);
  if (core == nullptr) return Status::closed;
  detail::MeshLock lock(core->team.mesh);
  if (core->collectives.try_quickly(quick)) {
    detail::Slate::copy(out.data(), quick.carried.bytes.data(), out.size());
    return {};
  }
  CollectiveCall call = make_call();
  return take_part(*core, lock, call, deadline, &quick);
}

template <class T>
Result<T> collect_now(const Group& group, CollectiveCall&& call, Deadline deadline) {
  detail::GroupCore* const core = detail::GroupAccess::usable(group, deadline);
  if (core == nullptr) return Result<>(Status::closed);
  detail::check_call(core->team, call);
  detail::MeshLock lock(core->team.mesh);
  Result<> outcome = take_part(*core, lock, call, deadline, nullptr);
  if constexpr (!std::is_void_v<T>) {
    if (outcome) return call.result<T>();
  }
  return outcome;
}

template <class T>
Future<T> collect_later(const Group& group, CollectiveCall&& call) {
  detail::GroupCore* const core = detail::GroupAccess::usable(group);
  if (core == nullptr) return detail::finished_future<T>(Status::closed);
  detail::check_call(core->team, call);
  using Later = detail::InBackground<detail::OwnedCollective, T>;
  const auto collective = std::make_shared<Later>(core->team, core->collectives, std::move(call));
  const detail::MeshLock lock(core->team.mesh);
  return Later::launch(collective, core->collectives.pending(), pending_limit);
}

}  // namespace

Result<> Group::barrier(Deadline deadline) {
  return collect_quickly(*this, {{true, 0, 0, signature_of(Kind::barrier), 0, {}}, nullptr}, {},
                         deadline, [] { return CollectiveCall{}; });
}

Future<> Group::async_barrier() { return collect_later<void>(*this, {}); }

Result<> Group::broadcast(int root, ValuesOut values, Deadline deadline) {
  return collect_now<void>(*this, {.kind = Kind::broadcast, .root = root, .out = values}, deadline);
}

Future<> Group::async_broadcast(int root, ValuesOut values) {
  return collect_later<void>(*this, {.kind = Kind::broadcast, .root = root, .out = values});
}

Result<> Group::scatter(int root, ValuesIn all, ValuesOut mine, Deadline deadline) {
  return collect_now<void>(*this, {Kind::scatter, false, root, all, mine}, deadline);
}

Future<> Group::async_scatter(int root, ValuesIn all, ValuesOut mine) {
  return collect_later<void>(*this, {Kind::scatter, false, root, all, mine});
}

Result<> Group::gather(int root, ValuesIn mine, ValuesOut all, Deadline deadline) {
  return collect_now<void>(*this, {Kind::gather, false, root, mine, all}, deadline);
}

Future<> Group::async_gather(int root, ValuesIn mine, ValuesOut all) {
  return collect_later<void>(*this, {Kind::gather, false, root, mine, all});
}

Result<> Group::all_gather(ValuesIn mine, ValuesOut all, Deadline deadline) {
  return collect_now<void>(*this, {Kind::all_gather, false, 0, mine, all}, deadline);
}

Future<> Group::async_all_gather(ValuesIn mine, ValuesOut all) {
  return collect_later<void>(*this, {Kind::all_gather, false, 0, mine, all});
}

Result<> Group::all_to_all(ValuesIn outgoing, ValuesOut incoming, Deadline deadline) {
  return collect_now<void>(*this, {Kind::all_to_all, false, 0, outgoing, incoming}, deadline);
}

Future<> Group::async_all_to_all(ValuesIn outgoing, ValuesOut incoming) {
  return collect_later<void>(*this, {Kind::all_to_all, false, 0, outgoing, incoming});
}

Result<> Group::combine(const int* root, ValuesIn mine, ValuesOut result,
                        detail::Reduction&& reduction, Deadline deadline) {
  const auto call = [&] { return reducing(root, mine, result, std::move(reduction)); };
  const std::size_t size = mine.bytes().size();
  if (root != nullptr || size > detail::Slate::most_bytes || size != result.bytes().size() ||
      reduction.state) {
    return collect_now<void>(*this, call(), deadline);
  }
  const std::uint16_t signature =
      signature_of(Kind::all_reduce, false, reduction.code, reduction.scalar);
  detail::QuickRoll quick{{true, static_cast<std::uint8_t>(size), 0, signature, 0, {}},
                          reduction.kernel};
  detail::Slate::copy(quick.carried.bytes.data(), mine.bytes().data(), size);
  return collect_quickly(*this, quick, result.bytes(), deadline, call);
}

Future<> Group::async_combine(const int* root, ValuesIn mine, ValuesOut result,
                              detail::Reduction&& reduction) {
  return collect_later<void>(*this, reducing(root, mine, result, std::move(reduction)));
}

Result<Buffer> Group::broadcast(int root, Buffer buffer, Deadline deadline) {
  return collect_now<Buffer>(*this, lending(Kind::broadcast, root, std::move(buffer)), deadline);
}

Future<Buffer> Group::async_broadcast(int root, Buffer buffer) {
  return collect_later<Buffer>(*this, lending(Kind::broadcast, root, std::move(buffer)));
}

Result<Buffer> Group::scatter(int root, std::vector<Buffer> all, Deadline deadline) {
  return collect_now<Buffer>(*this, lending(Kind::scatter, root, {}, std::move(all)), deadline);
}

Future<Buffer> Group::async_scatter(int root, std::vector<Buffer> all) {
  return collect_later<Buffer>(*this, lending(Kind::scatter, root, {}, std::move(all)));
}

Result<Buffers> Group::gather(int root, Buffer mine, Deadline deadline) {
  return collect_now<Buffers>(*this, lending(Kind::gather, root, std::move(mine)), deadline);
}

Future<Buffers> Group::async_gather(int root, Buffer mine) {
  return collect_later<Buffers>(*this, lending(Kind::gather, root, std::move(mine)));
}

Result<Buffers> Group::all_gather(Buffer mine, Deadline deadline) {
  return collect_now<Buffers>(*this, lending(Kind::all_gather, 0, std::move(mine)), deadline);
}

Future<Buffers> Group::async_all_gather(Buffer mine) {
  return collect_later<Buffers>(*this, lending(Kind::all_gather, 0, std::move(mine)));
}

Result<Buffers> Group::all_to_all(std::vector<Buffer> outgoing, Deadline deadline) {
  return collect_now<Buffers>(*this, lending(Kind::all_to_all, 0, {}, std::move(outgoing)),
                              deadline);
}

Future<Buffers> Group::async_all_to_all(std::vector<Buffer> outgoing) {
  return collect_later<Buffers>(*this, lending(Kind::all_to_all, 0, {}, std::move(outgoing)));
}

Result<Buffer> Group::combine(const int* root, Buffer mine, detail::Reduction&& reduction,
                              Deadline deadline) {
  return collect_now<Buffer>(*this, reducing(root, std::move(mine), std::move(reduction)),
                             deadline);
}

Future<Buffer> Group::async_combine(const int* root, Buffer mine, detail::Reduction&& reduction) {
  return collect_later<Buffer>(*this, reducing(root, std::move(mine), std::move(reduction)));
}

}  // namespace tailrace

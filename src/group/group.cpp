// A Group's handle, and its calls from point to point.

#include <fmt/core.h>

#include <algorithm>
#include <tailrace/async.hpp>

#include "group/group_core.hpp"
#include "progress/finished_future.hpp"

namespace tailrace {
namespace {

using detail::GroupAccess;
using detail::GroupCore;
using detail::MeshLock;
using detail::Receiving;
using detail::Sending;
using LaterSend = detail::InBackground<Sending, void>;

/// Small ones take no room in the pool, which bounds the rest.
constexpr std::size_t buffered_limit = 65536;

[[noreturn]] void refuse_tag(int tag) {
  throw Error(fmt::format("{} cannot be a tag: they are 0 or more", tag));
}

void check_send(const GroupCore& core, int to, int tag) {
  core.team.check(to, "receiver");
  if (tag < 0) refuse_tag(tag);
}

void check_receive(const GroupCore& core, int from, int tag) {
  if (from != any_rank) core.team.check(from, "sender");
  if (tag < any_tag) refuse_tag(tag);
}

/// `buffer` is used if it has anything, and is left as it was by a failure.
Result<> send_buffered(GroupCore& core, int to, int tag, std::span<const std::byte> bytes,
                       Buffer& buffer, Deadline deadline) {
  detail::Mesh& mesh = core.team.mesh;
  Result<Buffer> copy = mesh.node()->allocate(bytes.size(), deadline);
  if (!copy) return detail::copy_of(copy);
  detail::copy_bytes(copy->bytes().data(), bytes);
  MeshLock lock(mesh);
  if (!mesh.wait(lock, deadline, [&] { return core.mailbox.sends() < buffered_limit; })) {
    return {detail::expiry_of(deadline), "too many buffered sends have yet to go"};
  }
  if (core.team.leaving || mesh.closed()) return Status::closed;
  if (core.team.absent(to)) return core.team.absence(to);
  // launch() would say so only to the future, which nobody gets.
  if (detail::Promise::caller_is_cancelled()) return Status::cancelled;
  const auto send =
      std::make_shared<LaterSend>(core.team, core.mailbox, to, tag, std::span<const std::byte>(),
                                  std::move(buffer.empty() ? *copy : buffer), SendMode::buffered);
  send->keep_going();
  LaterSend::launch(send, 0, 1);
  return {};
}

Result<> send_now(GroupCore& core, int to, int tag, std::span<const std::byte> bytes,
                  Buffer& buffer, SendMode mode, Deadline deadline) {
  if (mode == SendMode::buffered) return send_buffered(core, to, tag, bytes, buffer, deadline);
  Sending send(core.mailbox, to, tag, bytes, std::move(buffer), mode);
  {
    MeshLock lock(core.team.mesh);
    send.begin();
    if (!send.await(lock, deadline)) send.give_up(lock, detail::expiry_of(deadline), true);
  }
  buffer = std::move(send.buffer);
  return std::move(send.outcome);
}

Future<> send_later(const Group& group, int to, int tag, std::span<const std::byte> bytes,
                    Buffer buffer, SendMode mode) {
  GroupCore* const core = GroupAccess::usable(group);
  if (core == nullptr) return detail::finished_future<void>(Status::closed);
  check_send(*core, to, tag);
  if (mode == SendMode::buffered) {
    return detail::finished_future<void>(
        send_buffered(*core, to, tag, bytes, buffer, Deadline::immediate()));
  }
  const auto send = std::make_shared<LaterSend>(core->team, core->mailbox, to, tag, bytes,
                                                std::move(buffer), mode);
  if (bytes.empty()) send->keep_going();
  const MeshLock lock(core->team.mesh);
  return LaterSend::launch(send, core->mailbox.sends(), buffered_limit);
}

template <class T>
Result<T> receive_now(const Group& group, int from, int tag, Receiving::Into into,
                      std::span<std::byte> memory, Deadline deadline) {
  GroupCore* const core = GroupAccess::usable(group, deadline);
  if (core == nullptr) return Result<>(Status::closed);
  check_receive(*core, from, tag);
  Receiving receive(core->mailbox, from, tag, into, memory);
  if (deadline.is_immediate() && detail::Engine::on_any_thread()) receive.take_only_whole();
  {
    MeshLock lock(core->team.mesh);
    receive.begin();
    if (!receive.await(lock, deadline)) receive.await_rest(lock, deadline);
  }
  if (!receive.outcome) return std::move(receive.outcome);
  return receive.result<T>();
}

template <class T>
Future<T> receive_later(const Group& group, int from, int tag, Receiving::Into into,
                        std::span<std::byte> memory) {
  GroupCore* const core = GroupAccess::usable(group);
  if (core == nullptr) return detail::finished_future<T>(Status::closed);
  check_receive(*core, from, tag);
  using Later = detail::InBackground<Receiving, T>;
  const auto receive = std::make_shared<Later>(core->team, core->mailbox, from, tag, into, memory);
  const MeshLock lock(core->team.mesh);
  return Later::launch(receive, core->mailbox.receives(), pending_limit);
}

}  // namespace

Group& Group::operator=(Group&& other) noexcept {
  Group old(std::move(other));
  core_.swap(old.core_);
  return *this;
}

Group::~Group() {
  if (core_ && core_->team.mesh.node()->inherited()) detail::abandon(core_);
}

int Group::rank() const noexcept { return core_ ? core_->team.rank : -1; }

int Group::size() const noexcept { return core_ ? core_->team.size() : 0; }

int Group::host_of(int rank) const {
  const detail::Team& team = GroupAccess::core(*this).team;
  team.check(rank, "rank");
  return team.hosts[rank];
}

Result<Buffer> Group::allocate(std::size_t size, Deadline deadline) {
  return GroupAccess::core(*this).team.mesh.node()->allocate(size, deadline);
}

Result<Group> Group::split(int colour, int key, Deadline deadline) {
  struct Choice {
    int colour, key;
    std::uint64_t turn;
  };
  GroupCore& core = GroupAccess::core(*this);
  const Choice mine{colour, key, core.splits_begun++};
  std::vector<Choice> all(size());
  if (Result<> heard = all_gather(mine, all, deadline); !heard) return heard;
  if (colour < 0) return Group();
  std::map<std::pair<int, int>, int> chosen;
  for (int other = 0; other < size(); ++other) {
    if (all[other].colour == colour) chosen[{all[other].key, other}] = other;
  }
  std::vector<int> ranks;
  ranks.reserve(chosen.size());
  for (const auto& [order, other] : chosen) ranks.push_back(other);
  // An earlier split may have failed on only some ranks, so all go by the count of one.
  return core.derive(ranks, all[0].turn);
}

Group Group::subgroup(std::span<const int> ranks) {
  GroupCore* const core = GroupAccess::usable(*this);
  if (core == nullptr) throw Error("this group belongs to the parent process");
  std::vector<bool> named(size());
  for (const int other : ranks) {
    core->team.check(other, "member");
    if (named[other]) throw Error(fmt::format("rank {} is named twice for a subgroup", other));
    named[other] = true;
  }
  return named[rank()] ? core->derive({ranks.begin(), ranks.end()}) : Group();
}

Result<Group> Group::shrink(Deadline deadline) {
  GroupCore* const core = GroupAccess::usable(*this, deadline);
  if (core == nullptr) return Result<>(Status::closed);
  return core->shrink(deadline);
}

std::vector<int> Group::lost() const {
  std::vector<int> ranks;
  GroupCore* const core = GroupAccess::usable(*this);
  if (core == nullptr) return ranks;
  const MeshLock lock(core->team.mesh);
  for (int other = 0; other < size(); ++other) {
    if (!core->team.mesh.fate(core->team.members[other]).empty()) ranks.push_back(other);
  }
  return ranks;
}

Result<> Group::send(int to, int tag, ValuesIn values, SendMode mode, Deadline deadline) {
  GroupCore* const core = GroupAccess::usable(*this, deadline);
  if (core == nullptr) return Status::closed;
  check_send(*core, to, tag);
  if (values.bytes().size() <= inline_limit && mode != SendMode::synchronous) {
    const MeshLock lock(core->team.mesh);
    if (core->mailbox.send_small(to, tag, values.bytes())) return {};
  }
  Buffer none;
  return send_now(*core, to, tag, values.bytes(), none, mode, deadline);
}

Result<> Group::send(int to, int tag, Buffer&& buffer, SendMode mode, Deadline deadline) {
  GroupCore* const core = GroupAccess::usable(*this, deadline);
  if (core == nullptr) return Status::closed;
  check_send(*core, to, tag);
  buffer.view();  // Throws if it is the parent process's.
  return send_now(*core, to, tag, {}, buffer, mode, deadline);
}

Result<Envelope> Group::receive(int from, int tag, ValuesOut values, Deadline deadline) {
  GroupCore* const core = GroupAccess::usable(*this, deadline);
  if (core != nullptr && values.bytes().size() <= detail::Slate::most_bytes && from >= 0 &&
      from < core->team.size() && !deadline.is_immediate()) {
    const MeshLock lock(core->team.mesh);
    Envelope envelope;
    if (core->mailbox.receive_small(from, tag, values.bytes(), envelope)) return envelope;
  }
  return receive_now<Envelope>(*this, from, tag, Receiving::Into::memory, values.bytes(), deadline);
}

Result<Delivery> Group::receive(int from, int tag, Deadline deadline) {
  return receive_now<Delivery>(*this, from, tag, Receiving::Into::buffer, {}, deadline);
}

Result<Envelope> Group::probe(int from, int tag, Deadline deadline) {
  return receive_now<Envelope>(*this, from, tag, Receiving::Into::nothing, {}, deadline);
}

Result<> Group::flush(Deadline deadline) {
  GroupCore* const core = GroupAccess::usable(*this, deadline);
  return core == nullptr ? Status::closed : core->flush(deadline);
}

Future<> Group::async_send(int to, int tag, ValuesIn values, SendMode mode) {
  return send_later(*this, to, tag, values.bytes(), {}, mode);
}

Future<> Group::async_send(int to, int tag, Buffer buffer, SendMode mode) {
  buffer.view();  // As in send().
  return send_later(*this, to, tag, {}, std::move(buffer), mode);
}

Future<Envelope> Group::async_receive(int from, int tag, ValuesOut values) {
  return receive_later<Envelope>(*this, from, tag, Receiving::Into::memory, values.bytes());
}

Future<Delivery> Group::async_receive(int from, int tag) {
  return receive_later<Delivery>(*this, from, tag, Receiving::Into::buffer, {});
}

Future<Envelope> Group::async_probe(int from, int tag) {
  return receive_later<Envelope>(*this, from, tag, Receiving::Into::nothing, {});
}

}  // namespace tailrace

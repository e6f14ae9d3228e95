#include "group/group_core.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::detail {

void GroupAccess::refuse_empty() {
  throw Error("this handle holds no group: it was moved from, or this rank is not a member");
}

void GroupAccess::refuse_to_block() {
  throw Error("a callback or a coroutine must not block on a group: use the call's async_ twin");
}

GroupCore::GroupCore(std::shared_ptr<const Tenure> tenure, std::uint64_t id,
                     std::vector<int> members)
    : team(std::move(tenure), id, std::move(members)),
      mailbox(team),
      collectives(team),
      shrinking_(team.size()) {
  team.slate_reader = this;
  const MeshLock lock(team.mesh);
  if (!team.mesh.attach(id, *this)) throw Error("this group has been formed already");
}

GroupCore::~GroupCore() {
  MeshLock lock(team.mesh);
  if (!Engine::on_any_thread()) {
    team.mesh.wait(lock, Mesh::linger_limit, [&] { return mailbox.sends() == 0; });
  }
  shut();
  while (collectives.pending() != 0) {
    const MeshUnlock unlocked(lock);
    os::yield();
  }
  team.mesh.unschedule(*this);
  team.mesh.detach(team.id, true);
}

Result<> GroupCore::flush(Deadline deadline) {
  MeshLock lock(team.mesh);
  if (team.mesh.wait(lock, deadline, [&] { return mailbox.sends() == 0; })) {
    return mailbox.take_failures();
  }
  return {expiry_of(deadline), fmt::format("{} of the sends have yet to go", mailbox.sends())};
}

void GroupCore::arrive(int from, Message& message) {
  const int rank = team.rank_of(from);
  if (rank < 0) return;
  Part& part = message[0];
  const GroupFrame frame = frame_of(part.header);
  read_slate(rank);
  if (frame < GroupFrame::roll) {
    mailbox.arrive(rank, part);
    return read_slate(rank);
  }
  if (frame < GroupFrame::leaving) return collectives.arrive(rank, part);
  if (frame == GroupFrame::slate) team.accept_slate(rank, part.payload);
  if (frame == GroupFrame::proposal) proposals_[rank] = std::move(part.payload);
  if (frame != GroupFrame::leaving) return;
  shrinking_[rank] = true;
  if (cause_.empty()) cause_ = Team::text_of(part);
  note_absence(rank, "is shrinking the group" + (cause_.empty() ? "" : ", since " + cause_), true);
}

void GroupCore::rank_ended(int job_rank) {
  const int rank = team.rank_of(job_rank);
  if (rank < 0) return;
  const bool died = team.mesh.died(job_rank);
  // One that shrank the group and then left is still best explained by why it did.
  if (shrinking_[rank] && !died) return;
  note_absence(rank, team.mesh.fate(job_rank), died);
  if (cause_.empty() && (died || !team.mesh.left_in_order(job_rank))) {
    cause_ = bare_reason(team.absence(rank));
  }
}

void GroupCore::note_absence(int rank, std::string how, bool died) {
  read_slate(rank);
  team.note_absence(rank, std::move(how));
  mailbox.rank_absent(rank, died);
  collectives.rank_absent(rank);
}

void GroupCore::shut() {
  mailbox.close();
  collectives.close();
}

Group GroupCore::derive(const std::vector<int>& ranks, std::optional<std::uint64_t> turn) {
  std::uint64_t id = team.id;
  for (const int rank : ranks) id = stir_in(id, rank);
  if (turn) return form(ranks, stir_in(~id, ~*turn));
  {
    const MeshLock lock(team.mesh);
    id = stir_in(~id, derived_[id]++);
  }
  return form(ranks, id);
}

Group GroupCore::form(const std::vector<int>& ranks, std::uint64_t id) const {
  std::vector<int> members;
  members.reserve(ranks.size());
  for (const int rank : ranks) members.push_back(team.members[rank]);
  return GroupAccess::wrap(std::make_shared<GroupCore>(team.tenure, id, std::move(members)));
}

// Each rank waits until every other has come or has ended. Then, in rank order, each tells those
// above it who the survivors are: as the highest rank below it said, or else as it sees them. The
// lowest rank that lives through this is heard by all, and so decides.
Result<Group> GroupCore::shrink(Deadline deadline) {
  Mesh& mesh = team.mesh;
  Result<Buffer> bits = mesh.node()->allocate((team.members.size() + 7) / 8, deadline);
  if (!bits) return copy_of(bits);
  const std::span<std::byte> survivors = bits->bytes();
  const auto bit = [](int rank) { return std::byte{1} << (rank % 8); };
  {
    MeshLock lock(mesh);
    if (shrunk_) throw Error("this group has been shrunk already");
    if (!std::exchange(team.leaving, true)) {
      shrinking_[team.rank] = true;
      for (int other = 0; other < team.size(); ++other) {
        if (other != team.rank) team.tell(other, GroupFrame::leaving, 0, 0, cause_);
      }
      shut();
    }
    const auto ended = [&](int rank) { return !mesh.fate(team.members[rank]).empty(); };
    for (int other = 0; other < team.size(); ++other) {
      const auto heard = [&] {
        return mesh.closed() || ended(other) ||
               (other < team.rank ? proposals_.contains(other) : shrinking_[other]);
      };
      if (mesh.wait(lock, deadline, heard)) continue;
      int late = 0;
      while (late < team.size() && (shrinking_[late] || ended(late))) ++late;
      return Result<>(expiry_of(deadline), fmt::format("rank {} has yet to shrink the group",
                                                       late < team.size() ? late : other));
    }
    if (mesh.closed()) return Result<>(Status::closed);

    std::fill(survivors.begin(), survivors.end(), std::byte{});
    if (!proposals_.empty() && proposals_.rbegin()->second.size() == survivors.size()) {
      copy_bytes(survivors.data(), bytes_of(proposals_.rbegin()->second));
    } else {
      for (int other = 0; other < team.size(); ++other) {
        if (!ended(other)) survivors[other / 8] |= bit(other);
      }
    }
    for (int other = team.rank + 1; other < team.size(); ++other) {
      Message message;
      team.start(message, GroupFrame::proposal).payload = bits->share();
      mesh.post(team.members[other], message);
    }
    shrunk_ = true;
  }
  std::vector<int> ranks;
  for (int other = 0; other < team.size(); ++other) {
    if ((survivors[other / 8] & bit(other)) != std::byte{}) ranks.push_back(other);
  }
  if (!std::binary_search(ranks.begin(), ranks.end(), team.rank)) {
    return Result<>(Status::refused,
                    "the other ranks could not reach this one, and went on without it");
  }
  return form(ranks, stir_in(team.id, ~std::uint64_t{0}));
}

}  // namespace tailrace::detail

#pragma once

// What lies behind a Group. The mesh's lock guards all that is not const.

#include <optional>

#include "group/collective.hpp"
#include "group/mailbox.hpp"

namespace tailrace::detail {

class GroupCore final : public MeshContext, public Chore {
 public:
  /// Needs no lock. `members` are the job's ranks, this one among them.
  GroupCore(std::shared_ptr<const Tenure> tenure, std::uint64_t id, std::vector<int> members);
  GroupCore(const GroupCore&) = delete;
  GroupCore& operator=(const GroupCore&) = delete;
  ~GroupCore();

  // These take the lock.

  Result<> flush(Deadline deadline);
  /// A group of these ranks of this one. All that call it with the same ranks, for the same time,
  /// get the same; or, for a split, all that give the same `turn`.
  Group derive(const std::vector<int>& ranks, std::optional<std::uint64_t> turn = {});
  Result<Group> shrink(Deadline deadline);

  Team team;
  Mailbox mailbox;
  Collectives collectives;
  std::atomic<std::uint64_t> splits_begun{0};  ///< Needs no lock.

 private:
  void arrive(int from, Message& message) override;
  void rank_ended(int job_rank) override;
  void shut() override;
  /// Call before acting on anything that the rank did after writing there.
  void read_slate(int from);
  void run(MeshLock& lock) override;
  void note_absence(int rank, std::string how, bool died);
  Group form(const std::vector<int>& ranks, std::uint64_t id) const;

  std::unordered_map<std::uint64_t, std::uint64_t> derived_;  ///< How often, by their members.
  std::string cause_;                                         ///< The first death that it knew of.
  std::vector<bool> shrinking_;
  std::map<int, Buffer> proposals_;
  bool shrunk_ = false;
};

/// The library's way into a Group.
struct GroupAccess {
  static Group wrap(std::shared_ptr<GroupCore> core) noexcept {
    Group group;
    group.core_ = std::move(core);
    return group;
  }
  /// Throws Error if the handle holds no group.
  static GroupCore& core(const Group& group) {
    if (!group.core_) refuse_empty();
    return *group.core_;
  }
  /// Null in the child of a fork. Throws Error too if the call might block the engine.
  static GroupCore* usable(const Group& group, Deadline deadline = Deadline::immediate()) {
    GroupCore& found = core(group);
    if (!deadline.is_immediate() && Engine::on_any_thread()) refuse_to_block();
    return found.team.mesh.node()->inherited() ? nullptr : &found;
  }

 private:
  [[noreturn]] static void refuse_empty();
  [[noreturn]] static void refuse_to_block();
};

}  // namespace tailrace::detail

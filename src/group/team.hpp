#pragma once

// Who is in a group, in that group's own numbering. What is not const needs the mesh's lock.

#include "group/mesh.hpp"
#include "group/slate.hpp"
#include "request/docket.hpp"

namespace tailrace::detail {

/// While one lives, the rank stays in its job.
class Tenure {
 public:
  explicit Tenure(std::shared_ptr<Mesh> given) noexcept : mesh(std::move(given)) {}
  Tenure(const Tenure&) = delete;
  Tenure& operator=(const Tenure&) = delete;
  ~Tenure();

  const std::shared_ptr<Mesh> mesh;
};

class Team {
 public:
  /// `given` holds the job's ranks, this one among them.
  Team(std::shared_ptr<const Tenure> stay, std::uint64_t context, std::vector<int> given);

  int size() const noexcept { return static_cast<int>(members.size()); }
  /// -1 for one that is not in the group.
  int rank_of(int job_rank) const noexcept { return ranks_[job_rank]; }
  /// Throws Error unless it is one of the group's. `role` reads as in "root".
  void check(int other, const char* role) const {
    if (other < 0 || other >= size()) refuse(other, role);
  }

  /// Makes `message`, which is empty, a frame with no payload yet.
  Part& start(Message& message, GroupFrame kind, std::uint32_t index = 0,
              std::uint64_t frame = 0) const noexcept {
    Part& part = MessageAccess::start(message);
    address_frame(part.header, id, kind);
    part.header.index = index;
    part.header.frame = frame;
    return part;
  }
  /// Sends a frame that nobody waits to see off. `text` is cut short if the pool is full.
  void tell(int to, GroupFrame kind, std::uint32_t index, std::uint64_t frame,
            std::string_view text = {}) const;
  static std::string text_of(const Part& part);

  /// Only the lower rank of a pair on one host makes it.
  void offer_slate(int other);
  void accept_slate(int other, Buffer& memory);
  /// Null unless there is one, and writing on it would overtake nothing that is queued.
  Slate* open_slate(int other) const noexcept {
    Slate* const slate = slates[other].get();
    return slate != nullptr && mesh.is_clear(members[other]) ? slate : nullptr;
  }
  /// For a call that is about to wait anyway. Spins for a microsecond or two, with the lock held,
  /// while that pays. It takes what comes on the rank's link too, and stops unless `still()` holds
  /// after that. Returns whether an entry has come.
  template <class Still>
  bool spin_on(Slate& slate, int other, Still still) const {
    constexpr unsigned most_looks = 512;
    constexpr unsigned probe_every = 16;
    const bool pays = slate.misses < 2 || slate.misses % probe_every == 0;
    for (unsigned looks = 0; !slate.has_entry(); ++looks) {
      if (!pays || looks == most_looks || !mesh.may_spin()) {
        ++slate.misses;
        return false;
      }
      if (mesh.take_any_from(members[other]) && !still()) {
        slate.misses = 0;
        return false;
      }
    }
    slate.misses = 0;
    return true;
  }
  /// After asking for nudges: has whatever is there already read.
  void look_again(Slate& slate) const {
    if (slate.has_entry()) mesh.schedule(*slate_reader);
  }

  /// Whether the rank has ended, or has left this group.
  bool absent(int other) const noexcept { return absentees_ != 0 && !fates_[other].empty(); }
  int absentees() const noexcept { return absentees_; }
  /// `how` reads as in "has died".
  void note_absence(int other, std::string how);
  /// Status::peer_lost, naming the rank.
  Result<> absence(int other) const { return absence(other, fates_[other]); }
  Result<> absence(int other, const std::string& how) const;

  const std::shared_ptr<const Tenure> tenure;
  Mesh& mesh;
  const std::uint64_t id;
  const std::vector<int> members;
  int rank = 0;
  std::vector<int> hosts;
  std::vector<std::unique_ptr<Slate>> slates;  ///< By rank.
  std::vector<int> slated;
  Chore* slate_reader = nullptr;
  std::uint64_t collectives_begun = 0;
  bool leaving = false;  ///< This rank has told the others that it is shrinking the group.

 private:
  void note_slate(int other);
  [[noreturn]] void refuse(int other, const char* role) const;

  std::vector<int> ranks_;
  std::vector<std::string> fates_;
  int absentees_ = 0;
};

Result<> copy_of(const Result<>& failure);

}  // namespace tailrace::detail

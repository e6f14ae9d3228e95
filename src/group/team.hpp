#pragma once

// Who is in a group, in that group's own numbering. What is not const needs the mesh's lock.

#include "group/mesh.hpp"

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
  bool leaving = false;  ///< This rank has told the others that it is shrinking the group.

 private:
  [[noreturn]] void refuse(int other, const char* role) const;

  std::vector<int> ranks_;
  std::vector<std::string> fates_;
  int absentees_ = 0;
};

/// A failure's reason, without its status in front.
std::string words_of(const Result<>& failure);
Result<> copy_of(const Result<>& failure);

}  // namespace tailrace::detail

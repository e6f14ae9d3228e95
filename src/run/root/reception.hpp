#pragma once

#include <set>

#include "run/muster.hpp"
#include "run/root/herald.hpp"

namespace tailrace::runner {

/// The root's side of muster(): it gives each host that calls a rank and a place in the tree. Hosts
/// beyond those that the run starts with may come at any time, and have no replica at first.
class Reception {
 public:
  Reception(const Membership& root, const RunOptions& options, Census& census, const Herald& herald,
            detail::Tree& tree);

  /// Returns what to tell the user if the host is refused, and otherwise "".
  std::string admit(detail::WireId wire, const Application& application);
  /// Of those that the run starts with.
  std::vector<Rank> absentees() const;
  bool complete() const noexcept { return joined_ == root_.welcome.charter.hosts; }
  /// As in RunState.
  const std::string& root_address() const noexcept { return root_address_; }

 private:
  struct Member {
    Application application;
    std::string address{};       ///< Empty on the root's host.
    std::string root_address{};  ///< The one that it called.
    detail::WireId wire = 0;     ///< Until it has been welcomed.
  };

  std::string objection(const Application& application) const;
  void forget_if_gone(Rank rank, std::uint64_t caller);
  bool make_keeper(Rank rank);
  void welcome(Rank rank);

  const Membership& root_;
  const std::uint32_t fan_out_;
  Census& census_;
  const Herald& herald_;
  detail::Tree& tree_;
  std::map<Rank, Member> members_;
  Rank lowest_free_ = 1;
  std::uint32_t joined_ = 1;
  std::set<Rank> waiting_;                 ///< For a host above them to join.
  std::map<std::uint64_t, Rank> keepers_;  ///< Of the persistent buffers, by directory.
  std::string root_address_;
};

}  // namespace tailrace::runner

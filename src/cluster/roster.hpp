#pragma once

// What a domain's directory says of its persistent buffers. It answers whoever is paused or dead.
//
//   .member-ROLE-TIME-ID   a member's listening socket
//   .tally-claimed-NAME    the highest version that a publisher has taken for itself
//   .tally-current-NAME    the highest stamp that has been offered to every member
//
// The tallies say what to look for, and what is too old; they never prove that anybody has it.

#include <string>
#include <vector>

#include "cluster/edition.hpp"
#include "cluster/holding.hpp"
#include "os/domain.hpp"

namespace tailrace::detail {

/// One member's view. Immutable.
class Roster {
 public:
  /// How many connections may wait for a member. Each offer among them pins a version, and counts
  /// against the user's descriptors in flight, so a paused member must not collect many.
  static constexpr int mailbox = 32;

  Roster(os::DomainDirectory directory, Holding holding);

  os::Fd enrol() const { return directory_.listen(own_, mailbox); }
  void withdraw() const noexcept { directory_.remove(own_); }

  /// The other members, some perhaps dead. Those that hold everything come first, oldest first.
  std::vector<std::string> others() const;
  static bool holds_everything(const std::string& member);
  /// Whether another member that holds everything is alive.
  bool has_keeper() const;

  struct Call {
    os::Fd socket;      ///< Empty if the member is dead, or full.
    bool full = false;  ///< Its mailbox has no room.
  };
  Call call(const std::string& member) const;

  /// Every name that has been used, removed ones too.
  std::vector<std::string> names() const;
  std::uint64_t claimed(const std::string& name) const;
  Stamp current(const std::string& name) const;
  /// A version above `known`, and above every other that has been claimed.
  std::uint64_t claim(const std::string& name, std::uint64_t known) const;
  /// Sees to it that no version up to this one is claimed again.
  void reserve(const std::string& name, std::uint64_t version) const;
  void commit(const std::string& name, Stamp stamp) const;

  /// Removes the newest dead members. If no other lives, the tallies and unnamed sockets go too.
  void tidy() const;

 private:
  std::string path(std::string_view prefix, const std::string& name) const;

  const os::DomainDirectory directory_;
  const std::string own_;
};

}  // namespace tailrace::detail

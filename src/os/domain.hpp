#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "os/fd.hpp"

namespace tailrace::os {

/// Starts the names of a domain's only entries that are not sockets: see os/tally.hpp.
inline constexpr std::string_view tally_prefix = ".tally-";

/// A domain's private directory of Unix sockets. It exists only while it holds one.
class DomainDirectory {
 public:
  /// Empty arguments take their defaults, as in NodeOptions. Throws InputError for a bad name.
  /// Touches no file.
  explicit DomainDirectory(std::string_view domain = {}, std::string_view root = {});

  const std::string& name() const noexcept { return name_; }
  const std::string& path() const noexcept { return path_; }

  /// A non-blocking, listening SOCK_SEQPACKET socket, which appears under `entry` only once it
  /// accepts. It replaces an entry of that name. Throws Error if the directory is another user's.
  /// About `queue` connections can wait to be accepted; 0 means as many as the system allows.
  Fd listen(std::string_view entry, int queue = 0) const;

  /// A non-blocking connection, or an empty Fd if nobody of this user listens there. The entry of
  /// a dead listener is removed. Throws SystemError, with EAGAIN if the listener's queue is full.
  Fd connect(std::string_view entry) const;

  /// Whether anybody listens there, found out without waking it or taking a place in its queue. The
  /// entry of a dead listener is removed.
  bool is_listening(std::string_view entry) const;

  /// The entries that start with `prefix`.
  std::vector<std::string> list(std::string_view prefix) const;

  /// Removes the entry, and the directory if that leaves it empty.
  void remove(std::string_view entry) const noexcept;

  /// Removes the sockets of processes that died in listen(), which no later call would look for.
  void sweep_unnamed() const;
  /// Removes those and the entries of dead listeners, and the directory if that leaves it empty.
  void sweep() const noexcept;

 private:
  Fd open(bool create) const;
  Fd dial(std::string_view entry, int type) const;

  std::string name_;
  std::string root_;
  std::string path_;
};

}  // namespace tailrace::os

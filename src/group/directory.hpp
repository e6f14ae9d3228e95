#pragma once

// Where a group of processes comes from: a launcher, `tailrace launch`, or anything else that can
// say where each rank takes calls.

#include <functional>
#include <memory>
#include <string>
#include <tailrace/group.hpp>
#include <vector>

#include "link/door.hpp"
#include "os/domain.hpp"

namespace tailrace::detail {

class NodeCore;

/// What a rank must know before it opens its door.
struct Enlistment {
  int rank = 0;
  /// For each rank, its Reach::host. Collectives are planned by it, so all must have the same list.
  std::vector<std::uint64_t> hosts{};
  /// The same for all, and no other group's. It lies beside the node's own domain, which is
  /// used if this is empty.
  std::string domain{};
  Reach reach{};
  bool overdraws = false;  ///< As in EndInfo.
};

class Directory {
 public:
  /// Both may be called on any thread, at any time, more than once, and from within a call below.
  /// They take only a short lock, and do nothing once the rank has left.
  struct Listener {
    /// The answer to find(), or news that nobody asked for.
    std::function<void(int rank, const Door& door)> found;
    /// The rank has ended for good. What it had sent is still delivered. `how` reads as in "was
    /// killed by SIGKILL", and `died` is false if it ended in order.
    std::function<void(int rank, bool died, const std::string& how)> ended;
  };

  virtual ~Directory() = default;

  /// Once, first, on the thread that joins. It may block, and may throw Error.
  virtual void announce(const Door& own, Listener listener) = 0;
  /// Asks for found() or ended(), once for each rank at most. On the engine's thread.
  virtual void find(int rank) = 0;
  /// Whether ended() comes for every rank that ends. If not, a rank's end is noticed by its links.
  virtual bool reports_ends() const noexcept = 0;
  /// This rank is leaving, and has hung up. The directory is destroyed some time afterwards.
  virtual void leave(bool /*in_order*/) noexcept {}
};

os::DomainDirectory domain_beside(const os::DomainDirectory& own, const std::string& name);

/// Opens this rank's door, and no link. Throws Error if it cannot.
Group join_group(const std::shared_ptr<NodeCore>& node, const Enlistment& enlistment,
                 std::shared_ptr<Directory> directory);

}  // namespace tailrace::detail

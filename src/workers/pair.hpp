#pragma once

// A master and one of its workers, as a group of two with remote calls. Each pair has a domain to
// itself, so whoever outlives either can clear it without asking who is still alive.

#include <tailrace/call.hpp>

#include "group/directory.hpp"
#include "workers/notes.hpp"

namespace tailrace::detail {

class WorkerPair {
 public:
  static constexpr int master = 0;
  static constexpr int worker = 1;

  /// Opens this side's door. `other_host` is as in Reach. Throws Error if it cannot.
  WorkerPair(const std::shared_ptr<NodeCore>& node, WorkerTicket ticket, int rank, Reach reach,
             std::uint64_t other_host);

  const Door& door() const noexcept { return contact_->own; }
  Calls& calls() noexcept { return calls_; }
  /// Whether the links have shown that the other has ended.
  bool broken() const { return !group_.lost().empty(); }
  /// For news of the other. It may outlive the pair.
  const Directory::Listener& listener() const noexcept { return contact_->listener; }

  /// Removes the pair's sockets from this host. `own` is the domain of either's node.
  static void clear(const os::DomainDirectory& own, WorkerTicket ticket) noexcept;

 private:
  struct Contact final : Directory {
    void announce(const Door& door, Listener given) override {
      own = door;
      listener = std::move(given);
    }
    void find(int /*rank*/) override {}
    bool reports_ends() const noexcept override { return true; }

    Door own;
    Listener listener;
  };

  const std::shared_ptr<Contact> contact_ = std::make_shared<Contact>();
  Group group_;
  Calls calls_;
};

}  // namespace tailrace::detail

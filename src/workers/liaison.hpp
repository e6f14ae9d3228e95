#pragma once

// A device's side notes to and from its supervisor. Thread-safe. Listeners are called under its
// lock, on any thread, and so must not call back; the tether's lock is taken under it too.

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "cluster/tether.hpp"
#include "os/domain.hpp"
#include "workers/notes.hpp"

namespace tailrace::detail {

class NodeCore;

class Liaison : public std::enable_shared_from_this<Liaison> {
 public:
  using Listener = std::function<void(const SideNote& note)>;

  explicit Liaison(std::shared_ptr<Tether> tether) : tether_(std::move(tether)) {}

  /// For a device that has its process to itself. Until withdraw(), of() finds this by that node.
  void represent(const NodeCore& node, Reach reach);
  void withdraw() noexcept;
  /// Null unless the node is a device's.
  static std::shared_ptr<Liaison> of(const NodeCore& node);
  const Reach& reach() const noexcept { return reach_; }

  void send(const SideNote& note) { tether_->send(PackedNote{pack_note(note)}); }
  /// The listener gets that worker's Ready and WorkerGone.
  void hire(const Hire& hire, Listener listener);
  /// The listener gets each RankDoor and RankEnd of these ranks, those that have come already too.
  void follow_ranks(std::uint32_t ranks, Listener listener);

  void hear(const PackedNote& packed);
  /// The supervisor has gone, and its workers with it. No further rank can be found.
  void hang_up();
  /// For a process that is about to exit with no supervisor to remove its workers' sockets.
  void clear_up();

 private:
  void end_the_unheard();

  const std::shared_ptr<Tether> tether_;
  const NodeCore* node_ = nullptr;
  os::DomainDirectory domain_{"default"};
  Reach reach_;

  std::mutex mutex_;
  bool hung_up_ = false;
  std::map<WorkerTicket, Listener> masters_;
  Listener group_;
  std::vector<SideNote> early_;  ///< For the group, before it was opened.
  std::vector<bool> heard_of_;   ///< By rank, once it is.
};

}  // namespace tailrace::detail

#pragma once

// What the two ends of a channel have in common: a lock, a bell and the ways to wait on it.
//
// The lock guards the end and all of its links. It is never held while a thread sleeps, and never
// while calling into a rendezvous.

#include <deque>
#include <memory>
#include <optional>
#include <tailrace/node.hpp>
#include <vector>

#include "link/rendezvous.hpp"
#include "os/thread_local.hpp"
#include "progress/errands.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail {

class End {
 public:
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  virtual ~End() = default;

  /// Whether a call would not block. If not, `arm` has the bell rung when that may have changed.
  bool ready(bool arm);
  const os::Bell& bell() const noexcept { return *bell_; }
  int descriptor();

  /// Hangs up on every peer, as a crash would.
  virtual void hang_up() noexcept = 0;
  /// What the handle's destructor does.
  virtual void close() noexcept { hang_up(); }

  // What only a supervisor knows.

  /// The peer will not come back.
  virtual void peer_gone(const std::string& /*name*/, Fate /*fate*/) {}
  /// The peer cannot answer a call just now.
  virtual void peer_away(const std::string& /*name*/) {}
  /// No peer that is absent, now or later, will come back.
  virtual void expect_no_restarts() = 0;

  /// An end is not usable in the child of a fork.
  bool inherited() const noexcept { return generation_ != fork_generation; }
  NodeCore& node() const noexcept { return *node_; }

  OnDemand<OperationQueue> operations;  ///< The asynchronous ones.

 protected:
  explicit End(std::shared_ptr<NodeCore> node);

  virtual bool ready_locked(bool arm) = 0;

  /// Fills in the bell and the way to complain, and makes the end findable.
  void join(EndInfo info, const std::weak_ptr<End>& self);
  void leave() noexcept;
  /// Before leave(), for a sender that is ending its stream.
  void retire() noexcept;

  /// Call, locked, after anything that may have used readiness up.
  void update_descriptor() {
    if (level_) reset_level();
  }
  bool has_descriptor() const noexcept { return level_.has_value(); }
  /// Locked. Queues a failure for some later call to report, once.
  void complain(Status status, std::string reason);
  Result<> next_complaint();

  const std::shared_ptr<NodeCore> node_;
  const std::shared_ptr<const os::Bell> bell_;
  Spinner spinner_;
  Sleepers sleepers_;

  mutable os::SpinLock lock_;
  bool closed_ = false;
  /// Whether a call may go straight to the end's only link. Anything out of the ordinary clears
  /// it, and the next message that takes the long way sets it again.
  Hint express_;
  std::deque<Result<>> complaints_;

 private:
  void reset_level();

  const std::uint32_t generation_ = fork_generation;
  std::optional<os::EventSet> level_;
  bool level_is_low_ = false;
  std::vector<std::shared_ptr<Rendezvous>> rendezvous_;
};

/// Whether this thread has sent anything since it last waited to receive.
constinit inline TAILRACE_FAST_THREAD_LOCAL bool sent_since_waiting = false;

/// The library's way into the public handles.
struct ChannelAccess {
  static Sender wrap(std::shared_ptr<SendEnd> end) { return Sender(std::move(end)); }
  static Receiver wrap(std::shared_ptr<ReceiveEnd> end) { return Receiver(std::move(end)); }
  static Node wrap(std::shared_ptr<NodeCore> core) { return Node(core); }
  /// Throws Error if the node has been moved from, or is the parent process's.
  static const std::shared_ptr<NodeCore>& core(const Node& node);
  static std::shared_ptr<SendEnd>& end(Sender& sender) { return sender.end_; }
  static std::shared_ptr<ReceiveEnd>& end(Receiver& receiver) { return receiver.end_; }
};

/// Lets go of a handle's state without running a destructor: in the child of a fork its locks may
/// be held and its thread is missing.
template <class T>
void abandon(std::shared_ptr<T>& state) noexcept {
  alignas(std::shared_ptr<T>) std::byte never_destroyed[sizeof(std::shared_ptr<T>)];
  new (never_destroyed) std::shared_ptr<T>(std::move(state));
}

/// The status for a wait that has run out.
inline Status expiry_of(Deadline deadline) noexcept {
  return deadline.is_immediate() ? Status::would_block : Status::timeout;
}

}  // namespace tailrace::detail

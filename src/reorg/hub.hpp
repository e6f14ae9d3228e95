#pragma once

// What a node's reorgs share: one lock, and the question of who copies. Buffer sets tie reorgs to
// each other, so whoever waits for one does the work of all.
//
// A thread that waits in get() looks at the couriers and copies by itself. When none is waiting the
// engine does. While calls keep coming it only looks in on a timer, since waking it for each note
// would cost more than a small transfer. So after any change there is a waiting thread that has
// been told, or else the engine is due.
//
// The order of locks is `setup`, a courier's driving, `mutex`, and then a courier's own.

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <tailrace/detail/promise.hpp>
#include <vector>

#include "progress/engine.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail {
class NodeCore;
}  // namespace tailrace::detail

namespace tailrace::detail::reorg {

class Core;
class Session;
class Transition;

class Hub final : public Cancellable, public std::enable_shared_from_this<Hub> {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// Throws Error if the node is closed.
  static std::shared_ptr<Hub> of(NodeCore& node);
  explicit Hub(NodeCore& node);

  const std::shared_ptr<Engine>& engine() const noexcept { return engine_; }

  /// Held while a reorg or a set is given its memory or its links, or is destroyed.
  std::mutex setup;
  std::mutex mutex;

  // Under `mutex`.

  /// Those that have not been destroyed.
  std::vector<std::shared_ptr<Core>> cores;
  bool closed() const noexcept { return closed_; }
  void add(const std::shared_ptr<Session>& session);
  void remove(const Session& session);
  void begin(std::shared_ptr<Transition> transition);

  /// Call after anything that may let a thread go on, or make work.
  void changed();
  /// As changed(), after what may also end a connect or a disconnect.
  void changed_course();
  void changed(const Session& session);
  /// Call at the end of an application's get() or put().
  void called();
  /// For what will change with no word.
  void look_again_soon() const;

  /// Works until `done()`, which is called locked. Returns false at the deadline.
  template <class Done>
  bool drive(Lock& lock, Deadline deadline, Done done) {
    if (done()) return true;
    const Driver driver(*this);
    for (;;) {
      look(lock);
      if (done()) return true;
      const std::uint64_t seen = changes_.load(std::memory_order_relaxed);
      const bool worked = work(lock);
      if (done()) return true;
      if (deadline.passed()) return false;
      if (!worked) wait(lock, deadline, seen);
    }
  }

 private:
  using Sessions = std::vector<std::shared_ptr<Session>>;
  struct Driver {
    explicit Driver(Hub& given) : hub(given) { ++hub.drivers_; }
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver() { --hub.drivers_; }
    Hub& hub;
  };

  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override;
  void look(Lock& lock);
  bool work(Lock& lock);
  void wait(Lock& lock, Deadline deadline, std::uint64_t seen);
  void see_to_engine();
  void look_in();
  void settle();

  const std::shared_ptr<Engine> engine_;
  Spinner spinner_;
  std::unique_ptr<Task> looking_in_;
  std::unique_ptr<Task> settling_;
  std::unique_ptr<Task> retrying_;

  /// Replaced, never changed, so that a thread can go through it unlocked.
  std::shared_ptr<const Sessions> sessions_ = std::make_shared<Sessions>();
  std::vector<std::shared_ptr<Transition>> transitions_;
  bool closed_ = false;

  /// Written locked. Relaxed: a spinning thread that sees it move takes the lock.
  std::atomic<std::uint64_t> changes_{0};
  std::condition_variable woken_;
  unsigned drivers_ = 0;
  unsigned sleepers_ = 0;
  bool engine_due_ = false;
  bool called_ = false;  ///< Since the engine last looked in.
  Clock::duration look_in_after_{};
};

}  // namespace tailrace::detail::reorg

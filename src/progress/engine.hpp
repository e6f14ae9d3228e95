#pragma once

// A node's background thread. It does what must go on while the application computes: forming
// links, noticing hang-ups, passing returns and leases along, finishing asynchronous calls and
// running their callbacks. A blocking call does not go through it; that thread watches for messages
// itself (see wait.hpp). It may poll briefly after events (see polling.hpp), and otherwise sleeps.
//
// Every call is thread-safe and takes only a leaf lock. Tasks run one at a time, with no lock held.

#include <functional>
#include <memory>
#include <tailrace/deadline.hpp>
#include <thread>

#include "os/fd.hpp"

namespace tailrace::detail {

class Job;

/// Lives as long as its last task, so loans that outlast their node are still looked after.
class Engine {
 public:
  Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// The longest that it may poll after an event. At first that is 0.
  void allow_polling(Clock::duration limit) noexcept;
  /// Jobs run in the order given. One must keep the engine alive, if it is to be sure of running.
  void post(std::unique_ptr<Job> job);

  bool on_own_thread() const noexcept;
  /// Whether the caller is on the thread of any engine.
  static bool on_any_thread() noexcept;
  /// For a task or a job that could go on and on: whether it may, before others have their turn.
  static bool turn_has_time() noexcept;

 private:
  friend class Task;
  struct Loop;

  std::shared_ptr<Loop> loop_;
  std::thread thread_;
};

/// Work that the engine does when a descriptor changes or a time comes. Runs may be merged or
/// spurious, so each does all that can be done. One that throws is run again a little later.
class Task {
 public:
  /// Calls `work(owner)`, for as long as the owner lives.
  template <class Owner, class Work>
  Task(std::shared_ptr<Engine> engine, const std::shared_ptr<Owner>& owner, Work work)
      : Task(std::move(engine), [weak = std::weak_ptr<Owner>(owner), work] {
          if (const auto alive = weak.lock()) std::invoke(work, *alive);
        }) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task();

  /// Edge-triggered, until the descriptor is closed.
  void watch(int fd, bool for_writing_too = false) const;
  void watch(const os::Fd& fd, bool for_writing_too = false) const {
    watch(fd.get(), for_writing_too);
  }
  void unwatch(int fd) const noexcept;
  void unwatch(const os::Fd& fd) const noexcept { unwatch(fd.get()); }
  /// A run that is already due sooner stands in for this one.
  void schedule(Clock::duration delay = {}) const;

 private:
  Task(std::shared_ptr<Engine> engine, std::function<void()> work);

  std::shared_ptr<Engine> engine_;
  std::uint64_t id_;
};

}  // namespace tailrace::detail

#pragma once

// A node's background thread. It does what must go on while the application computes: forming
// links, noticing hang-ups, passing returns and leases along. Messages never go through it; a
// waiting thread watches for those itself (see wait.hpp). With nothing to do it sleeps.
//
// Every call is thread-safe and takes only a leaf lock. Tasks run one at a time, with no lock held.

#include <functional>
#include <memory>
#include <tailrace/deadline.hpp>
#include <thread>

#include "os/fd.hpp"

namespace tailrace::detail {

/// Lives as long as its last task, so loans that outlast their node are still looked after.
class Engine {
 public:
  Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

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

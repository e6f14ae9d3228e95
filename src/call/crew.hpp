#pragma once

// The threads that run a rank's functions. Thread-safe. Its lock comes before the port's, and is
// never held while a function runs.
//
// A member is parked, seeking, running, or blocked in a function that waits. Whenever a call can
// start, some member is seeking. A lone seeker drives the links for a while, so a call that comes
// then runs on the thread that took it in.
//
// A call is deeper than any function that may be waiting for it, and the deepest starts first. Once
// many members are blocked, only a call that is deeper than all of them starts. The deepest
// function of the whole group can therefore always go on, and threads grow with depth and not with
// breadth.

#include <condition_variable>
#include <list>
#include <set>
#include <tailrace/call.hpp>
#include <thread>
#include <vector>

#include "group/port.hpp"
#include "os/spin_lock.hpp"
#include "progress/blocking.hpp"

namespace tailrace::detail {

class CallCrew {
 public:
  /// How long a member that has nothing else to do drives the links.
  static constexpr auto linger = std::chrono::milliseconds(1);
  /// Calls of this depth are not told apart.
  static constexpr std::uint16_t deepest = 65535;

  CallCrew(CallCore& core, std::size_t width) : core_(core), width_(width) {}

  /// From a handler of the port.
  void add(int caller, Message& call);
  void start();
  bool started() const noexcept { return started_.load(std::memory_order_relaxed); }
  /// Starts nothing more. Any thread may call it.
  void stop() noexcept;
  /// After stop(), once. Waits for every member but the caller, unless that is an engine.
  void join() noexcept;

  /// For a call that this thread makes.
  std::uint16_t next_depth();
  /// Whether this thread is a member of any crew.
  static bool on_duty() noexcept;

  /// A function has returned a future, and when that is ready it is no longer deferred.
  void defer(std::uint16_t depth, bool deferred);
  /// Returns whether none is left.
  bool wait_for_deferred(Deadline deadline);

 private:
  struct Member final : Blocking::Observer {
    explicit Member(CallCrew& owner) : crew(owner) {}
    void note_blocked(bool now) noexcept override;

    CallCrew& crew;
    std::thread thread;
    std::condition_variable_any called;
    bool parked = false;
    bool blocked = false;
    std::uint16_t depth = 0;  ///< Of its function, or 0.
  };
  struct Queued {
    std::uint64_t priority;
    Invocation call;
    bool operator<(const Queued& other) const noexcept { return priority < other.priority; }
  };

  void serve(Member& member);
  bool seek(Member& member, std::unique_lock<os::SpinLock>& lock);
  bool can_start() const noexcept;
  Invocation pop();
  void dispatch(bool wake) noexcept;
  Result<> call_member() noexcept;

  static constinit inline thread_local Member* own_member = nullptr;

  CallCore& core_;
  const std::size_t width_;

  os::SpinLock lock_;
  std::vector<Queued> queue_;  ///< A heap.
  std::uint64_t arrivals_ = 0;
  std::size_t seeking_ = 0, running_ = 0, blocked_ = 0;
  std::atomic<bool> started_{false};
  std::atomic<bool> wanted_{false};  ///< Ends a seeker's wait. Relaxed: the lock orders the rest.
  bool stopping_ = false;
  std::list<Member> members_;
  std::vector<Member*> parked_;
  std::multiset<std::uint16_t> deferred_;
  std::condition_variable_any none_deferred_;
};

}  // namespace tailrace::detail

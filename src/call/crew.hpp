#pragma once

// The threads that run a rank's functions. The mesh's lock guards it, and is needed unless a call
// says otherwise. It is never held while a function runs.
//
// A member is parked, seeking, running, or blocked in a function that waits. Whenever a call can
// start, some member is seeking. A lone seeker drives the links for a while, so a call that comes
// then runs on the thread that took it in.
//
// A call is deeper than any function that may be waiting for it, and the deepest starts first. Once
// many members are blocked, only a call that is deeper than all of them starts. The deepest
// function of the whole group can therefore always go on, and threads grow with depth and not with
// breadth.

#include <list>
#include <set>
#include <tailrace/call.hpp>
#include <thread>
#include <vector>

#include "call/note.hpp"
#include "call/signal.hpp"
#include "group/mesh.hpp"
#include "progress/blocking.hpp"

namespace tailrace::detail {

class CallCrew {
 public:
  /// How long a member that has nothing else to do drives the links.
  static constexpr auto linger = std::chrono::milliseconds(1);
  /// Calls of this depth are not told apart.
  static constexpr std::uint16_t deepest = 65535;

  CallCrew(CallCore& core, Mesh& mesh, std::size_t width);

  void add(int caller, const CallNote& note, Message& call);
  void start() noexcept {
    if (!std::exchange(started_, true)) dispatch();
  }
  /// Starts nothing more.
  void stop() noexcept;
  /// After stop(), once, and unlocked. Waits for every member but the caller, unless that is an
  /// engine.
  void join() noexcept;

  /// For a call that this thread makes.
  std::uint16_t next_depth() const noexcept;
  /// Whether this thread is a member of any crew. It needs no lock.
  static bool on_duty() noexcept { return own_member != nullptr; }
  /// For a member: whether its crew has been stopped. It takes the lock.
  static bool dismissed() noexcept;

  /// The depths of the functions that have returned a future which is not ready yet.
  std::multiset<std::uint16_t> deferred;

 private:
  struct Member final : Blocking::Observer {
    explicit Member(CallCrew& owner) : crew(owner) {}
    void note_blocked(bool now) noexcept override;

    CallCrew& crew;
    std::thread thread;
    CallSignal called;
    bool blocked = false;
    std::uint16_t depth = 0;  ///< Of its function, or 0.
  };
  struct Queued {
    std::uint64_t priority;
    std::unique_ptr<Invocation> call;
    bool operator<(const Queued& other) const noexcept { return priority < other.priority; }
  };

  void serve(Member& member);
  bool glance(MeshLock& lock);
  bool seek(MeshLock& lock);
  bool can_start() const noexcept;
  std::unique_ptr<Invocation> pop();
  void dispatch() noexcept;
  Result<> call_member() noexcept;

  static constinit inline thread_local Member* own_member = nullptr;

  CallCore& core_;
  Mesh& mesh_;
  const std::size_t width_;
  bool glances_;

  std::vector<Queued> queue_;  ///< A heap.
  std::unique_ptr<Invocation> spare_;
  std::uint64_t arrivals_ = 0;
  std::size_t seeking_ = 0, running_ = 0, blocked_ = 0;
  unsigned misses_ = 0;  ///< Glances in a row that found nothing, or were left out.
  bool started_ = false;
  bool wanted_ = false;  ///< Ends a seeker's wait.
  bool stopping_ = false;
  std::list<Member> members_;
  std::vector<Member*> parked_;
};

}  // namespace tailrace::detail

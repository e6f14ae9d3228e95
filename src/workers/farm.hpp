#pragma once

// What lies behind Workers. Other threads only leave things under the mutex, which is a leaf, and
// schedule service(); all the rest is the engine's alone. Whoever takes a task off the queue
// completes it, once, or puts it back.
//
// A worker has one task at a time, so a death is laid at the right door. Its task goes to another
// only once its call has ended and its parent has said that it is gone: an answer that it did send
// is used, and the error can say how it died.

#include <condition_variable>
#include <deque>
#include <set>
#include <tailrace/workers.hpp>

#include "channel/node_core.hpp"
#include "workers/liaison.hpp"
#include "workers/nursery.hpp"
#include "workers/pair.hpp"

namespace tailrace::detail {

class Farm : public std::enable_shared_from_this<Farm> {
 public:
  Farm(std::shared_ptr<NodeCore> node, WorkersOptions options);
  void open();
  /// Waits for the workers to end, unless it is called on an engine.
  void close() noexcept;

  NodeCore& node() const noexcept { return *node_; }
  int size() const noexcept { return serving_; }
  Future<std::vector<WorkerInfo>> spawn(const SpawnOptions& options);
  void dismiss(int number);

  // In farm_tasks.cpp.
  void add(std::shared_ptr<Assignment> task, const FunctionId& id, Packer& arguments);
  void take_back(const Assignment& task, Status why) noexcept;

 private:
  /// One call of spawn().
  struct Spawning {
    std::shared_ptr<PromiseOf<std::vector<WorkerInfo>>> promise;
    std::vector<WorkerInfo> workers;
    int first = 0;
    std::size_t awaited = 0;
    Result<> outcome{};
  };

  struct Hand {
    WorkerInfo info{};
    std::shared_ptr<Spawning> spawning{};  ///< Until it serves, or has failed to.
    std::unique_ptr<WorkerPair> pair{};
    std::shared_ptr<Assignment> task{};
    std::shared_ptr<Awaited> call{};
    std::optional<WorkerGone> gone{};
    bool serving = false;
    bool linked = false;     ///< A call to it has ended.
    bool released = false;   ///< Its parent has been told to end it.
    bool dismissed = false;  ///< By the user.
    std::string fault{};     ///< Why it was released, if not for that.
  };

  void service();
  void post(const SideNote& note);
  void send(const SideNote& note);
  int room() const;
  void hire(Hire hire, std::shared_ptr<Spawning> spawning, bool has_room);
  void hear(const SideNote& note);
  void greet(Hand& hand, const Ready& ready);
  static void end_spawning(Hand& hand, Result<> outcome);
  void retire(Hand& hand);
  void release(Hand& hand, bool at_once);
  void bury_if_done(Hand& hand);
  void wind_up();
  WorkerTicket ticket(const Hand& hand) const noexcept { return first_ticket_ + hand.info.number; }

  // In farm_tasks.cpp.
  void dispatch();
  void assign(Hand& hand, std::shared_ptr<Assignment> task);
  void collect(WorkerTicket ticket);
  void reassign(Hand& hand, const std::string& end);
  void fail_queued(Status status, const std::string& why);
  static void fail(Assignment& task, Status status, const std::string& why) noexcept;

  const std::shared_ptr<NodeCore> node_;
  const WorkersOptions options_;
  const WorkerTicket first_ticket_;
  const std::shared_ptr<Liaison> liaison_;  ///< Null unless the master is a device.
  std::unique_ptr<Task> task_;
  std::atomic<int> serving_{0};

  std::mutex mutex_;
  std::condition_variable ended_;
  std::vector<std::pair<Hire, std::shared_ptr<Spawning>>> hires_;
  std::vector<SideNote> news_;
  std::deque<std::shared_ptr<Assignment>> queue_;
  int spawned_ = 0;
  int living_ = 0;  ///< From spawn() until they are buried.
  bool closing_ = false;
  std::shared_ptr<Farm> self_;  ///< From close() until the last is buried.

  std::unique_ptr<Nursery> nursery_;  ///< Unless there is a liaison.
  std::map<WorkerTicket, Hand> hands_;
  std::set<WorkerTicket> idle_;
  std::string last_end_;
};

}  // namespace tailrace::detail

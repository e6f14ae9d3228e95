#include "progress/engine.hpp"

#include <array>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "os/events.hpp"

namespace tailrace::detail {

struct Engine::Loop {
  static constexpr Clock::time_point unscheduled = Clock::time_point::max();
  struct Entry {
    std::shared_ptr<const std::function<void()>> work;
    Clock::time_point due = unscheduled;
  };

  void run();
  void run_task(std::uint64_t id);
  void schedule(std::uint64_t id, Clock::duration delay);

  const os::Bell bell;
  const os::EventSet events;

  std::mutex mutex;
  std::unordered_map<std::uint64_t, Entry> tasks;
  std::set<std::pair<Clock::time_point, std::uint64_t>> timers;
  std::uint64_t last_id = 0;
  Clock::time_point asleep_until = Clock::time_point::min();
  bool stopping = false;
};

void Engine::Loop::run() {
  std::array<std::uint64_t, 64> tags{};
  std::vector<std::uint64_t> due;
  std::unique_lock lock(mutex);
  while (!stopping) {
    const Clock::time_point wake = timers.empty() ? unscheduled : timers.begin()->first;
    asleep_until = wake;
    lock.unlock();
    const auto woken = events.wait(wake, tags);
    due.assign(woken.begin(), woken.end());
    lock.lock();
    asleep_until = Clock::time_point::min();
    for (const auto now = Clock::now(); !timers.empty() && timers.begin()->first <= now;) {
      due.push_back(timers.extract(timers.begin()).value().second);
      tasks.at(due.back()).due = unscheduled;
    }
    lock.unlock();
    for (const std::uint64_t id : due) run_task(id);
    lock.lock();
  }
}

void Engine::Loop::run_task(std::uint64_t id) {
  std::shared_ptr<const std::function<void()>> work;
  {
    const std::lock_guard lock(mutex);
    const auto found = tasks.find(id);
    if (found == tasks.end()) return;
    work = found->second.work;
  }
  try {
    (*work)();
  } catch (const std::exception&) {
    // The system is short of descriptors or memory, which may pass.
    schedule(id, std::chrono::milliseconds(50));
  }
}

void Engine::Loop::schedule(std::uint64_t id, Clock::duration delay) {
  const Clock::time_point when = Clock::now() + delay;
  const std::lock_guard lock(mutex);
  const auto found = tasks.find(id);
  if (found == tasks.end() || found->second.due <= when) return;
  timers.emplace(when, id);
  timers.erase({std::exchange(found->second.due, when), id});
  if (when < asleep_until) {
    asleep_until = when;
    bell.ring();
  }
}

Engine::Engine() : loop_(std::make_shared<Loop>()) {
  loop_->events.watch(loop_->bell.descriptor());
  thread_ = os::start_quiet_thread("tailrace-engine", [loop = loop_] { loop->run(); });
}

Engine::~Engine() {
  {
    const std::lock_guard lock(loop_->mutex);
    loop_->stopping = true;
  }
  loop_->bell.ring();
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

Task::Task(std::shared_ptr<Engine> engine, std::function<void()> work)
    : engine_(std::move(engine)) {
  Engine::Loop& loop = *engine_->loop_;
  const std::lock_guard lock(loop.mutex);
  id_ = ++loop.last_id;
  loop.tasks[id_].work = std::make_shared<const std::function<void()>>(std::move(work));
}

Task::~Task() {
  Engine::Loop& loop = *engine_->loop_;
  const std::lock_guard lock(loop.mutex);
  loop.timers.erase({loop.tasks.extract(id_).mapped().due, id_});
}

void Task::watch(int fd, bool for_writing_too) const {
  engine_->loop_->events.watch(fd, id_, for_writing_too);
}

void Task::unwatch(int fd) const noexcept { engine_->loop_->events.unwatch(fd); }

void Task::schedule(Clock::duration delay) const { engine_->loop_->schedule(id_, delay); }

}  // namespace tailrace::detail

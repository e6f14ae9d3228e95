#include "progress/engine.hpp"

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <set>
#include <tailrace/detail/promise.hpp>
#include <unordered_map>
#include <vector>

#include "os/events.hpp"
#include "progress/polling.hpp"

namespace tailrace::detail {
namespace {

constinit thread_local const void* running_loop = nullptr;
constinit thread_local Clock::time_point turn_ends{};

void begin_turn() noexcept { turn_ends = Clock::now() + std::chrono::microseconds(50); }

}  // namespace

struct Engine::Loop {
  static constexpr Clock::time_point unscheduled = Clock::time_point::max();
  static constexpr std::uint64_t bell_tag = 0;
  using Timers = std::set<std::pair<Clock::time_point, std::uint64_t>>;
  struct Entry {
    std::shared_ptr<const std::function<void()>> work;
    Clock::time_point due = unscheduled;
    Timers::node_type spare{};  ///< Its last timer, so that the next allocates nothing.
  };

  void run();
  std::span<std::uint64_t> wait(Clock::time_point poll_until, Clock::time_point wake,
                                std::span<std::uint64_t> tags) const;
  void run_jobs();
  void run_task(std::uint64_t id);
  void schedule(std::uint64_t id, Clock::duration delay);

  const os::Bell bell;
  const os::EventSet events;
  std::atomic<Clock::duration> polling_limit{};

  std::mutex mutex;
  std::unordered_map<std::uint64_t, Entry> tasks;
  Timers timers;
  std::deque<std::unique_ptr<Job>> jobs;
  std::uint64_t last_id = bell_tag;
  Clock::time_point asleep_until = Clock::time_point::min();
  bool stopping = false;
};

void Engine::Loop::run() {
  running_loop = this;
  os::ask_for_prompt_wakeups();
  PollingChoice polling({});
  Clock::time_point poll_until = Clock::time_point::min();
  std::array<std::uint64_t, 64> tags{};
  std::vector<std::uint64_t> due;
  std::unique_lock lock(mutex);
  while (!stopping) {
    Clock::time_point wake = timers.empty() ? unscheduled : timers.begin()->first;
    if (!jobs.empty()) wake = Clock::time_point::min();
    asleep_until = wake;
    lock.unlock();
    const auto woken = wait(poll_until, wake, tags);
    due.assign(woken.begin(), woken.end());
    // Its own bell tells only of a timer or a job.
    std::erase(due, bell_tag);
    const bool any_events = !due.empty();
    lock.lock();
    asleep_until = Clock::time_point::min();
    const Clock::time_point now = Clock::now();
    while (!timers.empty() && timers.begin()->first <= now) {
      due.push_back(timers.begin()->second);
      Entry& entry = tasks.at(due.back());
      entry.due = unscheduled;
      entry.spare = timers.extract(timers.begin());
    }
    lock.unlock();
    for (const std::uint64_t id : due) run_task(id);
    run_jobs();
    if (any_events) poll_until = polling.after_events(now, Clock::now(), polling_limit.load());
    lock.lock();
  }
}

std::span<std::uint64_t> Engine::Loop::wait(Clock::time_point poll_until, Clock::time_point wake,
                                            std::span<std::uint64_t> tags) const {
  for (const auto until = std::min(poll_until, wake); !Deadline(until).passed();) {
    const auto woken = events.wait(Deadline::immediate(), tags);
    if (!woken.empty()) return woken;
  }
  return events.wait(wake, tags);
}

void Engine::Loop::run_jobs() {
  std::unique_lock lock(mutex);
  if (jobs.empty()) return;
  begin_turn();
  do {
    std::unique_ptr<Job> job = std::move(jobs.front());
    jobs.pop_front();
    lock.unlock();
    job->run();
    job.reset();
    lock.lock();
  } while (!jobs.empty() && turn_has_time());
}

void Engine::Loop::run_task(std::uint64_t id) {
  std::shared_ptr<const std::function<void()>> work;
  {
    const std::lock_guard lock(mutex);
    const auto found = tasks.find(id);
    if (found == tasks.end()) return;
    work = found->second.work;
  }
  begin_turn();
  try {
    (*work)();
  } catch (const std::exception&) {
    // The system is short of descriptors or memory, which may pass.
    schedule(id, std::chrono::milliseconds(50));
  }
}

void Engine::Loop::schedule(std::uint64_t id, Clock::duration delay) {
  const Clock::time_point when = Clock::now() + delay;
  std::unique_lock lock(mutex);
  const auto found = tasks.find(id);
  if (found == tasks.end() || found->second.due <= when) return;
  Entry& entry = found->second;
  if (entry.due != unscheduled) entry.spare = timers.extract({entry.due, id});
  if (entry.spare) {
    entry.spare.value().first = when;
    timers.insert(std::move(entry.spare));
  } else {
    timers.emplace(when, id);
  }
  entry.due = when;
  if (when >= asleep_until) return;
  asleep_until = when;
  // The engine may displace this thread as soon as it is rung, and would find the lock held.
  lock.unlock();
  bell.ring();
}

Engine::Engine() : loop_(std::make_shared<Loop>()) {
  loop_->events.watch(loop_->bell.descriptor(), Loop::bell_tag);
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

void Engine::allow_polling(Clock::duration limit) noexcept { loop_->polling_limit = limit; }

void Engine::post(std::unique_ptr<Job> job) {
  constexpr Clock::time_point awake = Clock::time_point::min();
  std::unique_lock lock(loop_->mutex);
  loop_->jobs.push_back(std::move(job));
  if (std::exchange(loop_->asleep_until, awake) == awake) return;
  lock.unlock();
  loop_->bell.ring();
}

bool Engine::on_own_thread() const noexcept { return running_loop == loop_.get(); }

bool Engine::on_any_thread() noexcept { return running_loop != nullptr; }

bool Engine::turn_has_time() noexcept { return Clock::now() < turn_ends; }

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

void Task::schedule(Clock::duration delay) const {
  // A copy, since the run may destroy this task and the engine before the call has returned.
  const std::shared_ptr<Engine::Loop> loop = engine_->loop_;
  loop->schedule(id_, delay);
}

}  // namespace tailrace::detail

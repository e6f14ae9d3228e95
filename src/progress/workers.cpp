#include "progress/workers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <list>
#include <set>

#include "os/events.hpp"
#include "progress/idle_cores.hpp"

namespace tailrace::detail {
namespace {

/// Loaded once. It takes no lock, which a fork could leave held.
const os::CoreMap& host_core_map() {
  static constinit std::atomic<const os::CoreMap*> known{nullptr};
  if (known.load() == nullptr) {
    const auto* loaded = new os::CoreMap(os::load_core_map());
    if (const os::CoreMap* none = nullptr; !known.compare_exchange_strong(none, loaded)) {
      delete loaded;
    }
  }
  return *known.load();
}

}  // namespace

/// Whoever claims it first, to run it or to withdraw it, has its job and its promise.
class Workers::Work final : public Cancellable {
 public:
  Work(const std::shared_ptr<Errands>& errands, std::shared_ptr<Promise> promise,
       std::unique_ptr<Job> job)
      : errands_(errands), promise_(std::move(promise)), job_(std::move(job)) {}

  void run() noexcept {
    if (claim()) std::exchange(job_, nullptr)->run();
  }
  void refuse(Result<> failure) noexcept {
    const auto promise = claim();
    if (!promise) return;
    job_.reset();
    promise->fail(std::move(failure));
  }
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override {
    refuse(why);
    return nullptr;
  }
  bool claimed() const noexcept { return claimed_.load(); }

  const unsigned callers_core = os::current_core();

 private:
  std::shared_ptr<Promise> claim() noexcept {
    if (claimed_.exchange(true)) return nullptr;
    if (const auto errands = errands_.lock()) errands->remove(*this);
    return std::move(promise_);
  }

  const std::weak_ptr<Errands> errands_;
  std::shared_ptr<Promise> promise_;
  std::unique_ptr<Job> job_;
  std::atomic<bool> claimed_{false};
};

struct Workers::Crew {
  struct Member {
    std::thread thread;
    bool working = false;
  };

  void serve(Member& member);
  unsigned take_core(unsigned callers_core);
  void give_core_back(unsigned core);

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::shared_ptr<Work>> waiting;
  std::list<Member> members;
  std::size_t working = 0;
  bool stopping = false;

  std::mutex placing;  ///< Guards the rest, and is never taken by a caller.
  LoadMeter meter;
  std::multiset<unsigned> taken;
};

void Workers::Crew::serve(Member& member) {
  for (std::unique_lock lock(mutex);; lock.lock()) {
    if (std::exchange(member.working, false)) --working;
    changed.wait(lock, [&] { return stopping || !waiting.empty(); });
    if (stopping) return;
    const std::shared_ptr<Work> work = std::move(waiting.front());
    waiting.pop_front();
    member.working = true;
    ++working;
    lock.unlock();
    const unsigned core = take_core(work->callers_core);
    work->run();
    give_core_back(core);
  }
}

/// Moves this thread, if there is a better core for it. It is not left pinned: the kernel knows
/// best once the work is under way, and threads that the work starts would inherit the mask.
unsigned Workers::Crew::take_core(unsigned callers_core) {
  const os::Cores allowed = os::cores_of_process();
  const std::lock_guard lock(placing);
  meter.update(Clock::now());
  const auto idle = [&](unsigned core) {
    return !taken.contains(core) && (!meter.known() || meter.idle(core));
  };
  const os::Cores best = best_cores(host_core_map(), allowed, idle, callers_core);
  if (!best.empty() && !std::binary_search(best.begin(), best.end(), os::current_core())) {
    os::confine_this_thread(best);
  }
  os::confine_this_thread(allowed);
  return *taken.insert(os::current_core());
}

void Workers::Crew::give_core_back(unsigned core) {
  const std::lock_guard lock(placing);
  taken.erase(taken.find(core));
}

std::shared_ptr<Workers> Workers::of_process() {
  struct Shared {
    std::weak_ptr<Workers> workers;
    std::uint32_t generation;
  };
  static constinit Shared* shared = nullptr;  // Never destroyed: a node may outlive main().
  const os::ForkFence fence;
  if (shared == nullptr) shared = new Shared{{}, os::fork_generation()};
  // A parent's workers have no threads here.
  if (std::exchange(shared->generation, os::fork_generation()) != os::fork_generation()) {
    shared->workers.reset();
  }
  std::shared_ptr<Workers> workers = shared->workers.lock();
  if (!workers) shared->workers = workers = std::make_shared<Workers>();
  return workers;
}

Workers::Workers() : crew_(std::make_shared<Crew>()) {}

Workers::~Workers() {
  std::unique_lock lock(crew_->mutex);
  crew_->stopping = true;
  for (Crew::Member& member : crew_->members) {
    if (member.working) member.thread.detach();
  }
  lock.unlock();
  crew_->changed.notify_all();
  for (Crew::Member& member : crew_->members) {
    if (member.thread.joinable()) member.thread.join();
  }
}

void Workers::submit(const std::shared_ptr<Errands>& errands,
                     const std::shared_ptr<Promise>& promise, std::unique_ptr<Job> job) {
  const auto work = std::make_shared<Work>(errands, promise, std::move(job));
  if (Promise::caller_is_cancelled()) return work->refuse(Status::cancelled);
  if (!errands->add(work)) return work->refuse(Status::closed);
  promise->depend_on(work);

  Crew& crew = *crew_;
  std::unique_lock lock(crew.mutex);
  if (crew.waiting.size() >= waiting_limit) {
    // Work that was withdrawn keeps its place until a worker comes to it.
    std::erase_if(crew.waiting, [](const auto& waiting) { return waiting->claimed(); });
  }
  if (crew.waiting.size() >= waiting_limit) {
    lock.unlock();
    return work->refuse(
        {Status::would_block, fmt::format("{} calls wait for a worker already", waiting_limit)});
  }
  if (crew.working + crew.waiting.size() >= crew.members.size()) {
    const os::Cores allowed = os::cores_of_process();
    if (crew.members.size() < std::max<std::size_t>(allowed.size(), 1)) {
      Crew::Member& member = crew.members.emplace_back();
      try {
        member.thread = os::start_quiet_thread("tailrace-worker",
                                               [own = crew_, &member] { own->serve(member); });
        // It would otherwise share the core of a caller that is pinned.
        os::confine(member.thread, allowed);
      } catch (const Error& error) {
        crew.members.pop_back();
        if (crew.members.empty()) {
          lock.unlock();
          return work->refuse({Status::exhausted, error.what()});
        }
      }
    }
  }
  crew.waiting.push_back(work);
  lock.unlock();
  crew.changed.notify_one();
}

}  // namespace tailrace::detail

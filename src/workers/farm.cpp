// The lives and deaths of a master's workers.

#include "workers/farm.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/exec.hpp"
#include "os/identity.hpp"
#include "os/lifeline.hpp"

namespace tailrace::detail {
namespace {

/// Without a supervisor there is only this one.
constexpr std::uint64_t masters_own_host = 1;

void check_spawn(const SpawnOptions& options) {
  if (options.count < 1 || options.count > tailrace::Workers::limit) {
    throw Error(fmt::format("cannot spawn {} workers: the count is from 1 to {}", options.count,
                            tailrace::Workers::limit));
  }
  if (options.spread && !options.hosts.empty()) {
    throw Error("workers are either spread or given `hosts`, not both");
  }
  for (const std::uint32_t host : options.hosts) {
    if (host >= Hire::anywhere) throw Error(fmt::format("{} cannot be a host's rank", host));
  }
  if (options.start_timeout.count() <= 0) throw Error("a worker's start_timeout must be above 0");
}

}  // namespace

Farm::Farm(std::shared_ptr<NodeCore> node, WorkersOptions options)
    : node_(std::move(node)),
      options_(std::move(options)),
      first_ticket_(os::random_id() >> 1U | 1U),  // No ticket wraps round to 0.
      liaison_(Liaison::of(*node_)) {}

void Farm::open() {
  task_ = std::make_unique<Task>(node_->host().engine, shared_from_this(), &Farm::service);
  if (liaison_) return;
  nursery_ =
      std::make_unique<Nursery>(node_->host().domain, [this](const SideNote& note) { post(note); });
  task_->watch(nursery_->events().descriptor());
}

void Farm::close() noexcept {
  std::unique_lock lock(mutex_);
  closing_ = true;
  self_ = shared_from_this();
  task_->schedule();
  if (Engine::on_any_thread()) return;
  // A supervisor that has not answered by then ends them when this process ends.
  ended_.wait_for(lock, 3 * Nursery::grace, [&] { return !self_; });
}

Future<std::vector<WorkerInfo>> Farm::spawn(const SpawnOptions& options) {
  check_spawn(options);
  const auto count = static_cast<std::size_t>(options.count);
  auto promise = std::make_shared<PromiseOf<std::vector<WorkerInfo>>>(node_->host().engine);
  const std::lock_guard lock(mutex_);
  if (closing_) {
    promise->fail(Status::closed);
  } else if (living_ + options.count > tailrace::Workers::limit) {
    promise->fail({Status::exhausted, fmt::format("there are {} workers already, of {} at most",
                                                  living_, tailrace::Workers::limit)});
  } else {
    const auto spawning = std::make_shared<Spawning>(
        Spawning{promise, std::vector<WorkerInfo>(count), spawned_, count});
    for (std::size_t index = 0; index < count; ++index, ++spawned_, ++living_) {
      Hire hire{.ticket = first_ticket_ + spawned_,
                .number = spawned_,
                .name = fmt::format("{}/worker {}", node_->host().name, spawned_),
                .command = options.command,
                .host = options.spread ? Hire::anywhere : Hire::here,
                .start_timeout = options.start_timeout,
                .master_host = liaison_ ? liaison_->reach().host : masters_own_host};
      if (!options.hosts.empty()) hire.host = options.hosts[index % options.hosts.size()];
      hires_.emplace_back(std::move(hire), spawning);
    }
    task_->schedule();
  }
  return FutureAccess::wrap(std::move(promise));
}

void Farm::dismiss(int number) {
  const std::lock_guard lock(mutex_);
  if (number < 0 || number >= spawned_) {
    throw Error(fmt::format("there is no worker {}: {} have been spawned", number, spawned_));
  }
  news_.emplace_back(WorkerDismissal{first_ticket_ + number});
  task_->schedule();
}

void Farm::post(const SideNote& note) {
  const std::lock_guard lock(mutex_);
  news_.push_back(note);
  task_->schedule();
}

void Farm::send(const SideNote& note) { liaison_ ? liaison_->send(note) : nursery_->hear(note); }

void Farm::service() {
  // First, so that no task goes to a worker whose death could have been known.
  if (nursery_) nursery_->tick();
  std::unique_lock lock(mutex_);
  const auto hires = std::exchange(hires_, {});
  const auto news = std::exchange(news_, {});
  const bool closing = closing_;
  lock.unlock();

  int places = hires.empty() ? 0 : room();
  for (const auto& [wanted, spawning] : hires) hire(wanted, spawning, places-- > 0);
  for (const SideNote& note : news) hear(note);
  closing ? wind_up() : dispatch();
  if (nursery_ && nursery_->next_limit() != Clock::time_point::max()) {
    task_->schedule(nursery_->next_limit() - Clock::now());
  }
}

/// For how many more workers there are descriptors. Links open at a worker's first task, and would
/// wait without end for want of one.
int Farm::room() const {
  constexpr int each = 12;
  constexpr int kept_back = 32;
  const auto unlinked =
      std::ranges::count_if(hands_, [](const auto& entry) { return !entry.second.linked; });
  return (os::spare_descriptors() - kept_back) / each - static_cast<int>(unlinked);
}

void Farm::hire(Hire hire, std::shared_ptr<Spawning> spawning, bool has_room) {
  hands_[hire.ticket] = {.info = {hire.number}, .spawning = std::move(spawning)};
  if (!has_room) {
    return post(refusal_of(hire, fmt::format("the master is short of descriptors (the limit is {}; "
                                             "raise it with `ulimit -n`)",
                                             os::descriptor_limit())));
  }
  if (liaison_) {
    return liaison_->hire(hire, [weak = weak_from_this()](const SideNote& note) {
      if (const auto self = weak.lock()) self->post(note);
    });
  }
  try {
    if (hire.host != 0 && hire.host < Hire::anywhere) {
      throw Error(fmt::format("only a device of a run on several hosts has a host {}", hire.host));
    }
    const bool again = hire.command.empty();
    if (again) hire.command = os::own_command();
    nursery_->start(hire, again ? os::own_program : os::find_program(hire.command[0]),
                    {masters_own_host});
  } catch (const Error& error) {
    post(refusal_of(hire, error.what()));
  }
}

void Farm::hear(const SideNote& note) {
  const auto found = hands_.find(ticket_of(note));
  if (found == hands_.end()) return;
  Hand& hand = found->second;
  if (const auto* const ready = std::get_if<Ready>(&note)) {
    if (!hand.released) greet(hand, *ready);
  } else if (const auto* const gone = std::get_if<WorkerGone>(&note)) {
    hand.gone = *gone;
    retire(hand);
    // Its links may be silent, and this ends its call.
    if (hand.pair) hand.pair->listener().ended(WorkerPair::worker, true, gone->how);
    bury_if_done(hand);
  } else {
    hand.dismissed = hand.dismissed || !(hand.released || hand.gone);
    release(hand, hand.task != nullptr);
  }
}

void Farm::greet(Hand& hand, const Ready& ready) {
  hand.info.host = ready.host;
  hand.info.process = ready.process;
  try {
    hand.pair = std::make_unique<WorkerPair>(node_, ready.ticket, WorkerPair::master,
                                             liaison_ ? liaison_->reach() : Reach{masters_own_host},
                                             ready.door.host);
  } catch (const Error& error) {
    hand.fault = std::string("could not be linked to: ") + error.what();
    return release(hand, true);
  }
  hand.pair->listener().found(WorkerPair::worker, ready.door);
  send(MasterDoor{ready.ticket, hand.pair->door()});
  hand.serving = true;
  ++serving_;
  idle_.insert(ready.ticket);
  end_spawning(hand, {});
}

void Farm::end_spawning(Hand& hand, Result<> outcome) {
  const std::shared_ptr<Spawning> spawning = std::move(hand.spawning);
  spawning->workers[hand.info.number - spawning->first] = hand.info;
  if (spawning->outcome) spawning->outcome = std::move(outcome);
  if (--spawning->awaited != 0) return;
  if (!spawning->outcome) return spawning->promise->fail(std::move(spawning->outcome));
  spawning->promise->set(std::move(spawning->workers));
  spawning->promise->complete();
}

/// It gets no further task.
void Farm::retire(Hand& hand) {
  idle_.erase(ticket(hand));
  if (std::exchange(hand.serving, false)) --serving_;
}

void Farm::release(Hand& hand, bool at_once) {
  retire(hand);
  if (std::exchange(hand.released, true) || hand.gone) return;
  send(WorkerDismissal{ticket(hand), at_once});
}

void Farm::bury_if_done(Hand& hand) {
  if (!hand.gone || hand.call) return;
  WorkerEnd end{hand.info, hand.gone->how, hand.gone->status, hand.gone->signal, hand.dismissed};
  const bool started = hand.pair != nullptr;
  // What the master did to it is no news.
  if (!hand.fault.empty() && (!started || end.status == 0)) end.how = hand.fault;
  if (hand.dismissed && !started) end.how = "was dismissed before it had started";
  last_end_ = fmt::format("worker {}{} {}", end.number,
                          liaison_ && started ? " on " + end.host : "", end.how);
  if (hand.spawning) end_spawning(hand, {Status::refused, last_end_});
  if (hand.task) reassign(hand, last_end_);
  hands_.erase(ticket(hand));

  std::unique_lock lock(mutex_);
  --living_;
  const bool tells = started && !closing_ && options_.on_end;
  lock.unlock();
  if (tells) [&]() noexcept { options_.on_end(end); }();
}

void Farm::wind_up() {
  fail_queued(Status::closed, "its Workers has been destroyed");
  for (auto& [number, hand] : hands_) {
    release(hand, hand.task != nullptr);
    if (hand.spawning) end_spawning(hand, Status::closed);
    if (const auto task = std::move(hand.task)) {
      fail(*task, Status::closed, "its Workers has been destroyed");
    }
  }
  if (!hands_.empty()) return;
  const std::lock_guard lock(mutex_);
  self_.reset();  // Whoever called service() has another.
  ended_.notify_all();
}

}  // namespace tailrace::detail

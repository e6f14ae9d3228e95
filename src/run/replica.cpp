#include "run/replica.hpp"

#include <algorithm>

#include "cluster/launcher.hpp"
#include "os/socket.hpp"
#include "os/terminal.hpp"

namespace tailrace::runner {

Replica::Replica(const DeviceSpec& spec, ReplicaId id, bool can_restart, std::size_t channels)
    : spec_(spec),
      id_(id),
      name_(spec.replica_name(id.replica)),
      page_(channels),
      policy_(spec.restart && can_restart ? spec.max_restarts : 0) {}

const char* Replica::state() const noexcept {
  switch (stage_) {
    case Stage::running:
      if (draining_) return "draining";
      return life_.paused && produces_ ? "paused" : "running";
    case Stage::finished: return "finished";
    case Stage::failed: return "failed";
    case Stage::stopped: return "stopped";
    default: return restarts() == 0 ? "starting" : "restarting";
  }
}

Clock::time_point Replica::due() const noexcept {
  const bool timed = stage_ == Stage::waiting || (stage_ == Stage::configuring && !life_.killed);
  return timed ? due_ : Clock::time_point::max();
}

void Replica::launch(detail::Plan plan, const Site& site, const os::EventSet& events,
                     std::uint64_t tag, std::shared_ptr<const os::Bell> thread_ended) {
  life_ = {.launched = Clock::now(), .progress_at_launch = counters().progress()};
  auto [ours, theirs] = os::socket_pair();
  events.watch(ours, tag, true);
  os::Surroundings surroundings;
  // A device is no rank of the launcher's, and must not be able to pass for its supervisor's.
  if (site.launched) surroundings.hidden_variables = detail::launcher_variables();
  if (site.in_cluster() && !site.threads) {
    for (const os::Pipe& pipe : printout_.emplace().pipes) events.watch(pipe.out, tag);
    surroundings.output = std::move(printout_->pipes[0].in);
    surroundings.errors = std::move(printout_->pipes[1].in);
  }
  surroundings.keeps_input = spec_.reads_standard_input();
  if (spec_.writes_standard_output()) surroundings.output = os::data_output();
  worker_.emplace(spec_, name(), std::move(theirs), surroundings, std::move(thread_ended));
  line_.emplace(std::move(ours));
  stage_ = Stage::configuring;
  due_ = Deadline(spec_.start_timeout).time();

  plan.restarted = connected_before_;
  line_->send(detail::Configure{std::move(plan)}, page_.descriptor().get());
  if (!taps_.taps.empty()) line_->send(taps_);
}

void Replica::connect(const detail::Connect& order) {
  step(Stage::configured, Stage::connecting);
  line_->send(order);
}

void Replica::start(const detail::Start& order) {
  step(Stage::connected, Stage::starting);
  line_->send(order);
}

void Replica::tell(const detail::Order& order) {
  if (!line_) return;
  draining_ = draining_ || std::holds_alternative<detail::Drain>(order);
  if (const auto* const pause = std::get_if<detail::Pause>(&order)) life_.pausing = *pause;
  if (const auto* const option = std::get_if<detail::SetOption>(&order))
    life_.option_errand = option->errand;
  if (std::holds_alternative<detail::AskUsage>(order) && std::exchange(life_.owes_usage, true))
    return;
  line_->send(order);
}

void Replica::add_tap(const detail::TapPlan& tap) {
  taps_.taps.push_back(tap);
  if (line_) line_->send(taps_);
}

void Replica::remove_tap(std::uint32_t slot) {
  std::erase_if(taps_.taps, [&](const detail::TapPlan& tap) { return tap.slot == slot; });
  if (line_) line_->send(taps_);
}

void Replica::step(Stage from, Stage to) {
  if (stage_ != from) throw Error("it answered its supervisor out of turn");
  stage_ = to;
}

std::optional<detail::Answer> Replica::receive() {
  if (!line_) return std::nullopt;
  line_->flush();
  std::optional<detail::Answer> answer = line_->receive_answer();
  if (!answer) return std::nullopt;
  if (const auto* configured = std::get_if<detail::Configured>(&*answer)) {
    step(Stage::configuring, Stage::configured);
    outputs_ = configured->outputs;
    produces_ = configured->produces;
  } else if (std::holds_alternative<detail::Connected>(*answer)) {
    step(Stage::connecting, Stage::connected);
    connected_before_ = true;
  } else if (std::holds_alternative<detail::Running>(*answer)) {
    step(Stage::starting, Stage::running);
  } else if (std::holds_alternative<detail::Finished>(*answer)) {
    if (stage_ < Stage::starting) throw Error("it said that it had finished before it started");
    life_.finished = true;
  } else if (const auto* failed = std::get_if<detail::Failed>(&*answer)) {
    life_.failure = *failed;
  } else if (const auto* usage = std::get_if<detail::Usage>(&*answer)) {
    usage_ = *usage;
    life_.owes_usage = false;
  } else if (const auto* obeyed = std::get_if<detail::Obeyed>(&*answer)) {
    if (life_.pausing && life_.pausing->errand == obeyed->errand)
      life_.paused = life_.pausing->paused;
  }
  return answer;
}

void Replica::kill(std::optional<detail::Failed> why) {
  if (!worker_) return;
  if (!life_.failure) life_.failure = std::move(why);
  life_.killed = true;
  worker_->kill();
}

Death Replica::bury(const os::Exit& exit) {
  worker_.reset();
  printout_.reset();
  line_.reset();
  usage_ = {};
  life_.owes_usage = false;

  Death death{exit, stage_, life_.finished, life_.failure, std::nullopt};
  detail::Counters& counters = page_.counters();
  if (!death.finished) lost_in_crashes_ += counters.in_hand.get();
  if (counters.handling.get() != 0 && exit.own_fault()) {
    death.suspect = {static_cast<std::uint32_t>(counters.handling_source.get()),
                     counters.handling_frame.get(),
                     static_cast<std::uint32_t>(counters.handling_index.get())};
  }
  counters.in_hand.set(0);
  counters.handling.set(0);
  counters.stop_watches();
  for (detail::ChannelCounters& end : page_.channels()) end.blocked_ns.stop(Clock::now());
  return death;
}

bool Replica::schedule_restart() {
  const Clock::time_point now = Clock::now();
  const auto wait =
      policy_.after_death(now - life_.launched, counters().progress() != life_.progress_at_launch);
  if (!wait) return false;
  stage_ = Stage::waiting;
  due_ = now + *wait;
  return true;
}

Activity Replica::activity() const noexcept {
  const detail::Counters& now = counters();
  if (!worker_ || !now.running_ns.running()) return Activity::none;
  if (worker_->stopped()) return Activity::stopped;
  if (now.paced_ns.running()) return Activity::paced;
  if (now.resting_ns.running()) return Activity::resting;
  if (now.idle_ns.running()) return Activity::idle;
  if (now.memory_ns.running()) return Activity::memory;
  if (now.delivery_ns.running()) return Activity::delivery;
  if (now.outside_ns.running()) return Activity::outside;
  return now.blocked_ns.running() ? Activity::credit : Activity::busy;
}

Tally Replica::tally(bool with_sockets) const {
  const int process = worker_ ? worker_->process_id() : 0;
  Tally tally{.id = id_,
              .state = state(),
              .counts = counters().values(),
              .usage = usage_,
              .process = process,
              .sockets = with_sockets && process != 0 ? os::count_sockets(process) : 0,
              .restarts = restarts(),
              .lost = counters().lost.get() + lost_in_crashes_,
              .activity = activity()};
  for (const detail::ChannelCounters& end : page_.channels())
    tally.channels.push_back(end.values());
  if (counters().frames_incomplete.get() != 0) tally.absences = page_.absences().by_source();
  return tally;
}

}  // namespace tailrace::runner

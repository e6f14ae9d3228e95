#include "run/supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace tailrace::runner {
namespace {

// A replica's line is watched under the replica's index.
constexpr std::uint64_t signal_tag = ~std::uint64_t{0};
constexpr std::uint64_t thread_tag = signal_tag - 1;
constexpr std::uint64_t status_tag = signal_tag - 2;
constexpr std::uint64_t tap_tag = signal_tag - 3;

/// So that a talkative device cannot keep the supervisor from the others.
constexpr int answers_a_turn = 64;

detail::Failed failure(std::string text, std::string key = {}) {
  const bool bad_input = !key.empty();
  return {std::move(text), std::move(key), bad_input, false};
}

std::string describe(const Replica& replica, const Death& death) {
  if (death.failure) return replica.name() + " failed";
  std::string text = replica.name() + " " + death.exit.describe();
  if (death.stage == Stage::configuring && death.exit.clean()) {
    return text + " without a word; a device's main() must call tailrace::run()";
  }
  if (death.stage < Stage::running) return text + " during start-up";
  return death.exit.clean() ? text + " before it had finished" : text;
}

}  // namespace

Supervisor::Supervisor(const Topology& topology, const Placement& placement,
                       std::chrono::nanoseconds drain_timeout)
    : topology_(topology),
      status_(placement.domain, replicas_, events_, status_tag),
      holder_(detail::Holder::create(os::DomainDirectory(placement.domain),
                                     std::make_shared<detail::Engine>(),
                                     detail::Holding::everything)),
      taps_(placement.domain, replicas_, events_, tap_tag),
      start_up_(topology, replicas_, mistakes_),
      shutdown_(replicas_, console_, drain_timeout),
      progress_line_(topology, replicas_, placement.domain, console_) {
  events_.watch(signals_.descriptor(), signal_tag);
  if (placement.threads) {
    thread_ended_ = std::make_shared<os::Bell>();
    events_.watch(thread_ended_->descriptor(), thread_tag);
  }
  for (std::size_t device = 0; device < topology.devices.size(); ++device) {
    const DeviceSpec& spec = topology.devices[device];
    for (std::uint32_t replica = 0; replica < spec.replicas; ++replica) {
      replicas_.emplace_back(spec, device, make_plan(topology, device, replica, placement));
    }
  }
}

Outcome Supervisor::run() {
  const Clock::time_point began = Clock::now();
  const auto all_ended = [&] { return std::ranges::all_of(replicas_, &Replica::ended); };
  do {
    const Clock::time_point next = act();
    if (!all_ended()) wait(next);
  } while (!all_ended());
  console_.show(mistakes_);
  console_.erase_line();

  Outcome outcome{topology_, replicas_, poisons_.set_aside(), add_up(topology_, replicas_)};
  outcome.seconds = std::chrono::duration<double>(Clock::now() - began).count();
  outcome.started = start_up_.started();
  if (bad_input_ || mistakes_.any()) {
    outcome.exit_status = 2;
  } else if (failed_ || shutdown_.stopped() || outcome.totals.lost > 0) {
    outcome.exit_status = 1;
  }
  return outcome;
}

/// Does all that is due, and returns when more will be.
Clock::time_point Supervisor::act() {
  Clock::time_point next = Clock::time_point::max();
  for (std::size_t index = 0; index < replicas_.size() && !shutdown_.dismissing(); ++index) {
    Replica& replica = replicas_[index];
    const bool due = replica.due() <= Clock::now();
    if (due && replica.stage() == Stage::waiting) {
      launch(index);
    } else if (due && listen_to(replica) && replica.stage() == Stage::configuring) {
      const detail::Failed late = failure(
          fmt::format("no answer within its start_timeout of {:g} s; a device's main() must call "
                      "tailrace::run()",
                      std::chrono::duration<double>(replica.spec().start_timeout).count()));
      hear(replica, late);
      replica.kill(late);
    }
    next = std::min(next, replica.due());
  }
  if (!shutdown_.dismissing() && !start_up_.advance()) shutdown_.cancel();
  if (start_up_.configured() || shutdown_.dismissing()) console_.show(mistakes_);
  taps_.tick(start_up_.configured());
  return std::min({next, shutdown_.tick(), status_.tick(), progress_line_.tick()});
}

void Supervisor::wait(Clock::time_point until) {
  std::array<std::uint64_t, 64> tags{};
  bool deaths = false;
  for (const std::uint64_t tag :
       events_.wait(readable_.empty() ? until : Deadline::immediate(), tags)) {
    if (tag == signal_tag) {
      const os::SignalWatch::Seen seen = signals_.take();
      if (seen.interrupt) shutdown_.interrupt(start_up_.started());
      deaths = deaths || seen.child;
    } else if (tag == thread_tag) {
      deaths = true;
    } else if (tag == status_tag) {
      status_.accept();
    } else if (tag == tap_tag) {
      taps_.listen();
    } else {
      readable_.insert(tag);
    }
  }
  std::erase_if(readable_, [&](std::size_t index) { return listen_to(replicas_[index]); });
  if (deaths) reap();
}

void Supervisor::launch(std::size_t index) {
  Replica& replica = replicas_[index];
  try {
    replica.launch(events_, index, thread_ended_);
  } catch (const os::SystemError& error) {
    const bool no_program =
        error.code() == ENOEXEC || error.code() == ENOENT || error.code() == EACCES;
    Death death;
    death.failure = failure(error.what(), no_program && replica.restarts() == 0 ? "command" : "");
    hear(replica, *death.failure);
    judge(replica, death);
  }
}

/// Returns false if there may be more to hear.
bool Supervisor::listen_to(Replica& replica) {
  try {
    for (int heard = 0; heard < answers_a_turn; ++heard) {
      const std::optional<detail::Answer> answer = replica.receive();
      if (!answer) return true;
      hear(replica, *answer);
    }
    return false;
  } catch (const Error& error) {
    hear(replica, failure(error.what()));
    replica.kill(failure(error.what()));
    return true;
  }
}

void Supervisor::hear(const Replica& replica, const detail::Answer& answer) {
  if (start_up_.hear(replica, answer)) return;
  const auto say = [&](const std::string& text) {
    console_.say_once(replica.spec().name() + ": " + text, replica.name() + ": " + text);
  };
  if (const auto* failed = std::get_if<detail::Failed>(&answer)) {
    bad_input_ = bad_input_ || failed->bad_input || failed->drained;
    say(failed->text);
  } else if (const auto* warning = std::get_if<detail::Warning>(&answer)) {
    say("warning: " + warning->text);
  }
}

void Supervisor::reap() {
  // Enough for all that a socket can hold, and bounded in case a child of the device writes on.
  constexpr int most_turns = 100;
  for (Replica& replica : replicas_) {
    const std::optional<os::Exit> exit = replica.poll_exit();
    if (!exit) continue;
    for (int turn = 0; turn < most_turns; ++turn) {
      if (listen_to(replica)) break;
    }
    judge(replica, replica.bury(*exit));
  }
}

void Supervisor::judge(Replica& replica, const Death& death) {
  if (death.finished) return retire(replica, Stage::finished, true);
  if (death.failure && death.failure->drained) return retire(replica, Stage::failed, true);
  if (shutdown_.dismissing()) return replica.end(death.failure ? Stage::failed : Stage::stopped);

  const DeviceSpec& spec = replica.spec();
  const bool bad_input = death.failure && death.failure->bad_input;
  if (!bad_input && replica.schedule_restart()) {
    console_.say(fmt::format("{}; restarting it ({} of {})", describe(replica, death),
                             replica.restarts(), spec.max_restarts));
    if (death.suspect) blame(replica, *death.suspect);
    return;
  }

  failed_ = true;
  if (!bad_input && replica.restarts() > 0) {
    console_.say(fmt::format("{}; giving up, as max_restarts is {}", describe(replica, death),
                             spec.max_restarts));
  } else if (!death.failure) {
    console_.say(describe(replica, death));
  }
  // Told first, a source stops before it sends much more to a receiver that has gone.
  if (start_up_.started()) shutdown_.drain();
  retire(replica, Stage::failed, false);
  // After a mistake in the topology the other constructors are heard out, to report all at once.
  if (!start_up_.started() && (start_up_.configured() || !bad_input)) shutdown_.cancel();
}

void Supervisor::blame(const Replica& replica, const detail::MessageId& message) {
  const DeviceSpec& spec = replica.spec();
  if (!poisons_.count_try(replica.device(), message, spec.max_tries)) return;
  console_.say(describe(topology_, poisons_.set_aside().back()));
  for (Replica& sibling : replicas_) {
    if (sibling.device() == replica.device()) sibling.tell(detail::SetAside{message});
  }
}

void Supervisor::retire(Replica& replica, Stage last, bool streams_ended) {
  replica.end(last);
  std::vector<bool> neighbours(topology_.devices.size());
  for (const ChannelSpec& channel : topology_.channels) {
    if (channel.from.device == replica.device()) neighbours[channel.to.device] = true;
    if (channel.to.device == replica.device()) neighbours[channel.from.device] = true;
  }
  for (Replica& other : replicas_) {
    if (neighbours[other.device()]) other.tell(detail::PeerGone{replica.name(), streams_ended});
  }
}

}  // namespace tailrace::runner

// The lives and deaths of a host's replicas.

#include "run/crew.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "run/placement.hpp"

namespace tailrace::runner {
namespace {

/// So that a talkative device cannot keep the supervisor from the others.
constexpr int answers_a_turn = 64;
/// Likewise for a crowd that is starting.
constexpr int launches_a_turn = 16;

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

/// Ends it for good, and returns what to report.
Ended retire(Replica& replica, Stage last) {
  replica.end(last);
  return {replica.tally(false), last};
}

}  // namespace

Crew::Crew(const Topology& topology, const RunState& state, Site site, detail::Tree& tree,
           const os::EventSet& events, std::shared_ptr<const os::Bell> thread_ended)
    : topology_(topology),
      state_(state),
      site_(std::move(site)),
      tree_(tree),
      events_(events),
      thread_ended_(std::move(thread_ended)),
      directory_(
          tree,
          [this](const std::string& name) -> std::optional<Rank> {
            const std::optional<ReplicaId> id = find_replica(topology_, state_, name);
            if (!id) return std::nullopt;
            return state_.devices[id->device].hosts[id->replica];
          },
          [this](const std::string& name, const detail::Order& order) {
            if (const auto found = by_name_.find(name); found != by_name_.end())
              found->second->tell(order);
          }) {
  for (std::uint32_t device = 0; device < topology.devices.size(); ++device) hire(device, 0);
}

void Crew::hire(std::uint32_t device, std::uint32_t from_replica) {
  const std::vector<Rank>& hosts = state_.devices[device].hosts;
  for (std::uint32_t index = from_replica; index < hosts.size(); ++index) {
    if (hosts[index] != tree_.rank()) continue;
    Replica& replica =
        replicas_.emplace_back(topology_.devices[device], ReplicaId{device, index}, !site_.threads,
                               topology_.devices[device].ends.size());
    by_name_[replica.name()] = &replica;
  }
}

Clock::time_point Crew::tick() {
  std::erase_if(readable_, [&](std::size_t index) {
    if (replicas_[index].printout() != nullptr) printing_.insert(index);
    return listen_to(replicas_[index]);
  });
  const auto may_print = [&] { return tree_.bytes_unconfirmed() < Printout::most_unconfirmed; };
  std::erase_if(printing_, [&](std::size_t index) {
    return may_print() && !pass_on_printout(replicas_[index], false);
  });
  if (Clock::now() >= kill_at_) wind_up(Ending::stopped);

  Clock::time_point next = kill_at_;
  int launches_left = launches_a_turn;
  for (std::size_t index = 0; index < replicas_.size(); ++index)
    next = std::min(next, advance(index, launches_left));
  next = std::min({next, finish_errands(), spawner_.tick()});
  return !readable_.empty() || (!printing_.empty() && may_print()) ? Clock::now() : next;
}

/// Takes the replica as far as it may go, and returns when to look at it again.
Clock::time_point Crew::advance(std::size_t index, int& launches_left) {
  Replica& replica = replicas_[index];
  const Brief& brief = state_.devices[replica.id().device].brief;
  const bool due = replica.due() != Clock::time_point::max() && replica.due() <= Clock::now();
  if (state_.dismissing()) {
    if (replica.stage() == Stage::waiting) report(retire(replica, Stage::stopped));
    return Clock::time_point::max();
  }
  if (due && replica.stage() == Stage::waiting) {
    if (launches_left-- > 0) launch(index);
  } else if (due && listen_to(replica) && replica.stage() == Stage::configuring) {
    const detail::Failed late = failure(
        fmt::format("no answer within its start_timeout of {:g} s; a device's main() must call "
                    "tailrace::run()",
                    std::chrono::duration<double>(replica.spec().start_timeout).count()));
    hear(replica, late);
    replica.kill(late);
  }
  if (replica.stage() == Stage::configured && state_.configured()) {
    std::vector<Rank> fellows = state_.devices[replica.id().device].hosts;
    fellows.resize(replica.spec().replicas);
    replica.connect({site_.reach_in(state_), brief.follows_stalls, fellows, replica.restarts() == 0,
                     state_.run, replica.spec().is("file-sink") ? topology_.text : ""});
  }
  if (replica.stage() == Stage::connected && state_.started()) replica.start(brief.start);
  return replica.due();
}

void Crew::launch(std::size_t index) {
  Replica& replica = replicas_[index];
  const DeviceSpec& spec = replica.spec();
  const bool first = replica.restarts() == 0;
  Death death;
  try {
    if (!spec.program_fault.empty()) throw InputError(spec.program_fault);
    const os::Pinned pinned(pinning_of(topology_, state_, replica.id()));
    detail::Plan plan = make_plan(topology_, state_, replica.id(), site_);
    plan.spin = site_.cores >= replicas_.size();
    plan.crowded = std::size_t{4} * site_.cores < replicas_.size();
    replica.launch(std::move(plan), site_, events_, index, thread_ended_);
    for (const detail::Order& order : standing_orders(topology_, state_, replica.id()))
      replica.tell(order);
    return;
  } catch (const InputError& error) {
    death.failure = failure(error.what(), spec.program_fault.empty() ? "pin" : "command");
  } catch (const os::SystemError& error) {
    const bool no_program =
        error.code() == ENOEXEC || error.code() == ENOENT || error.code() == EACCES;
    death.failure = failure(error.what(), no_program && first ? "command" : "");
  }
  hear(replica, *death.failure);
  judge(replica, death);
}

/// Returns false if there may be more to hear.
bool Crew::listen_to(Replica& replica) {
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

/// Returns whether there may be more.
bool Crew::pass_on_printout(Replica& replica, bool all) {
  std::vector<Printed> printed;
  const bool more =
      replica.printout() != nullptr && replica.printout()->read(replica.id(), all, printed);
  for (Printed& lines : printed) report(std::move(lines));
  return more;
}

void Crew::hear(Replica& replica, const detail::Answer& answer) {
  if (directory_.hear(replica.name(), answer, Clock::now())) return;
  if (const auto* const packed = std::get_if<detail::PackedNote>(&answer)) {
    spawner_.hear(replica, *packed);
  } else if (const auto* const obeyed = std::get_if<detail::Obeyed>(&answer)) {
    const auto errand = errands_.find(obeyed->errand);
    if (errand == errands_.end()) return;
    errand->second.owing.erase(&replica);
    if (!obeyed->refusal.empty()) errand->second.refusal = replica.name() + ": " + obeyed->refusal;
  } else if (std::holds_alternative<detail::Usage>(answer)) {
    for (auto& [number, errand] : errands_) {
      if (std::holds_alternative<Survey>(errand.decree)) errand.owing.erase(&replica);
    }
  } else if (!std::holds_alternative<detail::Finished>(answer)) {
    if (std::holds_alternative<detail::Connected>(answer)) directory_.note_up(replica.name());
    report(Said{replica.id(), answer});
  }
}

void Crew::reap() {
  // Enough for all that a socket can hold, and bounded in case a child of the device writes on.
  constexpr int most_turns = 100;
  for (Replica& replica : replicas_) {
    const std::optional<os::Exit> exit = replica.poll_exit();
    if (!exit) continue;
    for (int turn = 0; turn < most_turns; ++turn) {
      const bool printing = pass_on_printout(replica, true);
      if (listen_to(replica) && !printing) break;
    }
    directory_.note_down(replica.name());
    spawner_.note_down(replica);
    for (auto& [number, errand] : errands_) errand.owing.erase(&replica);
    judge(replica, replica.bury(*exit));
  }
}

void Crew::judge(Replica& replica, const Death& death) {
  if (death.finished || (death.failure && death.failure->drained)) {
    Ended ended = retire(replica, death.finished ? Stage::finished : Stage::failed);
    ended.streams_ended = true;
    return report(ended);
  }
  if (state_.dismissing())
    return report(retire(replica, death.failure ? Stage::failed : Stage::stopped));

  const std::uint32_t most = replica.spec().max_restarts;
  const bool bad_input = death.failure && death.failure->bad_input;
  std::string text = describe(replica, death);
  if (!bad_input && replica.schedule_restart()) {
    Crashed crashed{replica.id(),
                    fmt::format("{}; restarting it ({} of {})", text, replica.restarts(), most)};
    if (death.suspect) crashed.suspect = {*death.suspect};
    return report(crashed);
  }
  if (!bad_input && replica.restarts() > 0) {
    text += fmt::format("; giving up, as max_restarts is {}", most);
  } else if (death.failure) {
    text.clear();
  }
  Ended failed = retire(replica, Stage::failed);
  failed.bad_input = bad_input;
  failed.text = std::move(text);
  report(failed);
}

std::vector<Tally> Crew::tallies(bool with_sockets) const {
  std::vector<Tally> all;
  for (const Replica& replica : replicas_) {
    if (!replica.ended()) all.push_back(replica.tally(with_sockets));
  }
  return all;
}

}  // namespace tailrace::runner

// What the director makes of replicas' reports. Hosts are in director_hosts.cpp.

#include "run/root/director.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "run/placement.hpp"

namespace tailrace::runner {

using detail::Fate;

namespace {

/// Progress on other hosts is seen late.
std::chrono::nanoseconds drain_patience(const RunOptions& options, const Membership& root) {
  const std::chrono::nanoseconds least = 3 * tally_interval(root.welcome.charter);
  return root.in_cluster ? std::max(options.drain_timeout, least) : options.drain_timeout;
}

}  // namespace

Director::Director(const Topology& topology, const RunOptions& options, const Membership& root,
                   detail::Tree& tree, Console& console,
                   std::function<std::vector<Tally>()> own_tallies)
    : topology_(topology),
      root_(root),
      console_(console),
      muster_ends_(Deadline(options.join_timeout).time()),
      census_(topology, root.welcome.state),
      herald_(root.welcome.state, tree),
      reception_(root, options, census_, herald_, tree),
      refresh_([this, own = std::move(own_tallies)] {
        for (const Tally& tally : own()) census_.note(tally);
      }),
      watch_(topology, census_, herald_.state(), console, tally_interval(root.welcome.charter),
             options.stuck_after, refresh_),
      start_up_(topology, census_, herald_, mistakes_),
      shutdown_(census_, herald_, console, drain_patience(options, root), refresh_),
      scaler_(topology, census_, herald_, start_up_),
      runs_(topology, census_, herald_, start_up_, scaler_, poisons_, watch_, console),
      requests_(topology, root.welcome.charter.domain, census_, herald_, start_up_, shutdown_,
                scaler_, runs_, tree, watch_),
      editions_(herald_),
      progress_line_(topology, census_, root.welcome.charter.domain, console, refresh_) {
  if (options.web)
    web_.emplace(*options.web, watch_, herald_, console, [this] { return requests_.status(); });
  const std::uint32_t hosts = root.welcome.charter.hosts;
  if (hosts > 1 && hosts_named(topology) > hosts) {
    console_.say(
        fmt::format("warning: the topology names {} hosts and the run has {}, so ranks wrap round",
                    hosts_named(topology), hosts));
  }
}

void Director::hear(const detail::Tree::News& news) {
  if (news.kind == detail::Tree::News::lost) return lose(news.from);
  if (news.kind == detail::Tree::News::report) return hear(news.from, unpack<Report>(news.payload));
  try {
    admit(news.wire, unpack<Application>(news.payload));
  } catch (const Error&) {
    root_.wires->close(news.wire);
    console_.say_once("version", "warning: a host with another version of Tailrace cannot join");
  }
}

void Director::hear(Rank from, Report report) {
  if (const auto* const said = std::get_if<Said>(&report)) {
    hear(census_[said->id], said->answer);
  } else if (const auto* const crashed = std::get_if<Crashed>(&report)) {
    hear(*crashed);
  } else if (const auto* const ended = std::get_if<Ended>(&report)) {
    hear(*ended);
  } else if (const auto* const tallies = std::get_if<Tallies>(&report)) {
    for (const Tally& tally : tallies->list) census_.note(tally);
  } else if (const auto* const printed = std::get_if<Printed>(&report)) {
    const Record& replica = census_[printed->id];
    console_.quote(label(replica) + replica.name + ": ", printed->lines, printed->to_errors);
  } else if (const auto* const interrupted = std::get_if<Interrupted>(&report)) {
    interrupted->again ? shutdown_.stop("interrupted again")
                       : shutdown_.wind_down("draining; a second Ctrl-C stops at once");
  } else if (const auto* const asked = std::get_if<Asked>(&report)) {
    requests_.hear(from, *asked);
  } else if (const auto* const packed = std::get_if<detail::PackedNote>(&report)) {
    broker_.hear(from, *packed);
  } else {
    editions_.hear(std::get<Offered>(std::move(report)));
  }
}

void Director::hear(const Record& replica, const detail::Answer& answer) {
  const ReplicaId id = replica.tally.id;
  if (std::holds_alternative<detail::Configured>(answer)) census_.advance(id, Stage::configured);
  if (std::holds_alternative<detail::Connected>(answer)) census_.advance(id, Stage::connected);
  if (std::holds_alternative<detail::Running>(answer)) census_.advance(id, Stage::running);
  if (start_up_.hear(replica, answer)) return;

  const auto say_once = [&](const std::string& text) {
    console_.say_once(replica.spec->name() + ": " + text,
                      label(replica) + replica.name + ": " + text);
  };
  if (const auto* const failed = std::get_if<detail::Failed>(&answer)) {
    if (scaler_.on_trial(id)) {
      scaler_.note_failure(id.device, replica.name + ": " + failed->text);
    } else {
      bad_input_ = bad_input_ || failed->bad_input || failed->drained;
    }
    say_once(failed->text);
  } else if (const auto* const warning = std::get_if<detail::Warning>(&answer)) {
    say_once("warning: " + warning->text);
  } else if (const auto* const ran_out = std::get_if<detail::RanOut>(&answer)) {
    runs_.note_ran_out(id, ran_out->run);
  } else if (const auto* const held_up = std::get_if<detail::HeldUp>(&answer)) {
    const std::optional<ReplicaId> slow = find_replica(topology_, herald_.state(), held_up->device);
    if (slow) scaler_.shares(slow->device).blame(held_up->replica);
  }
}

void Director::hear(const Crashed& crashed) {
  const Record& replica = census_[crashed.id];
  census_.advance(crashed.id, Stage::waiting);
  broker_.note_end(crashed.id, Stage::waiting);
  runs_.note_death(crashed.id);
  say(replica, crashed.text);
  for (const detail::MessageId& message : crashed.suspect) {
    if (!poisons_.count_try(replica.device(), message, replica.spec->max_tries)) continue;
    console_.say(describe(topology_, poisons_.set_aside().back()));
    herald_.decree(PutAside{replica.device(), message});
  }
}

void Director::hear(const Ended& ended) {
  const ReplicaId id = ended.tally.id;
  const RunState& state = herald_.state();
  const bool harmless = scaler_.on_trial(id) && ended.stage == Stage::failed;
  census_.note(ended.tally);
  broker_.note_end(id, ended.stage);
  runs_.note_death(id);
  if (!census_.advance(id, harmless ? Stage::stopped : ended.stage) || state.dismissing()) return;
  if (!ended.text.empty()) say(census_[id], ended.text);
  if (harmless) scaler_.note_failure(id.device, ended.text);
  // It is decreed after any drain: told first, a source stops before it sends much more to a
  // receiver that has gone.
  departures_.list.push_back({id, ended.streams_ended || harmless ? Fate::finished : Fate::failed});
  if (ended.streams_ended || harmless) return;

  failed_ = true;
  if (state.started()) return shutdown_.drain();
  // After a mistake in the topology the other constructors are heard out, to report all at once.
  if (state.configured() || !ended.bad_input) shutdown_.cancel();
}

std::string Director::label(const Record& replica) const {
  return root_.in_cluster ? "[" + census_.host_of(replica) + "] " : "";
}

void Director::say(const Record& replica, const std::string& text) {
  console_.say(label(replica) + text);
}

Clock::time_point Director::tick() {
  const RunState& state = herald_.state();
  const Clock::time_point muster = watch_muster();
  if (!state.dismissing() && reception_.complete() && !start_up_.advance(reception_.root_address()))
    shutdown_.cancel();
  if (state.configured() || state.dismissing()) console_.show(mistakes_.take());
  if (reception_.complete()) editions_.repeat();
  if (!departures_.list.empty()) herald_.decree(std::exchange(departures_, {}));
  if (root_.in_cluster && state.started() && state.ending == Ending::none &&
      census_.all_reached(Stage::running) && !std::exchange(said_running_, true)) {
    console_.say(fmt::format("running on {} hosts, in the domain {}", census_.hosts.size(),
                             root_.welcome.charter.domain));
  }
  const Clock::time_point errands = herald_.tick();
  // A table is in force from a frame that its senders have reached, and they are forgetting theirs.
  const bool starting = state.run_stage == detail::RunStage::start && state.ending == Ending::none;
  const Clock::time_point shares = starting ? Clock::time_point::max() : scaler_.tick();
  runs_.tick();
  return std::min({muster, errands, shares, requests_.tick(), shutdown_.tick(),
                   progress_line_.tick(), watch_.tick(),
                   web_ ? web_->tick() : Clock::time_point::max()});
}

Outcome Director::outcome() {
  console_.show(mistakes_.take());
  console_.erase_line();
  Outcome outcome{topology_, census_, poisons_.set_aside(), add_up(topology_, census_), watch_};
  outcome.seconds = std::chrono::duration<double>(Clock::now() - began_).count();
  outcome.runs = runs_.conclude();
  outcome.started = herald_.state().started();
  if (bad_input_ || mistakes_.any()) {
    outcome.exit_status = 2;
  } else if (failed_ || herald_.state().ending == Ending::stopped || outcome.totals.lost > 0) {
    outcome.exit_status = 1;
  }
  return outcome;
}

}  // namespace tailrace::runner

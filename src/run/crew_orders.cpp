// What each decree means for the replicas that are alive. A later life gets it from the run's
// state.

#include <algorithm>

#include "run/crew.hpp"

namespace tailrace::runner {
namespace {

/// How long a device has to end by itself once its start-up is cancelled.
constexpr std::chrono::seconds cancel_grace{2};
/// A device that takes longer may be paused, and is shown with its last known figures.
constexpr std::chrono::milliseconds usage_wait{200};

}  // namespace

void Crew::obey(const Decree& decree) {
  if (const auto* const departures = std::get_if<Departures>(&decree)) {
    for (const auto& [id, fate] : departures->list) {
      const detail::PeerGone gone{topology_.devices[id.device].replica_name(id.replica), fate};
      tell_senders(id.device, gone);
      tell_receivers(id.device, gone);
    }
  } else if (const auto* const wind = std::get_if<WindUp>(&decree)) {
    wind_up(wind->ending);
  } else if (const auto* const pause = std::get_if<PauseRun>(&decree)) {
    begin_errand(decree, pause->errand, detail::Pause{pause->errand, pause->paused});
  } else if (const auto* const option = std::get_if<TryOption>(&decree)) {
    begin_errand(decree, option->errand,
                 detail::SetOption{option->errand, option->change.key, option->change.setting});
  } else if (const auto* const keep = std::get_if<KeepOption>(&decree)) {
    const auto& [errand, device, change] = keep->tried;
    for (Replica& replica : replicas_) {
      // It was started in between, with the old value.
      if (!concerns(keep->tried, replica.id(), topology_, state_) || replica.was_told(errand))
        continue;
      replica.tell(detail::SetOption{0, change.key, change.setting});
    }
  } else if (const auto* const aside = std::get_if<PutAside>(&decree)) {
    tell(aside->device, detail::SetAside{aside->message});
  } else if (const auto* const grow = std::get_if<Grow>(&decree)) {
    const auto replicas = static_cast<std::uint32_t>(state_.devices[grow->device].hosts.size());
    tell_receivers(grow->device, detail::Resize{topology_.devices[grow->device].name(), replicas});
    hire(grow->device, replicas - static_cast<std::uint32_t>(grow->hosts.size()));
  } else if (const auto* const hold = std::get_if<Hold>(&decree)) {
    begin_errand(decree, hold->errand,
                 detail::HoldFrames{hold->errand, topology_.devices[hold->device].name()});
  } else if (const auto* const shares = std::get_if<Reshare>(&decree)) {
    reshare(*shares);
  } else if (const auto* const survey = std::get_if<Survey>(&decree)) {
    begin_errand(decree, survey->errand, detail::AskUsage{});
  } else if (const auto* const take = std::get_if<TakeStep>(&decree)) {
    if (take->step.errand != 0) begin_errand(decree, take->step.errand, take->step);
  } else if (const auto* const packed = std::get_if<detail::PackedNote>(&decree)) {
    spawner_.obey(*packed);
  }
}

void Crew::tell(std::uint32_t device, const detail::Order& order) {
  for (Replica& replica : replicas_) {
    if (replica.id().device == device) replica.tell(order);
  }
}

void Crew::tell_senders(std::uint32_t device, const detail::Order& order) {
  for (const std::uint32_t sender : topology_.senders_of(device)) tell(sender, order);
}

void Crew::tell_receivers(std::uint32_t device, const detail::Order& order) {
  for (const std::uint32_t receiver : topology_.receivers_of(device)) tell(receiver, order);
}

void Crew::wind_up(Ending ending) {
  kill_at_ = ending == Ending::cancelled ? Clock::now() + cancel_grace : Clock::time_point::max();
  for (Replica& replica : replicas_) {
    if (ending == Ending::draining) replica.tell(detail::Drain{});
    if (ending == Ending::cancelled) replica.hang_up();
    if (ending == Ending::stopped) replica.kill();
  }
}

void Crew::reshare(const Reshare& decree) {
  const DeviceSpec& spec = topology_.devices[decree.device];
  tell_senders(decree.device, detail::Resize{spec.name(), decree.admitted});
  // One that failed to start was gone before its senders knew of it.
  for (const auto& [replica, fate] : state_.devices[decree.device].gone) {
    if (replica >= spec.replicas)
      tell_senders(decree.device, detail::PeerGone{spec.replica_name(replica), fate});
  }
  tell_senders(decree.device, detail::ShareFrames{spec.name(), decree.tables, decree.keep});
  if (!decree.retired.empty()) tell_senders(decree.device, retirement(spec, decree.retired));
  for (Replica& replica : replicas_) {
    if (replica.id().device == decree.device &&
        std::ranges::count(decree.retired, replica.id().replica) != 0) {
      replica.note_retired();
    }
  }
}

void Crew::begin_errand(const Decree& decree, std::uint64_t number, const detail::Order& order) {
  const bool survey = std::holds_alternative<Survey>(decree);
  Errand errand{decree};
  if (survey) errand.due = Clock::now() + usage_wait;
  for (Replica& replica : replicas_) {
    const bool for_it = concerns(decree, replica.id(), topology_, state_);
    // Until the constructors have run, nobody knows which devices are sources.
    if (!for_it && (state_.configured() || !std::holds_alternative<PauseRun>(decree))) continue;
    // One that is starting has yet to get what its last life left, so it would drain too soon.
    const auto* const step = std::get_if<detail::RunStep>(&order);
    if (step != nullptr && step->stage >= detail::RunStage::drain &&
        replica.stage() < Stage::running)
      continue;
    replica.tell(order);
    // Its engine answers these at any time, but its own thread does not before it runs.
    const bool prompt = survey || std::holds_alternative<Hold>(decree);
    if (for_it && replica.alive() &&
        replica.stage() >= (prompt ? Stage::connecting : Stage::running)) {
      errand.owing.insert(&replica);
    }
  }
  errands_.emplace(number, std::move(errand));
}

Clock::time_point Crew::finish_errands() {
  Clock::time_point next = Clock::time_point::max();
  for (auto entry = errands_.begin(); entry != errands_.end();) {
    const auto& [number, errand] = *entry;
    if (!errand.owing.empty() && Clock::now() < errand.due) {
      next = std::min(next, errand.due);
      ++entry;
      continue;
    }
    if (const auto* const survey = std::get_if<Survey>(&errand.decree))
      report(Tallies{tallies(survey->with_sockets)});
    detail::tree::Answer done{number, errand.refusal};
    for (const Replica& replica : replicas_) {
      const std::uint64_t reached = replica.counters().frames_reached.get();
      if (reached == 0 || replica.counters().run.get() != state_.run.number ||
          !concerns(errand.decree, replica.id(), topology_, state_))
        continue;
      done.highest = std::max(done.highest, reached);
      if (!replica.ended()) done.lowest = std::min(done.lowest, reached);
    }
    tree_.answer(std::move(done));
    entry = errands_.erase(entry);
  }
  return next;
}

}  // namespace tailrace::runner

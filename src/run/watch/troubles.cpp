#include "run/watch/troubles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tailrace/options.hpp>
#include <utility>

namespace tailrace::runner {
namespace {

bool waits_for_receivers(Activity activity) {
  return activity == Activity::credit || activity == Activity::memory ||
         activity == Activity::delivery;
}

/// How long the replica may go on waiting for input, and then pass on what it holds all the same.
/// Only a stock device's is known here, and the default is shorter than any patience.
std::chrono::nanoseconds timeout_ahead(const Topology& topology, const Record& replica) {
  const DeviceSpec& spec = *replica.spec;
  const auto option = spec.options.find("timeout");
  if (replica.tally.activity != Activity::idle || option == spec.options.end() ||
      !(spec.is("builder") || spec.is("merger")))
    return {};
  // What would be sent again is not counted as in hand.
  const bool may_hold =
      replica.counters.in_hand.get() != 0 ||
      std::ranges::any_of(topology.inputs_of(replica.device()), &ChannelSpec::at_least_once);
  std::chrono::nanoseconds timeout{};
  if (may_hold) detail::parse_option(option->second.values.front(), timeout);
  return timeout;
}

std::string in_seconds(std::chrono::nanoseconds time) {
  return fmt::format("{:.0f} s", std::chrono::duration<double>(time).count());
}

std::string describe_wait(const Record& replica) {
  switch (replica.tally.activity) {
    case Activity::idle: return replica.name + " waits for input";
    case Activity::memory: return replica.name + " waits for memory";
    case Activity::delivery: return replica.name + " waits for its last messages to be delivered";
    default: return replica.name + " waits to send";
  }
}

}  // namespace

std::chrono::nanoseconds Troubles::still_for(ReplicaId id) const {
  const std::uint64_t now = census_[id].counters.running_ns.get();
  return std::chrono::nanoseconds(now - std::min(now, still_.at(id).since_ns));
}

std::vector<Trouble> Troubles::look(const RunState& state) {
  std::vector<Trouble> troubles;
  for (const auto& [id, replica] : census_.records()) {
    const Stillness now{replica.counters.progress(), replica.tally.activity,
                        replica.counters.running_ns.get()};
    Stillness& still = still_[id];
    if (still.progress != now.progress || still.activity != now.activity) still = now;
    const std::chrono::nanoseconds lasted = still_for(id);
    if (lasted < patience_) continue;
    const auto note = [&](const char* kind, const char* what) {
      troubles.push_back(
          {kind, id, lasted, fmt::format("{} {} for {}", replica.name, what, in_seconds(lasted))});
    };
    // A source may well wait for its hardware in produce().
    const bool takes_input =
        !topology_.is_source(id.device) && !state.devices[id.device].brief.produces;
    if (now.activity == Activity::stopped) {
      note("stopped", "has been stopped by a signal");
    } else if (takes_input && now.activity == Activity::busy) {
      note("stuck", "has stopped taking input: it has been in its own code");
    } else if (takes_input && now.activity == Activity::paced) {
      note("stuck",
           "has stopped taking input: it has been waiting for its own descriptor or timer");
    } else if (takes_input && now.activity == Activity::outside) {
      note("stuck",
           "has stopped taking input: it has been waiting for a peer outside the topology");
    }
  }
  if (!state.paused) describe_deadlock(troubles);
  return troubles;
}

/// The devices whose replicas all wait, and only for such devices. Those that have ended count.
DeviceSet Troubles::find_deadlocked() const {
  DeviceSet dead(topology_.devices.size(), true);
  for (const auto& [id, replica] : census_.records()) {
    const Activity activity = replica.tally.activity;
    const bool waits = waits_for_receivers(activity) ||
                       (activity == Activity::idle && !topology_.is_source(id.device));
    if (replica.ended()) continue;
    if (!waits || still_for(id) - patience_ < timeout_ahead(topology_, replica))
      dead[id.device] = false;
  }
  for (bool changed = true; std::exchange(changed, false);) {
    DeviceSet alive = dead;
    alive.flip();
    const DeviceSet feeds_living = topology_.upstream_of(alive);
    const auto sender_lives = [&](const ChannelSpec& channel) {
      return !dead[channel.from.device];
    };
    for (const auto& [id, replica] : census_.records()) {
      if (replica.ended() || !dead[id.device]) continue;
      // Any of its senders might end a wait for input, and any device below it the other waits.
      if (replica.tally.activity == Activity::idle
              ? std::ranges::any_of(topology_.inputs_of(id.device), sender_lives)
              : feeds_living[id.device]) {
        dead[id.device] = false;
        changed = true;
      }
    }
  }
  return dead;
}

void Troubles::describe_deadlock(std::vector<Trouble>& troubles) const {
  const auto has_waited = [&](const auto& entry) {
    return waits_for_receivers(entry.second.tally.activity) && still_for(entry.first) >= patience_;
  };
  if (std::ranges::none_of(census_.records(), has_waited)) return;
  const DeviceSet dead = find_deadlocked();
  const auto first = std::ranges::find_if(census_.records(), [&](const auto& entry) {
    return dead[entry.first.device] && has_waited(entry);
  });
  if (first == census_.records().end()) return;

  constexpr std::size_t most_named = 6;
  DeviceSet named(dead.size());
  std::size_t count = 0;
  std::string waits;
  std::chrono::nanoseconds lasted = still_for(first->first);
  for (const auto& [id, replica] : census_.records()) {
    if (!dead[id.device] || replica.ended()) continue;
    lasted = std::min(lasted, still_for(id));
    if (named[id.device]) continue;
    named[id.device] = true;
    if (++count <= most_named) waits += (count == 1 ? "" : ", ") + describe_wait(replica);
  }
  if (count > most_named) waits += fmt::format(", and {} more devices wait", count - most_named);
  troubles.push_back(
      {"deadlock", first->first, lasted,
       fmt::format("the run has been deadlocked for {}: {}", in_seconds(lasted), waits)});
}

}  // namespace tailrace::runner

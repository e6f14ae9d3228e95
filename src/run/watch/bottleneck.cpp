// Being busy does not make a device the bottleneck: it must also be in somebody's way. So the
// suspects are the devices below a sender that is held up, and those with a backlog that soon will
// hold one up. If none of them is busy, either nobody is held up, and a source sets the pace, or a
// sender waits while all below it are idle, and then its pool or its link is the limit.
//
// The thresholds are wide, since on a crowded host every wait includes a wait for a core.

#include "run/watch/bottleneck.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::runner {
namespace {

// Shares of the time.
constexpr double negligible = 0.1;
constexpr double noticeable = 0.2;
constexpr double half = 0.5;
constexpr double nearly_all = 0.75;
/// A source that keeps its pace always seems fully taken up, so a device with a backlog goes first.
constexpr double weight_of_pace = 0.8;

std::string of_the_time(double share) {
  return fmt::format("{:.0f}% of the time", 100 * std::min(share, 1.0));
}

/// Marks the receiver of that channel, and every device below it. It follows no channel that
/// drops, since such a one holds nobody up.
void mark_below(const Topology& topology, std::size_t channel, DeviceSet& marks) {
  const ChannelSpec& spec = topology.channels[channel];
  if (marks[spec.to.device] || spec.overflow != Overflow::block) return;
  marks[spec.to.device] = true;
  for (const std::size_t next : topology.devices[spec.to.device].outputs)
    mark_below(topology, next, marks);
}

class Inquiry {
 public:
  Inquiry(const Topology& topology, const Census& census, const RunState& state, Stretch stretch)
      : topology_(topology), census_(census), state_(state), stretch_(std::move(stretch)) {
    leave_out_pauses();
    sum_up_devices();
    find_suspects();
  }

  Bottleneck conclude() const {
    const Suspect holder = busiest(in_the_way_);
    if (holder.score >= nearly_all) return blame_device(holder.id);
    const Suspect source = slowest_source();
    if (std::optional<Bottleneck> choke = find_choke(source)) return *choke;
    const Suspect suspect = busiest(suspected_);
    return suspect.score > source.score ? blame_device(suspect.id) : blame_source(source.id);
  }

 private:
  /// The most of any replica of a device, but for `least_idle`.
  struct Extremes {
    double own = 0, held_up = 0, running = 0, idle = 0, least_idle = 1;
  };
  struct Suspect {
    ReplicaId id{};
    double score = -1;
  };

  void leave_out_pauses() {
    double rest = 0;
    for (const auto& [id, load] : stretch_) {
      if (topology_.is_source(id.device)) rest = std::max(rest, load.resting);
    }
    for (auto& [id, load] : stretch_) {
      const double rested =
          topology_.is_source(id.device) ? load.resting : std::min(load.idle, rest);
      load.idle -= rested;
      load.running -= rested;
    }
    double longest = 0;
    for (const auto& [id, load] : stretch_)
      longest = std::max({longest, load.running, load.halted});
    if (longest <= 0) return;
    for (auto& [id, load] : stretch_) {
      for (double* const share : {&load.running, &load.busy, &load.idle, &load.paced, &load.credit,
                                  &load.memory, &load.delivery, &load.outside, &load.halted}) {
        *share /= longest;
      }
      for (EndLoad& end : load.ends) end.blocked /= longest;
    }
  }

  void sum_up_devices() {
    for (const auto& [id, load] : stretch_) {
      if (load.running + load.halted == 0) continue;
      Extremes& device = devices_[id.device];
      device = {std::max(device.own, load.own()), std::max(device.held_up, load.held_up()),
                std::max(device.running, load.running), std::max(device.idle, load.idle),
                std::min(device.least_idle, load.idle)};
    }
  }

  /// Marks the devices that a replica's waits may be for.
  void mark_awaited(ReplicaId id, DeviceSet& marks) const {
    const Load& load = stretch_.at(id);
    const std::vector<std::size_t>& ends = topology_.devices[id.device].ends;
    // Memory and deliveries are owed by those behind a dropping channel too.
    if (load.memory + load.delivery >= load.credit) {
      const DeviceSet below = topology_.downstream_of(id.device);
      for (std::size_t device = 0; device < marks.size(); ++device)
        marks[device] = marks[device] || below[device];
    }
    for (std::size_t end = 0; end < ends.size(); ++end) {
      if (load.ends[end].blocked > negligible * load.held_up())
        mark_below(topology_, ends[end], marks);
    }
  }

  void find_suspects() {
    DeviceSet can_block(devices_.size());
    for (const auto& [id, load] : stretch_) {
      if (load.held_up() >= noticeable) mark_awaited(id, in_the_way_);
      if (!topology_.is_source(id.device)) continue;
      for (const std::size_t channel : topology_.devices[id.device].outputs)
        mark_below(topology_, channel, can_block);
    }
    for (std::size_t device = 0; device < devices_.size(); ++device) {
      if (topology_.is_source(device)) continue;
      // The replicas on a push channel stand in for each other, so they have a backlog only
      // together.
      double idle = devices_[device].idle;
      double fed = 0;
      for (const std::size_t index : topology_.devices[device].inputs) {
        const ChannelSpec& channel = topology_.channels[index];
        if (channel.pattern != detail::Pattern::push) idle = devices_[device].least_idle;
        fed = std::max(fed, devices_[channel.from.device].running);
      }
      const bool outlasts_senders = devices_[device].running - fed >= noticeable;
      suspected_[device] =
          in_the_way_[device] || (can_block[device] && idle < negligible) || outlasts_senders;
    }
  }

  Suspect busiest(const DeviceSet& among) const {
    Suspect best;
    for (const auto& [id, load] : stretch_) {
      // While its fellows are held up, more speed here would only make it wait with them.
      const double others_wait = std::max(devices_[id.device].held_up - load.held_up(), 0.0);
      const double score = load.own() * (1 - std::min(others_wait, 1.0));
      if (among[id.device] && score > best.score) best = {id, score};
    }
    return best;
  }

  double score_of_source(ReplicaId id) const {
    const bool apart = topology_.devices[id.device].outputs.empty() && !topology_.channels.empty();
    const Load& load = stretch_.at(id);
    if (!topology_.is_source(id.device) || apart) return -1;
    return load.own() - load.paced + weight_of_pace * (load.paced + load.idle);
  }

  /// Of those that nothing holds up, the one that is furthest behind.
  Suspect slowest_source() const {
    Suspect best{stretch_.begin()->first};
    for (const auto& [id, load] : stretch_) {
      if (const double score = score_of_source(id); score > best.score) best = {id, score};
    }
    const auto reached = [&](ReplicaId id) {
      const detail::Counters& counters = census_[id].counters;
      return std::max(counters.highest_frame.get(), counters.resume_frame.get());
    };
    for (const auto& [id, load] : stretch_) {
      if (score_of_source(id) >= (1 - negligible) * best.score && reached(id) < reached(best.id))
        best.id = id;
    }
    return best;
  }

  /// The lowest sender that waits though nobody below it is busy.
  std::optional<Bottleneck> find_choke(const Suspect& source) const {
    const auto feeds_builder = [&](ReplicaId id) {
      return state_.devices[id.device].brief.follows_stalls;
    };
    for (const auto& [id, load] : stretch_) {
      // A builder keeps the sources that are ahead waiting for one that is not.
      if (load.held_up() < half ||
          (source.score >= half && feeds_builder(source.id) && feeds_builder(id)))
        continue;
      DeviceSet below(devices_.size());
      mark_awaited(id, below);
      bool explained = load.held_up() < devices_[id.device].held_up;
      for (std::size_t device = 0; device < below.size(); ++device) {
        explained |= below[device] &&
                     (devices_[device].own >= noticeable || devices_[device].held_up >= half);
      }
      if (!explained) return blame_choke(id, load);
    }
    return std::nullopt;
  }

  Bottleneck blame_choke(ReplicaId id, const Load& load) const {
    if (load.memory > load.credit + load.delivery) {
      return {census_[id].name, "memory",
              fmt::format("waiting for memory {}, though no device below it is busy; its `memory` "
                          "is too small, or one of them keeps its buffers",
                          of_the_time(load.memory))};
    }
    const auto worst = std::ranges::max_element(load.ends, {}, &EndLoad::blocked);
    const std::string whom =
        worst == load.ends.end() || worst->blocked == 0
            ? "its receivers"
            : topology_.name_of(
                  topology_.channels[topology_.devices[id.device].ends[worst - load.ends.begin()]]
                      .to);
    return {census_[id].name, "link",
            fmt::format("waiting to reach {} {}, though no device below it is busy; the limit is "
                        "the network, the channel's `window` or a lack of cores",
                        whom, of_the_time(load.held_up()))};
  }

  static std::pair<const char*, std::string> own_cause(const Load& load) {
    const double most = std::max({load.busy, load.paced, load.outside, load.halted});
    if (most == load.busy) return {"busy", "busy " + of_the_time(most)};
    if (most == load.halted) return {"halted", "stopped or being restarted " + of_the_time(most)};
    if (most == load.paced)
      return {"pace", "waiting for its own descriptor or timer " + of_the_time(most)};
    return {"outside", "waiting for a peer outside the topology " + of_the_time(most)};
  }

  /// Of the replicas that are about as busy as that one, it names the slowest.
  Bottleneck blame_device(ReplicaId chosen) const {
    const auto cost = [](const Load& load) { return load.own() / (load.messages_in + 1e-9); };
    const double enough = (1 - negligible) * stretch_.at(chosen).own();
    std::size_t replicas = 0;
    for (const auto& [id, load] : stretch_) {
      if (id.device != chosen.device || load.own() < enough) continue;
      ++replicas;
      if (cost(load) > cost(stretch_.at(chosen))) chosen = id;
    }
    auto [cause, reason] = own_cause(stretch_.at(chosen));
    if (replicas > 1) reason += fmt::format(", the slowest of {} such replicas", replicas);
    return {census_[chosen].name, cause, reason + waiters_for(chosen.device)};
  }

  /// The sender that has waited longest on a channel to that device.
  std::string waiters_for(std::size_t device) const {
    Suspect worst{.score = noticeable};
    bool found = false;
    for (const auto& [id, load] : stretch_) {
      for (std::size_t end = 0; end < load.ends.size(); ++end) {
        const bool leads_there =
            topology_.channels[topology_.devices[id.device].ends[end]].to.device == device;
        if (!leads_there || load.ends[end].blocked <= worst.score) continue;
        worst = {id, load.ends[end].blocked};
        found = true;
      }
    }
    return found ? fmt::format("; {} waits for it {}", census_[worst.id].name,
                               of_the_time(worst.score))
                 : "";
  }

  Bottleneck blame_source(ReplicaId id) const {
    const Load& load = stretch_.at(id);
    if (const double waiting = load.idle + load.paced; waiting > load.own() - load.paced)
      return {census_[id].name, "pace",
              "a source, waiting for its pace or its data " + of_the_time(waiting)};
    const auto [cause, reason] = own_cause(load);
    return {census_[id].name, cause, "a source, " + reason};
  }

  const Topology& topology_;
  const Census& census_;
  const RunState& state_;
  Stretch stretch_;
  std::vector<Extremes> devices_ = std::vector<Extremes>(topology_.devices.size());
  DeviceSet in_the_way_ = DeviceSet(devices_.size());
  DeviceSet suspected_ = in_the_way_;
};

}  // namespace

Bottleneck find_bottleneck(const Topology& topology, const Census& census, const RunState& state,
                           Stretch stretch) {
  return Inquiry(topology, census, state, std::move(stretch)).conclude();
}

}  // namespace tailrace::runner

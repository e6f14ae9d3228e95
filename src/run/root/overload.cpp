#include "run/root/overload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

namespace tailrace::runner {
namespace {

std::uint64_t growth(std::uint64_t before, std::uint64_t now) {
  return now - std::min(now, before);
}

}  // namespace

DeadTime dead_time_of(const detail::Counters& counters, SourceTime since) {
  const auto dead = static_cast<double>(growth(since.dead_ns, counters.dead_ns.get()));
  const auto whole = static_cast<double>(growth(since.in_runs_ns, counters.source_ns.get()));
  return {dead / 1e9, dead == 0 ? 0 : dead / std::max(whole, dead)};
}

Overload overload_of(const detail::Counters& counters) {
  return {counters.frames_shed.get() + counters.frames_dropped.get(),
          counters.clock_jumps.get() + counters.strays_found.get(), dead_time_of(counters)};
}

Overload total_overload(const Topology& topology, const Census& census) {
  Overload total;
  // Every replica of a builder hears of every drop, and sees every stray.
  std::vector<std::uint64_t> dropped(topology.devices.size());
  std::vector<std::uint64_t> strays(topology.devices.size());
  std::set<std::uint32_t> shedders;
  for (const auto& [id, replica] : census.records()) {
    const detail::Counters& counters = replica.counters;
    dropped[id.device] = std::max(dropped[id.device], counters.frames_dropped.get());
    strays[id.device] = std::max(strays[id.device], counters.strays_found.get());
    if (counters.frames_shed.get() != 0) shedders.insert(id.device);
    total.clock_jumps += counters.clock_jumps.get();
    if (const DeadTime dead = dead_time_of(counters); dead.seconds > total.dead.seconds) {
      total.dead = dead;
      total.deadest = replica.name;
    }
  }
  // So does every builder downstream of another, and every other one that the same source feeds.
  // Of those, the one that has heard of the most is counted.
  DeviceSet outdone(dropped.size());
  for (const std::uint32_t shedder : shedders) {
    const DeviceSet hearers = topology.downstream_of(shedder);
    std::pair<std::uint64_t, std::size_t> most{};
    for (std::size_t device = 0; device < dropped.size(); ++device) {
      if (hearers[device]) most = std::max(most, {dropped[device], device});
    }
    for (std::size_t device = 0; device < dropped.size(); ++device) {
      if (hearers[device] && device != most.second) outdone[device] = true;
    }
  }
  for (std::size_t device = 0; device < dropped.size(); ++device) {
    total.clock_jumps += strays[device];
    if (!outdone[device]) total.frames_dropped += dropped[device];
  }
  return total;
}

Overload OverloadLaps::lap(const Topology& topology, const Census& census) {
  const Overload now = total_overload(topology, census);
  Overload own{growth(before_.frames_dropped, now.frames_dropped),
               growth(before_.clock_jumps, now.clock_jumps)};
  before_ = now;
  for (const auto& [id, replica] : census.records()) {
    const detail::Counters& counters = replica.counters;
    const SourceTime since =
        std::exchange(times_[id], {counters.source_ns.get(), counters.dead_ns.get()});
    if (const DeadTime dead = dead_time_of(counters, since); dead.seconds > own.dead.seconds) {
      own.dead = dead;
      own.deadest = replica.name;
    }
  }
  return own;
}

std::vector<std::string> overload_remarks(const Overload& overload) {
  std::vector<std::string> remarks;
  if (overload.frames_dropped != 0) {
    remarks.push_back(fmt::format("frames dropped by overload: {}", overload.frames_dropped));
  }
  if (overload.dead.seconds >= 0.005) {
    remarks.push_back(fmt::format("dead time: {:.2f} s, {:.1f}% of the run, at {}",
                                  overload.dead.seconds, 100 * overload.dead.fraction,
                                  overload.deadest));
  }
  if (overload.clock_jumps != 0)
    remarks.push_back(fmt::format("clock jumps: {}", overload.clock_jumps));
  return remarks;
}

}  // namespace tailrace::runner

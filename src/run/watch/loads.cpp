#include "run/watch/loads.hpp"

#include <algorithm>

namespace tailrace::runner {
namespace {

Load load_of(const Record& replica) {
  const detail::Counters& counters = replica.counters;
  const auto seconds = [](std::uint64_t ns) { return 1e-9 * static_cast<double>(ns); };
  const auto count = [](const detail::Counter& counter) {
    return static_cast<double>(counter.get());
  };
  Load load;
  load.running = seconds(counters.running_ns.get());
  load.busy = seconds(replica.busy_ns());
  load.paced = seconds(counters.paced_ns.get());
  load.idle = std::max(seconds(counters.idle_ns.get()) - load.paced, 0.0);
  load.credit = seconds(counters.credit_ns.get());
  load.memory = seconds(counters.memory_ns.get());
  load.delivery = seconds(counters.delivery_ns.get());
  load.outside = seconds(counters.outside_ns.get());
  load.resting = seconds(counters.resting_ns.get());
  load.messages_in = count(counters.messages_in);
  load.messages_out = count(counters.messages_out);
  load.bytes_in = count(counters.bytes_in);
  load.bytes_out = count(counters.bytes_out);
  for (const detail::ChannelCounters& end : replica.channels)
    load.ends.push_back({count(end.messages), count(end.bytes), seconds(end.blocked_ns.get())});
  return load;
}

/// `earlier` may be empty.
Load rate_of(const Load& earlier, Load load, double seconds) {
  const auto rate = [&](double& value, double before) {
    value = seconds > 0 ? std::max(value - before, 0.0) / seconds : 0;
  };
  for (double Load::* const member :
       {&Load::running, &Load::busy, &Load::idle, &Load::paced, &Load::credit, &Load::memory,
        &Load::delivery, &Load::outside, &Load::resting, &Load::messages_in, &Load::messages_out,
        &Load::bytes_in, &Load::bytes_out}) {
    rate(load.*member, earlier.*member);
  }
  for (std::size_t end = 0; end < load.ends.size(); ++end) {
    const EndLoad before = earlier.ends.empty() ? EndLoad{} : earlier.ends[end];
    rate(load.ends[end].messages, before.messages);
    rate(load.ends[end].bytes, before.bytes);
    rate(load.ends[end].blocked, before.blocked);
  }
  return load;
}

}  // namespace

void Load::halt(double share) noexcept {
  halted = share;
  for (double* const wait : {&idle, &credit, &memory, &delivery, &paced, &outside, &busy}) {
    const double taken = std::min(*wait, share);
    *wait -= taken;
    share -= taken;
  }
  resting = std::min(resting, idle);
}

Reading::Reading(const Topology& topology, const Census& census,
                 const std::map<ReplicaId, double>& stopped)
    : channels(add_up_channels(topology, census)) {
  const Clock::time_point now = Clock::now();
  for (const auto& [id, replica] : census.records()) {
    // One that is not running has done nothing since it was last heard of.
    const bool running = replica.tally.activity != Activity::none;
    replicas[id] = {running ? replica.heard : now, load_of(replica),
                    std::chrono::duration<double>(replica.outages(now)).count()};
  }
  for (const auto& [id, seconds] : stopped) replicas.at(id).halted += seconds;
}

Stretch between(const Reading& earlier, const Reading& later) {
  Stretch stretch;
  for (const auto& [id, now] : later.replicas) {
    const auto before = earlier.replicas.find(id);
    if (before == earlier.replicas.end()) {
      stretch[id] = rate_of({}, now.load, now.load.running);
      continue;
    }
    const double passed = std::chrono::duration<double>(now.heard - before->second.heard).count();
    const Load& then = before->second.load;
    // Whoever ran all the time has the better clock.
    const double ran = now.load.running - then.running;
    stretch[id] = rate_of(then, now.load, ran > 0.8 * passed ? ran : passed);
  }
  return stretch;
}

Stretch whole_run(const Reading& first, const Reading& last) {
  const Reading::Replica unborn;
  const auto at_first = [&](ReplicaId id) -> const Reading::Replica& {
    const auto found = first.replicas.find(id);
    return found == first.replicas.end() ? unborn : found->second;
  };
  double seconds = 0;
  for (const auto& [id, now] : last.replicas)
    seconds = std::max(seconds, now.load.running - at_first(id).load.running);
  Stretch stretch;
  for (const auto& [id, now] : last.replicas) {
    stretch[id] = rate_of(at_first(id).load, now.load, seconds);
    if (seconds > 0) stretch[id].halt((now.halted - at_first(id).halted) / seconds);
  }
  return stretch;
}

}  // namespace tailrace::runner

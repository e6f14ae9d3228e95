#include "run/root/outcome.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "run/root/intake.hpp"

namespace tailrace::runner {
namespace {

struct Frames {
  std::uint64_t complete = 0;
  std::uint64_t incomplete = 0;
  bool may_repeat = false;

  std::uint64_t all() const noexcept { return complete + incomplete; }
  void add(const Frames& more) noexcept {
    complete += more.complete;
    incomplete += more.incomplete;
  }
};

Frames count_frames(const Topology& topology, const Census& census, bool restarted) {
  std::vector<Frames> built(topology.devices.size());
  std::vector<Frames> recorded(topology.devices.size());
  for (const auto& [id, replica] : census.records()) {
    const detail::Counters& counters = replica.counters;
    built[replica.device()].add({counters.frames_complete.get(), counters.frames_incomplete.get()});
    recorded[replica.device()].add(
        {counters.recorded_complete.get(), counters.recorded_incomplete.get()});
  }

  DeviceSet builders(built.size());
  for (std::size_t device = 0; device < built.size(); ++device)
    builders[device] = built[device].all() > 0;
  const DeviceSet built_again = topology.upstream_of(builders);
  Frames frames;
  for (std::size_t device = 0; device < built.size(); ++device) {
    if (!built_again[device]) frames.add(built[device]);
  }
  // A builder counts a frame again when a crash repeats it, and a replayed frame has no builder.
  frames.may_repeat = restarted && frames.all() > 0;
  const Frames fullest = std::ranges::max(recorded, {}, &Frames::all);
  return fullest.all() > 0 && (restarted || frames.all() == 0) ? fullest : frames;
}

}  // namespace

detail::IntakeCounters RunRecord::own_intake() const {
  detail::IntakeCounters own{};
  for (const auto& [name, counter] : detail::intake_counters) {
    const std::uint64_t total = (after.intake.*counter).get();
    (own.*counter).set(total - std::min(total, (before.intake.*counter).get()));
  }
  return own;
}

Totals add_up(const Topology& topology, const Census& census) {
  Totals totals;
  std::uint64_t entrusted = 0;
  std::uint64_t collected = 0;
  for (const auto& [id, replica] : census.records()) {
    const detail::Counters& counters = replica.counters;
    totals.lost += replica.tally.lost;
    entrusted += counters.entrusted.get();
    collected += counters.collected.get();
    totals.dropped += counters.dropped.get();
    totals.restarts += replica.tally.restarts;
    totals.late_parts += counters.late_parts.get();
    totals.unexpected_parts += counters.unexpected_parts.get();
    totals.out_of_order += counters.out_of_order.get();
    totals.unconnected += counters.unconnected.get();
    if (topology.is_source(id.device)) totals.bytes_produced += counters.bytes_out.get();
  }
  for (const auto& [rank, host] : census.hosts) totals.hosts_lost += host.lost ? 1 : 0;
  totals.lost += entrusted - std::min(entrusted, collected);
  const Frames frames = count_frames(topology, census, totals.restarts + totals.hosts_lost > 0);
  totals.complete_frames = frames.complete;
  totals.incomplete_frames = frames.incomplete;
  totals.frames_may_repeat = frames.may_repeat;
  totals.intake = total_intake(census);
  return totals;
}

std::string describe(const Topology& topology, const Poison& poison) {
  return fmt::format("set aside source {}, frame {}, index {}, which crashed {} {}",
                     poison.message.source, poison.message.frame, poison.message.index,
                     topology.devices[poison.device].name(),
                     poison.tries == 1 ? "once" : fmt::format("{} times", poison.tries));
}

}  // namespace tailrace::runner

#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "run/restart.hpp"
#include "run/root/census.hpp"
#include "run/root/overload.hpp"
#include "run/watch/bottleneck.hpp"

namespace tailrace::runner {

class Watch;

struct Totals {
  std::uint64_t complete_frames = 0;
  std::uint64_t incomplete_frames = 0;
  bool frames_may_repeat = false;  ///< They are the builders' counts, and something crashed.
  std::uint64_t lost = 0;
  std::uint64_t dropped = 0;
  std::uint64_t restarts = 0;
  std::uint64_t hosts_lost = 0;
  std::uint64_t late_parts = 0;
  std::uint64_t unexpected_parts = 0;
  std::uint64_t out_of_order = 0;
  std::uint64_t unconnected = 0;
  std::uint64_t bytes_produced = 0;  ///< By the devices that no channel leads to.
  detail::IntakeCounters intake{};
};

Totals add_up(const Topology& topology, const Census& census);

/// One numbered run.
struct RunRecord {
  std::uint64_t number = 0;
  std::uint64_t started_ns = 0;
  double seconds = 0;
  Totals before;
  Totals after;
  Bottleneck bottleneck;
  Overload overload;

  std::uint64_t own(std::uint64_t Totals::* count) const noexcept {
    return after.*count - std::min(after.*count, before.*count);
  }
  detail::IntakeCounters own_intake() const;
};

/// All that is known of a run that has ended.
struct Outcome {
  const Topology& topology;
  const Census& census;
  const std::vector<Poison>& set_aside;
  Totals totals;
  const Watch& watch;
  double seconds = 0;
  bool started = false;
  int exit_status = 0;
  std::vector<RunRecord> runs{};
};

/// A sentence that says what was set aside, and why.
std::string describe(const Topology& topology, const Poison& poison);

}  // namespace tailrace::runner

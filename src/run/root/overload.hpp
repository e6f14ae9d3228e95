#pragma once

// Dead time, dropped frames and clock jumps, for the report, the summary and the status.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "run/root/census.hpp"

namespace tailrace::runner {

struct DeadTime {
  double seconds = 0;
  double fraction = 0;  ///< Of the time that the source has spent in runs.
};

struct SourceTime {
  std::uint64_t in_runs_ns = 0;
  std::uint64_t dead_ns = 0;
};

DeadTime dead_time_of(const detail::Counters& counters, SourceTime since = {});

struct Overload {
  std::uint64_t frames_dropped = 0;  ///< Each once, however many sources dropped it.
  std::uint64_t clock_jumps = 0;
  DeadTime dead{};  ///< The longest of any replica.
  std::string deadest{};
};

/// One replica's.
Overload overload_of(const detail::Counters& counters);
Overload total_overload(const Topology& topology, const Census& census);

/// Gives each numbered run its own share of the totals.
class OverloadLaps {
 public:
  /// What has been added since the last call.
  Overload lap(const Topology& topology, const Census& census);

 private:
  Overload before_;
  std::map<ReplicaId, SourceTime> times_;
};

/// One for each figure that is not 0.
std::vector<std::string> overload_remarks(const Overload& overload);

template <class Json>
void add_overload(Json& json, const Overload& overload) {
  json["frames_dropped"] = overload.frames_dropped;
  json["clock_jumps"] = overload.clock_jumps;
  json["dead_seconds"] = overload.dead.seconds;
  json["dead_fraction"] = overload.dead.fraction;
}

template <class Json>
void add_overload(Json& json, const detail::Counters& counters) {
  add_overload(json, overload_of(counters));
  json["busy_signals"] = counters.busy_signals.get();
}

}  // namespace tailrace::runner

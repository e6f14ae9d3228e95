#pragma once

#include <map>
#include <string>
#include <vector>

#include "run/watch/figures.hpp"

namespace tailrace::runner {

/// Something that will not mend itself, by the look of it.
struct Trouble {
  const char* kind = "";  ///< "stuck", "stopped" or "deadlock".
  ReplicaId id;           ///< Of a deadlock: the first sender in it.
  std::chrono::nanoseconds lasted{};
  std::string text;  ///< A sentence.
};

/// Finds replicas that have stood still for too long. Time is taken from each replica's own
/// stopwatch, so a host that has not reported for a while is accused of nothing.
class Troubles {
 public:
  Troubles(const Topology& topology, const Census& census, std::chrono::nanoseconds patience)
      : topology_(topology), census_(census), patience_(patience) {}

  /// Call it regularly.
  std::vector<Trouble> look(const RunState& state);

 private:
  /// Since when a replica has been doing the same, to no effect.
  struct Stillness {
    std::uint64_t progress = 0;
    Activity activity = Activity::none;
    std::uint64_t since_ns = 0;
  };

  std::chrono::nanoseconds still_for(ReplicaId id) const;
  DeviceSet find_deadlocked() const;
  void describe_deadlock(std::vector<Trouble>& troubles) const;

  const Topology& topology_;
  const Census& census_;
  const std::chrono::nanoseconds patience_;
  std::map<ReplicaId, Stillness> still_;
};

}  // namespace tailrace::runner

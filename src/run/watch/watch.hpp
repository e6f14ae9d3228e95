#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "run/console.hpp"
#include "run/watch/bottleneck.hpp"
#include "run/watch/troubles.hpp"

namespace tailrace::runner {

/// The root's eye on the run. It reads the census once an interval, keeps the last few readings,
/// and says in the log what stands still. It wakes no device.
class Watch {
 public:
  /// The last few seconds.
  struct Recent {
    Stretch loads;
    std::vector<ChannelTotals> channels;
    std::vector<Latencies> latencies;
    std::optional<Bottleneck> bottleneck;  ///< None unless data is meant to be flowing.
  };

  /// `refresh` updates the census from the root's own host.
  Watch(const Topology& topology, const Census& census, const RunState& state, Console& console,
        Clock::duration interval, std::chrono::nanoseconds stuck_after,
        std::function<void()> refresh);

  /// Returns when to call again.
  Clock::time_point tick();

  Recent recent() const;
  /// None if no run has begun.
  std::optional<Bottleneck> overall() const;
  /// Of the numbered run that has just ended: since the last call.
  Bottleneck close_run();
  const std::vector<Trouble>& troubles() const noexcept { return troubles_; }
  /// Over the whole run: the longest of each kind with each replica.
  std::vector<Trouble> worst_troubles() const;

  const Topology& topology() const noexcept { return topology_; }
  const Census& census() const noexcept { return census_; }
  const RunState& state() const noexcept { return state_; }
  Clock::duration interval() const noexcept { return interval_; }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }

 private:
  /// What the log has been told of one kind of trouble with one replica.
  struct Told {
    bool current = false;
    std::chrono::nanoseconds longest_ended{};
    Trouble longest;
  };

  void note_stops();
  void tell_of_troubles(std::vector<Trouble> found);

  const Topology& topology_;
  const Census& census_;
  const RunState& state_;
  Console& console_;
  const Clock::duration interval_;
  const std::function<void()> refresh_;
  const Clock::time_point began_ = Clock::now();
  Clock::time_point due_{};
  std::deque<Reading> readings_;
  Reading after_last_run_;
  std::map<ReplicaId, double> stopped_;  ///< By a signal: seconds so far.
  Troubles finder_;
  std::vector<Trouble> troubles_;
  std::map<std::pair<std::string, ReplicaId>, Told> told_;
};

}  // namespace tailrace::runner

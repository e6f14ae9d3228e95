#pragma once

// How the replicas spent a stretch of time: the difference of two readings of the census.

#include <map>
#include <vector>

#include "run/watch/figures.hpp"

namespace tailrace::runner {

/// A replica's use of one of its channels.
struct EndLoad {
  double messages = 0, bytes = 0, blocked = 0;
};

/// In a Reading these are seconds and counts so far. In a Stretch they are divided by its length:
/// shares of the time, and rates a second.
struct Load {
  double running = 0;
  // These make it up.
  double busy = 0;
  double idle = 0;  ///< Waiting for input or for an order.
  double paced = 0, credit = 0, memory = 0, delivery = 0, outside = 0;
  double halted = 0;  ///< Stopped by a signal or being restarted, when it might have worked.

  double resting = 0;  ///< Of `idle`: waiting for an order.
  double messages_in = 0, messages_out = 0, bytes_in = 0, bytes_out = 0;
  std::vector<EndLoad> ends;  ///< By ChannelPlan::end.

  /// Waiting for devices downstream.
  double held_up() const noexcept { return credit + memory + delivery; }
  /// Waiting for no other device.
  double own() const noexcept { return busy + paced + outside + halted; }
  /// The first share of the time goes to `halted`, from the waits that it would seem to be.
  void halt(double share) noexcept;
};

struct Reading {
  Reading() = default;
  /// `stopped` has the seconds for which signals have stopped some replicas.
  Reading(const Topology& topology, const Census& census,
          const std::map<ReplicaId, double>& stopped = {});

  struct Replica {
    Clock::time_point heard;
    Load load;
    double halted = 0;
  };
  std::map<ReplicaId, Replica> replicas;
  std::vector<ChannelTotals> channels;
};

/// It has every replica of the census.
using Stretch = std::map<ReplicaId, Load>;

/// Each replica is timed by when the root heard of it, so a late report does not bend a rate.
Stretch between(const Reading& earlier, const Reading& later);
/// For as long as any replica ran. `first` may be empty.
Stretch whole_run(const Reading& first, const Reading& last);

}  // namespace tailrace::runner

#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "run/control.hpp"
#include "run/topology.hpp"

namespace tailrace::runner {

/// What the root has last heard of one replica.
struct Record {
  const DeviceSpec* spec = nullptr;
  std::string name;
  Rank rank = 0;
  Stage stage = Stage::waiting;
  Tally tally;
  detail::Counters counters{};
  std::vector<detail::ChannelCounters> channels{};  ///< By ChannelPlan::end.
  Clock::time_point heard{};
  /// From each crash until it ran again or was given up, and the start of such a time if it lasts.
  Clock::duration past_outages{};
  std::optional<Clock::time_point> down_since{};

  std::uint32_t device() const noexcept { return tally.id.device; }
  bool ended() const noexcept { return stage >= Stage::finished; }
  Clock::duration outages(Clock::time_point now) const noexcept {
    return past_outages + (now - down_since.value_or(now));
  }
  /// Time spent running and not waiting.
  std::uint64_t busy_ns() const noexcept {
    const std::uint64_t running = counters.running_ns.get();
    return running - std::min(running, counters.idle_ns.get() + counters.blocked_ns.get());
  }
};

struct HostRecord {
  std::string name;
  bool lost = false;
};

/// Every replica and host that the run has had.
class Census {
 public:
  Census(const Topology& topology, const RunState& state);

  /// In the order of the topology.
  const std::map<ReplicaId, Record>& records() const noexcept { return records_; }
  const Record& operator[](ReplicaId id) const { return records_.at(id); }
  std::vector<std::reference_wrapper<const Record>> replicas_of(std::uint32_t device) const;
  void add(ReplicaId id, Rank rank);
  void note(const Tally& tally);
  /// Returns false if the replica had ended already, and then changes nothing.
  bool advance(ReplicaId id, Stage stage, Clock::time_point now = Clock::now());
  bool all_reached(Stage stage) const noexcept;

  /// Those that have joined.
  std::map<Rank, HostRecord> hosts;
  /// "" until it has joined.
  std::string host_of(const Record& record) const;

 private:
  const Topology& topology_;
  std::map<ReplicaId, Record> records_;
  std::array<std::size_t, static_cast<std::size_t>(Stage::lost) + 1> at_stage_{};
};

}  // namespace tailrace::runner

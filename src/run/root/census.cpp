#include "run/root/census.hpp"

#include <algorithm>

namespace tailrace::runner {

Census::Census(const Topology& topology, const RunState& state) : topology_(topology) {
  for (std::uint32_t device = 0; device < state.devices.size(); ++device) {
    const std::vector<Rank>& ranks = state.devices[device].hosts;
    for (std::uint32_t replica = 0; replica < ranks.size(); ++replica)
      add({device, replica}, ranks[replica]);
  }
}

void Census::add(ReplicaId id, Rank rank) {
  const DeviceSpec& spec = topology_.devices[id.device];
  records_[id] = {&spec, spec.replica_name(id.replica), rank, Stage::waiting, {id}};
  records_[id].channels.resize(spec.ends.size());
  ++at_stage_.front();
}

std::vector<std::reference_wrapper<const Record>> Census::replicas_of(std::uint32_t device) const {
  std::vector<std::reference_wrapper<const Record>> found;
  for (auto entry = records_.lower_bound({device, 0});
       entry != records_.end() && entry->first.device == device; ++entry) {
    found.emplace_back(entry->second);
  }
  return found;
}

void Census::note(const Tally& tally) {
  Record& record = records_.at(tally.id);
  if (record.ended()) return;
  const Tally before = std::exchange(record.tally, tally);
  if (tally.sockets == 0 && tally.process == before.process) record.tally.sockets = before.sockets;
  record.counters.assign(std::exchange(record.tally.counts, {}));
  record.heard = Clock::now();
  const auto ends = std::exchange(record.tally.channels, {});
  for (std::size_t end = 0; end < std::min(ends.size(), record.channels.size()); ++end)
    record.channels[end].assign(ends[end]);
}

bool Census::advance(ReplicaId id, Stage stage, Clock::time_point now) {
  Record& record = records_.at(id);
  if (record.ended()) return false;
  if (stage >= Stage::running) {
    record.past_outages = record.outages(now);
    record.down_since.reset();
  } else if (record.stage == Stage::running) {
    record.down_since = now;
  }
  --at_stage_.at(static_cast<std::size_t>(std::exchange(record.stage, stage)));
  ++at_stage_.at(static_cast<std::size_t>(stage));
  if (!record.ended()) return true;
  record.tally.process = 0;
  record.tally.sockets = 0;
  record.tally.activity = Activity::none;
  if (stage >= Stage::stopped) record.tally.state = stage == Stage::lost ? "lost" : "stopped";
  return true;
}

bool Census::all_reached(Stage stage) const noexcept {
  return std::all_of(at_stage_.begin(), at_stage_.begin() + static_cast<std::size_t>(stage),
                     [](std::size_t count) { return count == 0; });
}

std::string Census::host_of(const Record& record) const {
  const auto host = hosts.find(record.rank);
  return host == hosts.end() ? "" : host->second.name;
}

}  // namespace tailrace::runner

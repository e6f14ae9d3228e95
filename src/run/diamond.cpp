#include "run/diamond.hpp"

#include <algorithm>
#include <set>

namespace tailrace::runner {
namespace {

/// Follows what the channel's sender may be waiting for. An idle device waits for those upstream,
/// and a blocked one for those downstream; of these, only a selective one waits upstream again.
bool may_wait_on_receiver(const Topology& topology, const ChannelSpec& own,
                          const DeviceSet& selective) {
  using Visit = std::pair<std::size_t, bool>;  // A device, and whether it may be waiting upstream.
  std::set<Visit> seen;
  std::vector<Visit> open;
  const auto reach = [&](std::size_t device, bool idle) {
    // A way back through the sender leads nowhere new, unless it is through another replica.
    if (device == own.from.device && topology.devices[device].replicas == 1) return;
    if (seen.emplace(device, idle).second) open.emplace_back(device, idle);
  };
  const auto leave = [&](Visit from, const ChannelSpec* except) {
    for (const ChannelSpec& channel : topology.outputs_of(from.first)) {
      if (&channel != except) reach(channel.to.device, selective[channel.to.device]);
    }
    if (!from.second) return;
    for (const ChannelSpec& channel : topology.inputs_of(from.first))
      reach(channel.from.device, true);
  };
  // The channel itself is empty, but not so its way to the receiver's other replicas.
  leave({own.from.device, true}, topology.devices[own.to.device].replicas == 1 ? &own : nullptr);
  while (!open.empty()) {
    const Visit next = open.back();
    open.pop_back();
    if (next.first == own.to.device) return true;
    leave(next, nullptr);
  }
  return false;
}

}  // namespace

bool is_in_diamond(const Topology& topology, std::size_t device, const DeviceSet& selective) {
  return std::ranges::any_of(topology.inputs_of(device), [&](const ChannelSpec& channel) {
    return may_wait_on_receiver(topology, channel, selective);
  });
}

}  // namespace tailrace::runner

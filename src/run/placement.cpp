#include "run/placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "os/text.hpp"

namespace tailrace::runner {

RunState place_replicas(const Topology& topology, std::uint32_t hosts) {
  RunState state;
  Rank next = 0;
  for (const DeviceSpec& spec : topology.devices) {
    DeviceState& device = state.devices.emplace_back();
    device.admitted = spec.replicas;
    for (std::uint32_t replica = 0; replica < spec.replicas; ++replica) {
      if (!spec.hosts.empty()) {
        device.hosts.push_back(spec.hosts[replica % spec.hosts.size()] % hosts);
      } else {
        device.hosts.push_back(spec.replicas == 1 ? 0 : next++ % hosts);
      }
    }
  }
  return state;
}

std::uint32_t hosts_named(const Topology& topology) {
  std::uint32_t count = 0;
  for (const DeviceSpec& device : topology.devices) {
    for (const Rank host : device.hosts) count = std::max(count, host + 1);
  }
  return count;
}

std::optional<ReplicaId> find_replica(const Topology& topology, const RunState& state,
                                      const std::string& name) {
  const std::size_t slash = name.find('/');
  const std::optional<std::size_t> device = topology.find(name.substr(0, slash));
  if (!device) return std::nullopt;
  ReplicaId id{static_cast<std::uint32_t>(*device)};
  if (slash == std::string::npos) return id;
  const char* const end = name.data() + name.size();
  const auto read = std::from_chars(name.data() + slash + 1, end, id.replica);
  const bool known = read.ec == std::errc() && read.ptr == end &&
                     id.replica < state.devices[id.device].hosts.size();
  return known ? std::optional(id) : std::nullopt;
}

ReplicaId require_replica(const Topology& topology, const RunState& state,
                          const std::string& name) {
  if (const std::optional<ReplicaId> id = find_replica(topology, state, name)) return *id;
  const std::string device = name.substr(0, name.find('/'));
  if (const std::optional<ReplicaId> first = find_replica(topology, state, device)) {
    throw InputError(fmt::format("there is no replica {}: device {} has {}, counted from 0",
                                 text::quoted(name), text::quoted(device),
                                 state.devices[first->device].hosts.size()));
  }
  throw InputError(topology.describe_unknown(device));
}

os::Pinning pinning_of(const Topology& topology, const RunState& state, ReplicaId id) {
  const DeviceSpec& spec = topology.devices[id.device];
  const std::vector<Rank>& hosts = state.devices[id.device].hosts;
  const auto here_among = [&](std::uint32_t first) {
    return static_cast<std::size_t>(
        std::count(hosts.begin(), hosts.begin() + first, hosts[id.replica]));
  };
  const std::size_t turn = here_among(id.replica);

  os::Pinning pinning;
  if (!spec.numa.empty()) pinning.numa = {spec.numa[turn % spec.numa.size()]};
  if (spec.cores.empty()) return pinning;
  const std::size_t run = std::max<std::size_t>(
      spec.cores.size() / std::max<std::size_t>(here_among(spec.replicas), 1), 1);
  for (std::size_t at = 0; at < run; ++at) {
    pinning.cores.push_back(spec.cores[(turn * run + at) % spec.cores.size()]);
  }
  return pinning;
}

}  // namespace tailrace::runner

#pragma once

#include <optional>
#include <string>

#include "os/pinning.hpp"
#include "run/run_state.hpp"
#include "run/topology.hpp"

/// Which host and which cores each replica gets.
namespace tailrace::runner {

/// The state in which a run on so many hosts starts. A device's `hosts` take its replicas in turn,
/// and wrap round if the run has fewer. Without that key a single replica goes to the root, and
/// several go on round the hosts from where the last such device left off.
RunState place_replicas(const Topology& topology, std::uint32_t hosts);

/// How many hosts it takes to give every rank that the topology names its own.
std::uint32_t hosts_named(const Topology& topology);

/// Nothing if the run has had no replica of that name.
std::optional<ReplicaId> find_replica(const Topology& topology, const RunState& state,
                                      const std::string& name);

/// As that, but it throws InputError, with the names that there are.
ReplicaId require_replica(const Topology& topology, const RunState& state, const std::string& name);

/// The replicas of a device on one host share its cores out in equal runs, and take its NUMA nodes
/// in turn.
os::Pinning pinning_of(const Topology& topology, const RunState& state, ReplicaId id);

}  // namespace tailrace::runner

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "run/topology.hpp"

namespace tailrace::runner {

/// A `command` is known to build frames, or not to, only once its constructor has run.
enum class Builds : std::uint8_t { no, yes, perhaps };

/// For each device, as far as the topology alone can tell.
std::vector<Builds> guess_builders(const Topology& topology);

/// Notes where the policy "drop-frames" could not keep frames whole.
void check_dropping(const Topology& topology, const std::vector<Builds>& builds,
                    Mistakes& mistakes);

/// For each device, the output ports from which a builder is reached.
std::vector<std::vector<std::string>> ports_to_builders(const Topology& topology,
                                                        const std::vector<Builds>& builds);

}  // namespace tailrace::runner

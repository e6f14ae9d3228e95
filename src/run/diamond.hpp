#pragma once

#include "run/topology.hpp"

namespace tailrace::runner {

/// Whether a device, by holding back one of its senders or its own output, could be what holds
/// back another of its senders. `selective` says, for each device, whether it leaves some senders
/// unread while it waits for others, as builders and ordered mergers do.
bool is_in_diamond(const Topology& topology, std::size_t device, const DeviceSet& selective);

}  // namespace tailrace::runner

#pragma once

#include "run/topology.hpp"

/// Holds a topology against what its devices' constructors declare.
namespace tailrace::runner {

/// Checks a device's keys, ports and channels.
void check_declared(const Topology& topology, std::size_t device,
                    const detail::Configured& declared, Mistakes& mistakes);

/// Notes a constructor's complaint at the line that it concerns.
void note_refusal(const DeviceSpec& device, const detail::Failed& failed, Mistakes& mistakes);

/// Does both for the stock devices, whose constructors can run in this process.
void check_stock_devices(const Topology& topology, Mistakes& mistakes);

}  // namespace tailrace::runner

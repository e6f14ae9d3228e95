#pragma once

#include <string>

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

/// Checks that no stock device writes a file which another reads or writes.
void check_files(const Topology& topology, Mistakes& mistakes);

/// The stock device that reads or writes this regular file, or null.
const DeviceSpec* user_of_file(const Topology& topology, const std::string& path);

}  // namespace tailrace::runner

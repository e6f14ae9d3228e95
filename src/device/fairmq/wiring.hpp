#pragma once

#include "device/fairmq/arguments.hpp"

namespace tailrace::detail::fairmq {

/// Which of a device's ports each of FairMQ's channels is.
struct Wiring {
  std::vector<PortPlan> inputs;  ///< One for each sub-socket.
  std::vector<PortPlan> outputs;
  std::vector<std::uint32_t> sources;  ///< Of the port "in": its sub-sockets' numbers.
  std::vector<std::string> warnings;
};

/// Throws InputError if a channel cannot be served, or if its port is in doubt.
Wiring wire(const Arguments& arguments, const Configured& device);

}  // namespace tailrace::detail::fairmq

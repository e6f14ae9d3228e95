#pragma once

#include <span>
#include <string>
#include <tailrace/device.hpp>

namespace tailrace::detail::fairmq {

/// In a stand-in's plan, the device at the other end of every channel. Once it has gone, the inputs
/// end, and the outputs wait for no peer that is absent. No real device can have this name.
inline constexpr const char* outside_peers = "ZeroMQ peers";

/// Whether a command line is a FairMQ device's.
bool is_asked_for(std::span<const std::string> words);

/// Runs the device on this thread with no supervisor, on the channels that `words` give. It is the
/// whole of a main(): it prints, takes SIGINT and SIGTERM, and returns the exit status.
int stand_in(const DeviceType& type, const std::string& program,
             std::span<const std::string> words);

}  // namespace tailrace::detail::fairmq

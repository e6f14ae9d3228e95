#pragma once

// FairMQ's description of channels, from a file or from the command line. Whatever cannot be read
// throws InputError.

#include <string>
#include <vector>

#include "channel/zmq/address.hpp"

namespace tailrace::detail::fairmq {

/// One of a channel's sub-sockets, with what it inherits.
struct SocketConfig {
  std::string place;        ///< "file:line", or the option that gave it.
  std::string type{};       ///< In lower case, as is the transport. It may be any word, or none.
  std::string transport{};  ///< Empty for the device's default.
  /// None if the address is left for a controller to fill in. Their text is not checked.
  std::vector<zmq::Endpoint> endpoints{};
};

struct ChannelConfig {
  std::string name;
  std::vector<SocketConfig> sockets{};  ///< At least one.
};

struct DeviceConfig {
  std::string id;
  std::vector<ChannelConfig> channels{};
};

/// In the file's order. Entries with one id make one device.
std::vector<DeviceConfig> read_config(const std::string& path);

/// One word of --channel-config, as in "name=data,type=push,method=bind,address=tcp://*:5555".
ChannelConfig read_channel_option(const std::string& word);

}  // namespace tailrace::detail::fairmq

#pragma once

#include <sys/socket.h>

#include <string>
#include <tailrace/rail.hpp>
#include <vector>

/// IP addresses. A place is numeric: "10.0.0.1:7500" or "[::1]:7500".
namespace tailrace::os {

struct InetAddress {
  /// Throws Error unless the place is numeric.
  static InetAddress parse(const std::string& place);
  /// The near end of a socket, and the far one.
  static InetAddress of_socket(int socket);
  static InetAddress of_peer(int socket);

  std::string place() const;
  /// The place without its port. An IPv4 address is spelt as one, even on an IPv6 socket.
  std::string host() const;
  bool loopback() const noexcept;
  const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

/// The places that HOST:PORT stands for, where HOST is a name, an address or `*`. It may wait for a
/// name server. Throws Error if there are none.
std::vector<RailPlace> resolve_place(const std::string& text);

/// This host's address on the route to `place`, with port 0. Sends nothing.
std::string source_towards(const std::string& place);

/// This host's addresses at which another might reach it, as in "10.0.0.2" or "[fd00::2]", with
/// those of IPv4 first. Given an interface, they are that one's, even if it is the loopback.
std::vector<std::string> own_addresses(const std::string& interface = {});

}  // namespace tailrace::os

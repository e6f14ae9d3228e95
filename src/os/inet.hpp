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
  /// The near end of a socket.
  static InetAddress of_socket(int socket);

  std::string place() const;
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

}  // namespace tailrace::os

#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>
#include <string>

/// What multicast needs of the system, on sockets that another library owns.
namespace tailrace::os {

/// Whether the text is an IPv4 address in 224.0.0.0/4.
bool is_multicast_group(const std::string& address) noexcept;

/// The name of the interface that has this IPv4 address, or "" if none has.
std::string interface_with(const std::string& address);

/// The port that a UDP socket is bound to; 0 for any other descriptor.
std::uint16_t datagram_port(int descriptor) noexcept;

/// From now on the socket gets only packets that pass the filter, and of multicast only what it has
/// joined itself, on that interface. What it holds already is dropped. Throws SystemError.
void restrict_datagrams(int socket, std::span<sock_filter> filter);

}  // namespace tailrace::os

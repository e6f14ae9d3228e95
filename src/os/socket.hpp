#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "os/fd.hpp"

/// Unix SOCK_SEQPACKET sockets. No call blocks, and none raises SIGPIPE.
namespace tailrace::os {

inline constexpr std::size_t packet_byte_limit = 72 * std::size_t{1024};
inline constexpr std::size_t packet_descriptor_limit = 64;

struct Packet {
  std::vector<std::byte> bytes;
  std::vector<Fd> descriptors;
};

enum class Io : std::uint8_t {
  done,
  again,           ///< Nothing to read, or no room to write.
  hung_up,         ///< On reading, only once everything queued has been read.
  no_descriptors,  ///< Or kernel memory. The packet is still queued, or was not sent.
};

std::pair<Fd, Fd> socket_pair();

/// The next connection from this same user, or an empty Fd. Others are turned away.
Fd accept_own_user(const Fd& listener);

/// Whether the other end of a connection runs as this user.
bool is_own_user(const Fd& socket) noexcept;

/// `bytes` must not be empty.
Io send_packet(const Fd& socket, std::span<const std::byte> bytes,
               std::span<const int> descriptors = {});

/// Takes a packet only together with all of its descriptors. One over the limits is a hang-up.
Io receive_packet(const Fd& socket, Packet& packet);

/// Waits until the descriptor is readable, or writable, or has hung up. Returns false if
/// `timeout_ms` passes first; a negative one never does.
bool wait_for(const Fd& fd, bool writable, int timeout_ms);

}  // namespace tailrace::os

#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "os/fd.hpp"
#include "os/inet.hpp"

namespace tailrace::os {

/// Where to receive datagrams: "10.0.0.1:7502", "[ff15::1]:7502", "localhost:7502" or "*:7502".
/// Throws Error for anything else. No name server is asked.
InetAddress parse_udp_place(const std::string& place);

bool is_multicast(const InetAddress& address) noexcept;

/// The room for one call's datagrams, and what the kernel says of each.
class DatagramBatch {
 public:
  static constexpr std::size_t limit = 64;

  DatagramBatch() noexcept;
  DatagramBatch(const DatagramBatch&) = delete;
  DatagramBatch& operator=(const DatagramBatch&) = delete;

  /// A datagram with no room is discarded.
  void set_room(std::size_t slot, std::span<std::byte> room) noexcept {
    rooms_[slot] = {room.data(), room.size()};
  }
  /// As it was sent, which may be more than its room.
  std::size_t size(std::size_t slot) const noexcept { return headers_[slot].msg_len; }
  /// When the kernel got it, in nanoseconds since 1970; 0 unless the socket is stamping.
  std::uint64_t time(std::size_t slot) const noexcept;

 private:
  friend class UdpSocket;
  struct alignas(cmsghdr) Control {
    std::array<std::byte, CMSG_SPACE(sizeof(timespec))> bytes;
  };

  std::array<mmsghdr, limit> headers_{};
  std::array<iovec, limit> rooms_{};
  std::array<Control, limit> controls_{};
};

/// A bound socket that only receives, and never waits. Every failure throws Error.
class UdpSocket {
 public:
  /// Joins a multicast group on `interface`, a name or an IPv4 address, or else where routes lead.
  UdpSocket(InetAddress address, const std::string& interface, std::size_t buffer, bool stamping);

  const Fd& descriptor() const noexcept { return fd_; }
  /// What the kernel granted of `buffer`. It sets as much again aside for its own bookkeeping.
  std::size_t buffer() const noexcept { return buffer_; }
  /// Fills up to `most` of the batch's first slots, and returns how many.
  std::size_t receive(DatagramBatch& batch, std::size_t most) const;
  /// The datagrams that the kernel has dropped at this socket. It wraps.
  std::uint32_t drops() const noexcept;

 private:
  void set(int level, int option, int value) const;
  void join(const InetAddress& group, unsigned interface) const;

  Fd fd_;
  std::size_t buffer_ = 0;
  bool stamping_;
};

}  // namespace tailrace::os

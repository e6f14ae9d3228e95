#include "os/socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace tailrace::os {
namespace {

struct alignas(cmsghdr) ControlSpace {
  std::array<std::byte, CMSG_SPACE(sizeof(int) * packet_descriptor_limit)> bytes{};
};

void adopt_descriptors(msghdr& header, const ForkFence& fence, std::vector<Fd>& descriptors) {
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level != SOL_SOCKET || item->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= item->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(item) + at, sizeof number);
      descriptors.push_back(fence.adopt(number));
    }
  }
}

/// A peer that closes with unread data causes one ECONNRESET, ahead of what it had sent.
template <class Call>
ssize_t past_reset(Call call) {
  ssize_t result = 0;
  do {
    result = call();
  } while (result < 0 && (errno == EINTR || errno == ECONNRESET));
  return result;
}

/// A hang-up frees a peer's memory, so no other failure may pass for one.
bool is_hang_up(int code) {
  return code == EPIPE || code == ECONNRESET || code == ECONNREFUSED || code == ENOTCONN ||
         code == ENOTSOCK || code == EINVAL || code == EOPNOTSUPP || code == EBADF;
}

}  // namespace

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{};
  const ForkFence fence;
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
    fail("cannot create a socket pair");
  }
  return {fence.adopt(ends[0]), fence.adopt(ends[1])};
}

bool is_own_user(const Fd& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

Fd accept_own_user(const Fd& listener) {
  for (;;) {
    Fd socket = Fd::open(
        [&] { return ::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
    if (socket && is_own_user(socket)) return socket;
    if (socket || errno == EINTR || errno == ECONNABORTED) continue;
    if (errno == EAGAIN) return {};
    fail("cannot accept a connection");
  }
}

Io send_packet(const Fd& socket, std::span<const std::byte> bytes,
               std::span<const int> descriptors) {
  if (descriptors.size() > packet_descriptor_limit) return Io::no_descriptors;
  iovec data{const_cast<std::byte*>(bytes.data()), bytes.size()};
  ControlSpace control;
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  if (!descriptors.empty()) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    auto* item = reinterpret_cast<cmsghdr*>(control.bytes.data());
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = SCM_RIGHTS;
    item->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(item), descriptors.data(), descriptors.size_bytes());
  }
  if (::sendmsg(socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return Io::done;
  if (errno == ETOOMANYREFS) return Io::no_descriptors;
  return is_hang_up(errno) ? Io::hung_up : Io::again;
}

Io receive_packet(const Fd& socket, Packet& packet) {
  packet.descriptors.clear();
  // The kernel silently drops descriptors that do not fit under the process's limit, so the packet
  // is only peeked at, which duplicates them, until all of them are safely here.
  ControlSpace control;
  msghdr header{};
  header.msg_control = control.bytes.data();
  header.msg_controllen = control.bytes.size();
  ssize_t size = 0;
  {
    const ForkFence fence;
    size = past_reset([&] {
      return ::recvmsg(socket.get(), &header,
                       MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    });
    if (size < 0 && errno == EAGAIN) return Io::again;
    if (size < 0) return is_hang_up(errno) ? Io::hung_up : Io::no_descriptors;
    adopt_descriptors(header, fence, packet.descriptors);
  }
  if (size == 0 || static_cast<std::size_t>(size) > packet_byte_limit) return Io::hung_up;
  if ((header.msg_flags & MSG_CTRUNC) != 0) {
    const bool too_many = packet.descriptors.size() >= packet_descriptor_limit;
    packet.descriptors.clear();
    return too_many ? Io::hung_up : Io::no_descriptors;
  }
  packet.bytes.resize(static_cast<std::size_t>(size));
  const ssize_t taken = past_reset(
      [&] { return ::recv(socket.get(), packet.bytes.data(), packet.bytes.size(), MSG_DONTWAIT); });
  return taken == size ? Io::done : Io::hung_up;
}

bool wait_for(const Fd& fd, bool writable, int timeout_ms) {
  pollfd entry{fd.get(), static_cast<short>(writable ? POLLOUT : POLLIN), 0};
  int ready = 0;
  do {
    ready = ::poll(&entry, 1, timeout_ms);
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

}  // namespace tailrace::os

#include "os/udp.hpp"

#include <fmt/core.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

#include "os/datagrams.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

unsigned interface_number(const std::string& interface) {
  if (interface.empty()) return 0;
  const std::string owner = interface_with(interface);
  const unsigned number = ::if_nametoindex((owner.empty() ? interface : owner).c_str());
  if (number == 0) {
    throw Error(
        fmt::format("this host has no interface {} (see `ip address`)", text::quoted(interface)));
  }
  return number;
}

}  // namespace

InetAddress parse_udp_place(const std::string& place) {
  std::string numeric = place;
  if (place.starts_with("*:")) numeric.replace(0, 1, "0.0.0.0");
  if (place.starts_with("localhost:")) numeric.replace(0, place.find(':'), "127.0.0.1");
  try {
    const InetAddress address = InetAddress::parse(numeric);
    if (!address.place().ends_with(":0")) return address;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): every mistake has the same remedy
  }
  throw Error(fmt::format(
      R"(expected an address and a port from 1 to 65535, as in "127.0.0.1:7502" or "[::1]:7502", )"
      "not {}",
      text::quoted(place)));
}

bool is_multicast(const InetAddress& address) noexcept {
  if (address.storage.ss_family == AF_INET6) {
    return reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr.s6_addr[0] == 0xff;
  }
  return IN_MULTICAST(ntohl(reinterpret_cast<const sockaddr_in*>(address.get())->sin_addr.s_addr));
}

DatagramBatch::DatagramBatch() noexcept {
  for (std::size_t slot = 0; slot < limit; ++slot) {
    headers_[slot].msg_hdr.msg_iov = &rooms_[slot];
    headers_[slot].msg_hdr.msg_iovlen = 1;
    headers_[slot].msg_hdr.msg_control = controls_[slot].bytes.data();
  }
}

std::uint64_t DatagramBatch::time(std::size_t slot) const noexcept {
  const cmsghdr* const control = CMSG_FIRSTHDR(&headers_[slot].msg_hdr);
  if (control == nullptr || control->cmsg_type != SCM_TIMESTAMPNS) return 0;
  timespec time{};
  std::memcpy(&time, CMSG_DATA(control), sizeof time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

UdpSocket::UdpSocket(InetAddress address, const std::string& interface, std::size_t buffer,
                     bool stamping)
    : stamping_(stamping) {
  const int family = address.storage.ss_family;
  const std::string action = "cannot listen on " + address.place();
  fd_ = Fd::open([&] { return ::socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
  if (!fd_) fail(action);

  int size = static_cast<int>(std::min<std::size_t>(buffer, INT_MAX / 2));
  if (::setsockopt(fd_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) != 0) {
    set(SOL_SOCKET, SO_RCVBUF, size);
  }
  socklen_t length = sizeof size;
  if (::getsockopt(fd_.get(), SOL_SOCKET, SO_RCVBUF, &size, &length) != 0) fail(action);
  buffer_ = static_cast<std::size_t>(size) / 2;
  if (stamping) set(SOL_SOCKET, SO_TIMESTAMPNS, 1);

  // By default a socket also hears IPv4, and every group that any other socket has joined.
  unsigned number = interface_number(interface);
  if (family == AF_INET6) {
    set(IPPROTO_IPV6, IPV6_V6ONLY, 1);
    set(IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
    std::uint32_t& scope = reinterpret_cast<sockaddr_in6*>(&address.storage)->sin6_scope_id;
    number = scope = scope != 0 ? scope : number;
    // An IPv6 member hears its group on any interface where another socket has joined it. Before
    // Linux 5.7 only root can stop that.
    if (is_multicast(address)) {
      ::setsockopt(fd_.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &number, sizeof number);
    }
  } else {
    set(IPPROTO_IP, IP_MULTICAST_ALL, 0);
  }
  // A group may have many listeners. Two on one unicast port would take each other's data.
  if (is_multicast(address)) set(SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(fd_.get(), address.get(), address.size) != 0) fail(action);
  if (is_multicast(address)) join(address, number);
}

void UdpSocket::set(int level, int option, int value) const {
  if (::setsockopt(fd_.get(), level, option, &value, sizeof value) != 0) {
    fail("cannot set up a UDP socket");
  }
}

void UdpSocket::join(const InetAddress& group, unsigned interface) const {
  const group_req request{interface, group.storage};
  const int level = group.storage.ss_family == AF_INET6 ? IPPROTO_IPV6 : IPPROTO_IP;
  if (::setsockopt(fd_.get(), level, MCAST_JOIN_GROUP, &request, sizeof request) == 0) return;
  const int code = errno;
  if (code == ENODEV && interface == 0) {
    throw Error(fmt::format("no route leads to the group {}; set `interface`", group.host()));
  }
  throw SystemError("cannot join the group " + group.host(), code);
}

std::size_t UdpSocket::receive(DatagramBatch& batch, std::size_t most) const {
  for (std::size_t slot = 0; stamping_ && slot < most; ++slot) {
    batch.headers_[slot].msg_hdr.msg_controllen = sizeof(DatagramBatch::Control);
  }
  const int count =
      ::recvmmsg(fd_.get(), batch.headers_.data(), static_cast<unsigned>(most), MSG_TRUNC, nullptr);
  if (count < 0 && errno != EAGAIN && errno != EINTR) fail("cannot receive datagrams");
  return std::max(count, 0);
}

std::uint32_t UdpSocket::drops() const noexcept {
  // Unlike SO_RXQ_OVFL, this also tells of drops that no later datagram has followed.
  std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
  socklen_t length = sizeof figures;
  ::getsockopt(fd_.get(), SOL_SOCKET, SO_MEMINFO, figures.data(), &length);
  return figures[SK_MEMINFO_DROPS];
}

}  // namespace tailrace::os

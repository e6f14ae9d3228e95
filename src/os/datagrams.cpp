#include "os/datagrams.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>

#include <memory>

#include "os/fd.hpp"

namespace tailrace::os {

bool is_multicast_group(const std::string& address) noexcept {
  in_addr parsed{};
  return address.find('\0') == std::string::npos &&
         ::inet_pton(AF_INET, address.c_str(), &parsed) == 1 && IN_MULTICAST(ntohl(parsed.s_addr));
}

std::string interface_with(const std::string& address) {
  in_addr wanted{};
  if (::inet_pton(AF_INET, address.c_str(), &wanted) != 1) return {};
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) fail("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, ::freeifaddrs);
  const auto bits = [](const sockaddr* of) {
    return reinterpret_cast<const sockaddr_in*>(of)->sin_addr.s_addr;
  };
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    // The loopback answers to its whole network.
    const in_addr_t mask = (each->ifa_flags & IFF_LOOPBACK) != 0 ? bits(each->ifa_netmask) : ~0U;
    if (((bits(each->ifa_addr) ^ wanted.s_addr) & mask) != 0) continue;
    const std::string label = each->ifa_name;
    return label.substr(0, label.find(':'));
  }
  return {};
}

std::uint16_t datagram_port(int descriptor) noexcept {
  int type = 0;
  socklen_t size = sizeof type;
  if (::getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) != 0) return 0;
  sockaddr_in near{};
  size = sizeof near;
  if (::getsockname(descriptor, reinterpret_cast<sockaddr*>(&near), &size) != 0) return 0;
  return type == SOCK_DGRAM && near.sin_family == AF_INET ? ntohs(near.sin_port) : 0;
}

void restrict_datagrams(int socket, std::span<sock_filter> filter) {
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  const int off = 0;
  if (::setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0 ||
      ::setsockopt(socket, IPPROTO_IP, IP_MULTICAST_ALL, &off, sizeof off) != 0) {
    fail("cannot filter a multicast socket");
  }
  while (::recv(socket, nullptr, 0, MSG_DONTWAIT) >= 0) {
  }
}

}  // namespace tailrace::os

#include "os/inet.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstring>

#include "os/fd.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

using Octets = std::span<const unsigned char>;

Octets octets_of(const sockaddr* address) {
  if (address == nullptr) return {};
  if (address->sa_family == AF_INET) {
    return {reinterpret_cast<const unsigned char*>(
                &reinterpret_cast<const sockaddr_in*>(address)->sin_addr),
            4};
  }
  if (address->sa_family != AF_INET6) return {};
  return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
}

bool is_zero(Octets octets) {
  return std::all_of(octets.begin(), octets.end(), [](unsigned char octet) { return octet == 0; });
}

bool is_loopback(Octets octets) {
  return octets.size() == 4 ? octets[0] == 127 : is_zero(octets.first(15)) && octets[15] == 1;
}

bool is_of_this_host(Octets octets) {
  if (is_zero(octets) || (octets.size() == 4 && is_loopback(octets))) return true;
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0) fail("cannot list the network interfaces");
  bool found = false;
  for (const ifaddrs* one = all; one != nullptr && !found; one = one->ifa_next) {
    const Octets own = octets_of(one->ifa_addr);
    found = std::equal(own.begin(), own.end(), octets.begin(), octets.end());
  }
  ::freeifaddrs(all);
  return found;
}

bool is_own_name(const std::string& host) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  const std::string own = name.data();
  return host != "localhost" && host.substr(0, host.find('.')) == own.substr(0, own.find('.'));
}

struct HostAndPort {
  explicit HostAndPort(const std::string& place) {
    const std::size_t colon = place.rfind(':');
    host = place.substr(0, colon);
    if (colon != std::string::npos) port = place.substr(colon + 1);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    const auto read = std::from_chars(port.data(), port.data() + port.size(), number);
    if (host.empty() || read.ec != std::errc() || read.ptr != port.data() + port.size() ||
        (!bracketed && host.find(':') != std::string::npos) ||
        host.find('\0') != std::string::npos) {
      throw Error(text::quoted(place) +
                  " is not HOST:PORT, with a port from 1 to 65535 and any IPv6 address in [ ]");
    }
  }

  std::vector<InetAddress> look_up(int flags) const {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = flags | AI_NUMERICSERV;
    addrinfo* found = nullptr;
    if (const int code = ::getaddrinfo(host.c_str(), port.c_str(), &hints, &found); code != 0) {
      throw Error(
          fmt::format("cannot find the host {}: {}", text::quoted(host), ::gai_strerror(code)));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
    std::vector<InetAddress> addresses;
    for (; found != nullptr; found = found->ai_next) {
      InetAddress& address = addresses.emplace_back();
      address.size = found->ai_addrlen;
      std::memcpy(&address.storage, found->ai_addr, address.size);
    }
    return addresses;
  }

  std::string host;
  std::string port;
  std::uint16_t number = 0;
};

}  // namespace

InetAddress InetAddress::parse(const std::string& place) {
  return HostAndPort(place).look_up(AI_NUMERICHOST).at(0);
}

InetAddress InetAddress::of_socket(int socket) {
  InetAddress address;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.size) != 0) {
    fail("cannot find a socket's address");
  }
  return address;
}

InetAddress InetAddress::of_peer(int socket) {
  InetAddress address;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.size) != 0) {
    fail("cannot find a peer's address");
  }
  return address;
}

bool InetAddress::loopback() const noexcept { return is_loopback(octets_of(get())); }

std::string InetAddress::place() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(get(), size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return storage.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                       : fmt::format("{}:{}", host.data(), port.data());
}

std::string InetAddress::host() const {
  constexpr std::string_view mapped = "[::ffff:";
  const std::string whole = place();
  const std::string text = whole.substr(0, whole.rfind(':'));
  return text.starts_with(mapped) ? text.substr(mapped.size(), text.size() - mapped.size() - 1)
                                  : text;
}

std::vector<RailPlace> resolve_place(const std::string& text) {
  HostAndPort named(text);
  if (named.number == 0) throw Error("the port cannot be 0, since the other ends must know it");
  if (named.host == "*") named.host = "0.0.0.0";
  std::vector<RailPlace> places;
  for (const InetAddress& address : named.look_up(0)) {
    const Octets octets = octets_of(address.get());
    const RailPlace place{address.place(), is_of_this_host(octets), is_loopback(octets)};
    const auto same = [&](const RailPlace& known) { return known.text == place.text; };
    // "localhost" names ::1 even where IPv6 is off.
    if (std::none_of(places.begin(), places.end(), same) && (place.here || !place.loopback)) {
      places.push_back(place);
    }
  }
  if (places.empty()) throw Error("this host has no interface for " + text::quoted(named.host));
  // Debian gives a host's own name a loopback address, where no other host would find it.
  const auto hidden = [](const RailPlace& place) { return place.loopback; };
  if (is_own_name(named.host) && std::all_of(places.begin(), places.end(), hidden)) {
    return {{"0.0.0.0:" + named.port, true, false}};
  }
  return places;
}

std::vector<std::string> own_addresses(const std::string& interface) {
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0) fail("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(all, ::freeifaddrs);
  std::vector<std::string> found;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const Octets octets = octets_of(one->ifa_addr);
    const bool link_local = octets.size() == 16 && octets[0] == 0xFE && (octets[1] & 0xC0U) == 0x80;
    if (octets.empty() || link_local || (one->ifa_flags & IFF_UP) == 0 ||
        (interface.empty() ? is_loopback(octets) : interface != one->ifa_name)) {
      continue;
    }
    InetAddress address;
    address.size = octets.size() == 4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::memcpy(&address.storage, one->ifa_addr, address.size);
    found.push_back(address.host());
  }
  std::stable_partition(found.begin(), found.end(), [](const auto& one) { return one[0] != '['; });
  return found;
}

std::string source_towards(const std::string& place) {
  const InetAddress far = InetAddress::parse(place);
  const Fd probe =
      Fd::open([&] { return ::socket(far.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (!probe || ::connect(probe.get(), far.get(), far.size) != 0)
    fail("cannot find a route to " + place);
  return InetAddress::of_socket(probe.get()).host() + ":0";
}

}  // namespace tailrace::os

#include "link/rendezvous.hpp"

#include <fmt/core.h>

#include <set>

#include "link/inproc/registry.hpp"
#include "link/local/listener.hpp"
#include "link/net/network.hpp"
#include "link/switchboard.hpp"
#include "os/text.hpp"

namespace tailrace::detail {

std::string ChannelShape::disagreement(const ChannelShape& other) const {
  if (pattern != other.pattern) {
    return fmt::format("this end's pattern is {}, but another end's is {}", to_string(pattern),
                       to_string(other.pattern));
  }
  if (receivers != other.receivers) {
    return fmt::format("this end shares frames among {} receivers, but another end among {}",
                       receivers, other.receivers);
  }
  if (pattern == Pattern::by_frame && !sends && !other.sends && index == other.index) {
    return fmt::format("receiver {} is already taken", index);
  }
  return "";
}

std::string ChannelShape::crowding(const std::vector<ChannelShape>& others) const {
  if (pattern != Pattern::pair) return "";
  std::set<std::uint32_t> sides{index};
  for (const ChannelShape& other : others) sides.insert(other.index);
  return sides.size() > 2 ? "this pair has its two ends already" : "";
}

std::shared_ptr<Rendezvous> meet(const LinkHost& host, EndInfo end) {
  if (const auto board = std::move(end.switchboard)) return board->enrol(std::move(end));

  constexpr std::size_t name_limit = 130;
  const std::string address = end.address;
  const std::size_t divide = address.find("://");
  const std::string scheme = address.substr(0, divide);
  const bool far = scheme != "local" && scheme != "inproc";
  if (divide == std::string::npos || (far && !(host.network && host.network->has_scheme(scheme)))) {
    throw Error(
        fmt::format("{} is not an address: write local://NAME, inproc://NAME, tcp://HOST:PORT/NAME "
                    "or ucx://HOST:PORT/NAME",
                    text::quoted(address)));
  }
  // A network address may leave the name out, and may have several schemes.
  const std::size_t slash = far ? address.find('/', address.rfind("://") + 3) : divide + 2;
  const std::string name = slash == std::string::npos ? "default" : address.substr(slash + 1);
  if (!text::is_plain_name(name, name_limit)) {
    throw Error(
        fmt::format("{} cannot name a channel: use up to {} letters, digits, '_', '-' and '.', "
                    "with no '.' first",
                    text::quoted(address), name_limit));
  }
  try {
    if (far) return host.network->meet(address.substr(0, slash), name, std::move(end));
    LinkHost own = host;
    if (!end.name.empty()) own.name = end.name;
    return scheme == "local" ? meet_locally(own, name, std::move(end))
                             : meet_in_process(own, name, std::move(end));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot open {} in domain {}: {}", text::printable(address),
                            text::quoted(host.domain.name()), error.what()));
  }
}

}  // namespace tailrace::detail

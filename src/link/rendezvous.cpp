#include "link/rendezvous.hpp"

#include <fmt/core.h>

#include "link/inproc/registry.hpp"
#include "link/local/listener.hpp"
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

std::shared_ptr<Rendezvous> meet(const LinkHost& host, EndInfo end) {
  constexpr std::size_t name_limit = 130;
  const std::string address = end.address;
  const std::size_t divide = address.find("://");
  const std::string scheme = address.substr(0, divide);
  if (divide == std::string::npos || (scheme != "local" && scheme != "inproc")) {
    throw Error(fmt::format("{} is not an address: write local://NAME or inproc://NAME",
                            text::quoted(address)));
  }
  const std::string name = address.substr(divide + 3);
  if (!text::is_plain_name(name, name_limit)) {
    throw Error(
        fmt::format("{} cannot name a channel: use up to {} letters, digits, '_', '-' and '.', "
                    "with no '.' first",
                    text::quoted(address), name_limit));
  }
  try {
    return scheme == "local" ? meet_locally(host, name, std::move(end))
                             : meet_in_process(host, name, std::move(end));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot open {} in domain {}: {}", address,
                            text::quoted(host.domain.name()), error.what()));
  }
}

}  // namespace tailrace::detail

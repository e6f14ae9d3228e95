#include "channel/zmq/address.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <tailrace/error.hpp>

#include "os/text.hpp"

namespace tailrace::detail::zmq {
namespace {

std::optional<std::uint32_t> number_in(std::string_view text, int base = 10) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

std::string unescaped(std::string_view text) {
  std::string raw;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      raw += text[at];
      continue;
    }
    const auto code = at + 2 < text.size() ? number_in(text.substr(at + 1, 2), 16) : std::nullopt;
    if (!code) throw Error("a '%' needs two hexadecimal digits after it; write itself as %25");
    raw += static_cast<char>(*code);
    at += 2;
  }
  return raw;
}

std::string escaped(std::string_view raw) {
  std::string text;
  for (const char letter : raw) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = code > ' ' && code < 0x7f && code != '%' && code != '&' && code != '?';
    text += plain ? std::string(1, letter) : fmt::format("%{:02x}", code);
  }
  return text;
}

const std::vector<std::string>& envelope_names() {
  static const std::vector<std::string> names{"numbered", "plain", "none"};
  return names;
}

std::size_t choose(const std::string& key, const std::string& word,
                   const std::vector<std::string>& words) {
  const auto found = std::find(words.begin(), words.end(), text::lower_case(word));
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  throw Error(
      fmt::format("unknown {} {}{}", key, text::quoted(word), text::suggestion(word, words)));
}

std::uint32_t count(const std::string& key, const std::string& value, std::uint32_t least,
                    std::uint32_t most) {
  const auto number = number_in(value);
  if (number && *number >= least && *number <= most) return *number;
  throw Error(
      fmt::format("{} is a number from {} to {}, not {}", key, least, most, text::quoted(value)));
}

void apply(Address& address, std::string_view setting) {
  const std::size_t equals = setting.find('=');
  const std::string key(setting.substr(0, equals));
  const bool bare = equals == std::string_view::npos;
  const std::string value = bare ? "" : unescaped(setting.substr(equals + 1));
  if (key == "bind" || key == "connect") {
    if (!bare) address.endpoints.push_back({value});
    (bare ? address.endpoints.front() : address.endpoints.back()).binds = key == "bind";
  } else if (key == "socket") {
    address.kind = static_cast<Kind>(choose(key, value, kind_names()));
  } else if (key == "subscribe") {
    address.topics.push_back(value);
  } else if (key == "identity") {
    if (value.empty() || value.size() > 255 || value.front() == '\0') {
      throw Error("an identity has 1 to 255 bytes, and the first is not 0");
    }
    address.identity = value;
  } else if (key == "source") {
    address.source = count(key, value, 0, ~std::uint32_t{0});
  } else if (key == "queue") {
    address.queue = count(key, value, 1, 1'000'000);
  } else if (key == "envelope") {
    address.envelope = static_cast<Envelope>(choose(key, value, envelope_names()));
  } else if (key == "overflow") {
    address.drops = choose(key, value, {"block", "drop-newest"}) == 1;
  } else {
    throw Error("unknown setting " + text::quoted(key) +
                text::suggestion(key, {"bind", "connect", "socket", "subscribe", "identity",
                                       "source", "queue", "envelope", "overflow"}));
  }
}

bool is_wildcard(std::string_view endpoint) {
  return endpoint.starts_with("tcp://*:") || endpoint.starts_with("tcp://0.0.0.0:") ||
         endpoint.starts_with("tcp://[::]:");
}

}  // namespace

const std::vector<std::string>& kind_names() {
  static const std::vector<std::string> names{"push",   "pull",   "pub", "sub", "pair",
                                              "dealer", "router", "req", "rep"};
  return names;
}

std::string Endpoint::fault() const {
  constexpr std::size_t scheme = 6;
  constexpr std::size_t longest_path = 107;
  const std::string shown = text::quoted(text);
  if ((!text.starts_with("tcp://") && !text.starts_with("ipc://")) ||
      text.find('\0') != std::string::npos) {
    return shown + " is neither tcp://HOST:PORT nor ipc://PATH";
  }
  const std::string_view rest = std::string_view(text).substr(scheme);
  if (text.starts_with("ipc")) {
    if (rest.empty() || rest == "@" || rest == "*") return shown + " needs a path, or an @name";
    return rest.size() <= longest_path ? "" : shown + " is longer than a socket's 107 bytes";
  }
  const std::size_t colon = rest.rfind(':');
  const auto port = colon == std::string::npos ? std::nullopt : number_in(rest.substr(colon + 1));
  if (colon == 0 || !port || *port == 0 || *port > 65535) {
    return shown + " is not tcp://HOST:PORT, with a port from 1 to 65535 and nothing after it";
  }
  return binds || !rest.starts_with('*') ? "" : shown + " can be bound, but not connected to";
}

Address Address::parse(std::string_view text) {
  text.remove_prefix(std::string_view("zmq+").size());
  const std::size_t mark = std::min(text.find('?'), text.size());
  const std::string first = unescaped(text.substr(0, mark));
  Address address{.endpoints = {{first, is_wildcard(first)}}};
  for (std::size_t at = mark + 1; at < text.size();) {
    const std::size_t end = std::min(text.find('&', at), text.size());
    apply(address, text.substr(at, end - at));
    at = end + 1;
  }
  for (const Endpoint& endpoint : address.endpoints) {
    if (const std::string why = endpoint.fault(); !why.empty()) throw Error(why);
  }
  return address;
}

std::string Address::spell() const {
  std::string text;
  for (const Endpoint& endpoint : endpoints) {
    const std::string method = endpoint.binds ? "bind" : "connect";
    text += text.empty() ? "zmq+" + escaped(endpoint.text) + "?" + method
                         : "&" + method + "=" + escaped(endpoint.text);
  }
  if (kind) text += "&socket=" + kind_names()[static_cast<std::size_t>(*kind)];
  for (const std::string& topic : topics) text += "&subscribe=" + escaped(topic);
  if (!identity.empty()) text += "&identity=" + escaped(identity);
  if (source != 0) text += fmt::format("&source={}", source);
  if (queue != 0) text += fmt::format("&queue={}", queue);
  if (envelope != Envelope::numbered) {
    text += "&envelope=" + envelope_names()[static_cast<std::size_t>(envelope)];
  }
  return drops ? text + "&overflow=drop-newest" : text;
}

std::string Address::label() const {
  std::string all;
  for (const Endpoint& endpoint : endpoints) all += (all.empty() ? "" : ", ") + endpoint.text;
  return text::printable(all);
}

}  // namespace tailrace::detail::zmq

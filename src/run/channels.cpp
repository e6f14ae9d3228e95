#include "run/channels.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.hpp"
#include "run/filters.hpp"
#include "run/table_reader.hpp"

namespace tailrace::runner {
namespace {

using detail::Pattern;

/// Notes unknown keys, and returns the known ones that they were probably meant to be.
std::vector<std::string> check_keys(const Table& table, Mistakes& mistakes) {
  const std::vector<std::string> keys{"from",         "to",           "pattern",
                                      "delivery",     "window",       "overflow",
                                      "compress",     "level",        "idle_timeout",
                                      "balance",      "filter",       "filter.sources",
                                      "filter.kinds", "filter.flags", "filter.without_flags",
                                      "filter.every"};
  std::vector<std::string> meant;
  for (const auto& [key, value] : table.values) {
    if (std::ranges::count(keys, key) != 0) continue;
    mistakes.add(value.place, "unknown key " + text::quoted(key) + " in a channel" +
                                  text::suggestion(key, keys));
    meant.push_back(text::nearest(key, keys));
  }
  return meant;
}

std::optional<Endpoint> read_endpoint(const std::string& word, const char* default_port,
                                      const Place& place, const Topology& topology,
                                      Mistakes& mistakes) {
  const std::size_t dot = word.find('.');
  const std::string name = word.substr(0, dot);
  const std::optional<std::size_t> device = topology.find(name);
  if (!device) {
    mistakes.add(place, topology.describe_unknown(name));
    return std::nullopt;
  }
  const std::string port = dot == std::string::npos ? default_port : word.substr(dot + 1);
  if (!check_name("port", port, place, mistakes)) return std::nullopt;
  return Endpoint{*device, port, place};
}

bool closes_cycle(const ChannelSpec& channel, const Topology& topology) {
  // The first test spares a walk down a chain that is written from its end.
  return !topology.is_source(channel.from.device) &&
         topology.downstream_of(channel.to.device)[channel.from.device];
}

/// The channels from its port that it could conflict with. They all agree with the first, so that
/// stands for the rest, but for one to the same receiver.
ChannelList rivals_of(const ChannelSpec& channel, const Topology& topology) {
  const std::vector<std::size_t>& outputs = topology.devices[channel.from.device].outputs;
  const auto first = std::ranges::find_if(outputs, [&](std::size_t index) {
    return topology.channels[index].from.same_port(channel.from);
  });
  if (first == outputs.end()) return {};
  ChannelList rivals{topology.channels[*first]};
  for (const ChannelSpec& other : topology.inputs_of(channel.to.device)) {
    if (other.from.same_port(channel.from)) rivals.emplace_back(other);
  }
  return rivals;
}

/// Why the channel cannot join those already there, or "".
std::string conflict(const ChannelSpec& channel, const Topology& topology) {
  const std::string& sender = topology.devices[channel.from.device].name();
  const std::string receiver = text::quoted(topology.devices[channel.to.device].name());
  const std::string port = text::quoted(topology.name_of(channel.from));
  if (channel.from.device == channel.to.device) {
    return fmt::format("a channel from {} to itself is a cycle, which could never drain", receiver);
  }
  if (closes_cycle(channel, topology)) {
    return fmt::format("this channel closes a cycle, which could never drain: {} already feeds {}",
                       receiver, text::quoted(sender));
  }
  for (const ChannelSpec& earlier : rivals_of(channel, topology)) {
    const std::uint32_t line = earlier.to.place.line;
    if (earlier.to.device == channel.to.device) {
      return fmt::format("duplicate channel: {} already goes to {}, on line {}", port, receiver,
                         line);
    }
    if (earlier.pattern != Pattern::publish || channel.pattern != Pattern::publish) {
      return fmt::format(
          "{} already has a channel, on line {}; several may leave one port only if each has "
          "pattern = \"publish\"",
          port, line);
    }
    if (earlier.at_least_once != channel.at_least_once) {
      return fmt::format("the channels from {} must agree on 'delivery'; the other is on line {}",
                         port, line);
    }
    if (earlier.compression.codec != channel.compression.codec ||
        earlier.compression.level != channel.compression.level) {
      return fmt::format(
          "the channels from {} must agree on 'compress' and 'level', since a message is "
          "compressed once for all; the other is on line {}",
          port, line);
    }
  }
  return "";
}

ChannelSpec read_terms(const TableReader& reader) {
  ChannelSpec channel;
  const auto pattern = reader.choice("pattern", {"push", "by-frame", "publish"});
  // Publish allows the most, so that a misspelt pattern sets off no further complaints.
  const Pattern fallback = reader.has("pattern") ? Pattern::publish : Pattern::push;
  channel.pattern = pattern ? static_cast<Pattern>(*pattern) : fallback;
  channel.at_least_once = reader.choice("delivery", {"at-most-once", "at-least-once"}) == 1U;
  channel.window = reader.size("window").value_or(channel.window);
  channel.idle_timeout = std::min<std::chrono::nanoseconds>(
      reader.duration("idle_timeout").value_or(channel.idle_timeout), std::chrono::hours(24 * 365));
  channel.balance = reader.flag("balance").value_or(channel.balance);
  if (reader.has("balance") && pattern != 1U && (pattern || !reader.has("pattern"))) {
    reader.reject("balance", "only a channel with pattern = \"by-frame\" has shares to balance");
  }
  channel.filter = read_filter(reader);
  channel.compression = read_compression(reader);
  channel.overflow = static_cast<Overflow>(
      reader.choice("overflow", {"block", "drop-newest", "drop-oldest"}).value_or(0));
  if (channel.overflow != Overflow::block) {
    if (channel.pattern != Pattern::publish) {
      reader.reject("overflow", "only a channel with pattern = \"publish\" can drop messages");
    } else if (channel.at_least_once) {
      reader.reject("overflow", "a channel that delivers at least once cannot drop messages");
    }
  }
  return channel;
}

}  // namespace

bool check_name(const std::string& kind, const std::string& name, const Place& place,
                Mistakes& mistakes) {
  constexpr std::size_t name_limit = 64;
  if (text::is_plain_name(name, name_limit) && name.find('.') == std::string::npos) return true;
  mistakes.add(place, fmt::format("{} cannot name a {}: use up to {} letters, digits, '_' and '-'",
                                  text::quoted(name), kind, name_limit));
  return false;
}

void read_channel(const Table& table, Topology& topology, Mistakes& mistakes) {
  const TableReader reader(table, mistakes);
  const std::vector<std::string> misspelt = check_keys(table, mistakes);
  for (const std::string key : {"from", "to"}) {
    if (!reader.has(key) && std::ranges::count(misspelt, key) == 0) {
      mistakes.add(table.place, "this channel needs a " + text::quoted(key));
    }
  }
  ChannelSpec channel = read_terms(reader);
  if (std::ranges::count(misspelt, "pattern") != 0) channel.pattern = Pattern::publish;

  std::optional<Endpoint> from;
  if (const std::optional<std::string> word = reader.single("from")) {
    from = read_endpoint(*word, "out", table.place_of("from"), topology, mistakes);
  }
  const std::vector<std::string> receivers = reader.list("to");
  if (receivers.size() > 1 && channel.pattern != Pattern::publish) {
    reader.reject("to",
                  "a list needs pattern = \"publish\"; to share work out, give one device several "
                  "'replicas'");
    channel.pattern = Pattern::publish;
  }

  std::size_t added = 0;
  for (const std::string& word : receivers) {
    const auto to = read_endpoint(word, "in", table.place_of("to"), topology, mistakes);
    if (!from || !to) continue;
    channel.from = *from;
    channel.to = *to;
    if (const std::string why = conflict(channel, topology); !why.empty()) {
      mistakes.add(to->place, why);
      continue;
    }
    topology.add(channel);
    ++added;
  }
  if (added == 0 || added < receivers.size()) topology.all_channels_read = false;
}

}  // namespace tailrace::runner

#include "device/fairmq/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tailrace/error.hpp>
#include <tailrace/options.hpp>

#include "os/text.hpp"

namespace tailrace::detail::fairmq {
namespace {

/// Those that are read here, and then those of FairMQ's that mean nothing to a Tailrace device.
const std::vector<std::string>& general_options() {
  static const std::vector<std::string> names{
      "id", "config-key", "mq-config", "channel-config", "transport", "channel-port", "memory",
      "drain-timeout",
      //
      "control", "catch-signals", "session", "severity", "file-severity", "verbosity", "color",
      "log-to-file", "io-threads", "network-interface", "init-timeout", "max-run-time", "rate",
      "ofi-size-hint", "plugin", "plugin-search-path", "P", "S"};
  return names;
}

std::string with_underscores(std::string key) {
  std::ranges::replace(key, '-', '_');
  return key;
}

}  // namespace

Arguments::Arguments(std::span<const std::string> words) {
  std::vector<std::string>* values = nullptr;
  for (const std::string& word : words) {
    if (word.starts_with("--")) {
      const std::size_t equals = word.find('=');
      values = &given_[word.substr(2, equals - 2)];
      if (equals != std::string::npos) values->push_back(word.substr(equals + 1));
    } else if (word == "-P" || word == "-S") {
      values = &given_[word.substr(1)];
    } else if (values != nullptr) {
      values->push_back(word);
    }
  }
  id = single("id");
  if (id.empty()) throw InputError("a FairMQ device needs --id NAME");
  Size limit{memory};
  read("memory", limit);
  memory = limit.bytes;
  if (memory == 0) throw InputError("--memory must be over 0");
  read("drain-timeout", drain_timeout);
  read_channels();
}

std::string Arguments::single(const std::string& key, const std::string& fallback) const {
  const auto found = given_.find(key);
  if (found == given_.end()) return fallback;
  if (found->second.size() != 1) throw InputError(fmt::format("--{} takes one value", key));
  return found->second.front();
}

template <class T>
void Arguments::read(const std::string& key, T& value) const {
  if (!given_.contains(key)) return;
  const std::string word = single(key);
  try {
    parse_option(word, value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("--{}: {}", key, error.what()));
  }
}

void Arguments::read_channels() {
  // As in FairMQ, a file leaves --channel-config unread.
  if (const std::string path = single("mq-config"); !path.empty()) {
    const std::string key = single("config-key", id);
    std::vector<std::string> known;
    for (DeviceConfig& device : read_config(path)) {
      if (device.id == key) channels = std::move(device.channels);
      known.push_back(device.id);
    }
    if (std::ranges::count(known, key) == 0) {
      throw InputError(fmt::format("{} has no device {}{}", text::printable(path),
                                   text::quoted(key), text::suggestion(key, known)));
    }
  } else if (given_.contains("channel-config")) {
    for (const std::string& word : given_["channel-config"]) {
      channels.push_back(read_channel_option(word));
    }
  } else {
    throw InputError("give the device's channels, with --mq-config FILE or --channel-config");
  }

  const std::string usual = text::lower_case(single("transport", "zeromq"));
  std::vector<std::string> names;
  for (ChannelConfig& channel : channels) {
    if (std::ranges::count(names, channel.name) != 0) {
      throw InputError("--channel-config gives the channel " + text::quoted(channel.name) +
                       " twice; repeat address= in one, for several sockets");
    }
    names.push_back(channel.name);
    for (SocketConfig& socket : channel.sockets) {
      if (socket.transport.empty()) socket.transport = usual;
    }
  }
  if (!given_.contains("channel-port")) return;
  for (const std::string& word : given_["channel-port"]) {
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (equals == std::string::npos) throw InputError("--channel-port takes CHANNEL=PORT");
    if (std::ranges::count(names, name) == 0) {
      throw InputError("--channel-port: there is no channel " + text::quoted(name) +
                       text::suggestion(name, names));
    }
    ports[name] = word.substr(equals + 1);
  }
}

std::map<std::string, Setting> Arguments::options() const {
  std::map<std::string, Setting> all;
  for (const auto& [key, values] : given_) {
    const Setting setting{values.empty() ? std::vector<std::string>{"true"} : values,
                          values.size() > 1};
    all[key] = setting;
    all.try_emplace(with_underscores(key), setting);
  }
  return all;
}

void Arguments::check_options(const std::vector<std::string>& asked) const {
  std::vector<std::string> known = asked;
  known.insert(known.end(), general_options().begin(), general_options().end());
  for (const auto& [key, values] : given_) {
    if (key.starts_with("shm-") || key.starts_with("bad-alloc-") ||
        std::ranges::count(known, key) != 0 ||
        std::ranges::count(asked, with_underscores(key)) != 0) {
      continue;
    }
    const std::string meant = text::nearest(key, known);
    throw InputError("unknown option " + text::quoted("--" + key) +
                     (!meant.empty()  ? text::suggestion(key, known)
                      : asked.empty() ? "; the device has none of its own"
                                      : text::suggestion(key, asked)));
  }
}

}  // namespace tailrace::detail::fairmq

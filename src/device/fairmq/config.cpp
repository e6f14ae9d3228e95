#include "device/fairmq/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tailrace/error.hpp>
#include <tailrace/options.hpp>

#include "device/fairmq/json_tree.hpp"
#include "os/text.hpp"

namespace tailrace::detail::fairmq {
namespace {

using Shape = JsonTree::Shape;

/// Without the spaces round them, and leaving out the empty ones.
std::vector<std::string> pieces_of(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, at), text.size());
    const std::string_view piece = text.substr(at, end - at);
    if (const std::size_t first = piece.find_first_not_of(" \t"); first != std::string::npos) {
      pieces.emplace_back(piece.substr(first, piece.find_last_not_of(" \t") - first + 1));
    }
    at = end + 1;
  }
  return pieces;
}

class ConfigReader {
 public:
  explicit ConfigReader(std::string origin) : origin_(std::move(origin)) {}

  std::vector<DeviceConfig> devices(const JsonTree& root) const {
    const JsonTree* const options = root.find("fairMQOptions");
    if (options == nullptr) fail(root, "there is no \"fairMQOptions\", so this is not FairMQ's");
    std::vector<DeviceConfig> all;
    for (const JsonTree* entry : listed(*options, "device")) {
      std::string id = value(*entry, "key");
      if (id.empty()) id = value(*entry, "id");
      if (id.empty() && entry->find("channels") == nullptr) continue;  // Only a comment.
      if (id.empty()) fail(*entry, "this device has neither an \"id\" nor a \"key\"");
      auto device = std::ranges::find(all, id, &DeviceConfig::id);
      if (device == all.end()) device = all.insert(device, {id});
      for (const JsonTree* node : listed(*entry, "channel")) {
        ChannelConfig next = channel(*node);
        const auto twin = std::ranges::find(device->channels, next.name, &ChannelConfig::name);
        if (twin != device->channels.end()) {
          fail(*node, fmt::format("device {} has a channel {} already", text::quoted(id),
                                  text::quoted(next.name)));
        }
        device->channels.push_back(std::move(next));
      }
    }
    if (all.empty()) fail(*options, "\"fairMQOptions\" has no \"devices\"");
    return all;
  }

  ChannelConfig channel(const JsonTree& node) const {
    ChannelConfig config{value(node, "name")};
    if (config.name.empty()) fail(node, "this channel has no name");
    if (const std::uint64_t clones = count_sockets(node); clones != 0) {
      config.sockets.assign(clones, socket(node, node));
      return config;
    }
    for (const JsonTree* own : listed(node, "socket")) config.sockets.push_back(socket(*own, node));
    if (config.sockets.empty()) config.sockets.push_back(socket(node, node));
    return config;
  }

 private:
  std::string place_of(const JsonTree& node) const {
    return node.line == 0 ? origin_ : fmt::format("{}:{}", origin_, node.line);
  }
  [[noreturn]] void fail(const JsonTree& node, const std::string& why) const {
    throw InputError(place_of(node) + ": " + why);
  }

  std::string value(const JsonTree& node, const char* key) const {
    const JsonTree* const found = node.find(key);
    if (found == nullptr) return "";
    if (found->shape != Shape::scalar) fail(*found, fmt::format("\"{}\" must be one value", key));
    return found->text;
  }

  /// The objects in every list of "devices", say, and those that old files give each as a "device".
  std::vector<const JsonTree*> listed(const JsonTree& node, const std::string& singular) const {
    std::vector<const JsonTree*> found;
    for (const JsonTree& child : node.children) {
      if (child.key == singular && child.shape == Shape::object) found.push_back(&child);
      if (child.key != singular + "s") continue;
      if (child.shape != Shape::array) fail(child, fmt::format("\"{}\" must be a list", child.key));
      for (const JsonTree& item : child.children) {
        if (item.shape != Shape::object) fail(item, "a " + singular + " must be an object, in { }");
        found.push_back(&item);
      }
    }
    return found;
  }

  std::uint64_t count_sockets(const JsonTree& node) const {
    constexpr std::uint64_t most = 4096;
    const std::string given = value(node, "numSockets");
    try {
      return given.empty() ? 0 : parse_unsigned(given, most);
    } catch (const InputError& error) {
      fail(*node.find("numSockets"), std::string("numSockets: ") + error.what());
    }
  }

  SocketConfig socket(const JsonTree& own, const JsonTree& common) const {
    const auto inherited = [&](const char* key) {
      return value(own.find(key) != nullptr ? own : common, key);
    };
    SocketConfig config{place_of(own), text::lower_case(inherited("type")),
                        text::lower_case(inherited("transport"))};
    if (config.transport == "default") config.transport.clear();
    const std::string method = text::lower_case(inherited("method"));
    for (const std::string& address : pieces_of(inherited("address"), ",;")) {
      if (address == "unspecified") continue;
      // A mark in front overrides the method.
      const bool marked = std::string_view("@+>").find(address[0]) != std::string_view::npos;
      if (!marked && method != "bind" && method != "connect") {
        fail(own, fmt::format("the method for {} must be bind or connect, not {}",
                              text::quoted(address), text::quoted(method)));
      }
      config.endpoints.push_back(
          {address.substr(marked ? 1 : 0), marked ? address[0] == '@' : method == "bind"});
    }
    return config;
  }

  const std::string origin_;
};

}  // namespace

std::vector<DeviceConfig> read_config(const std::string& path) {
  return ConfigReader(text::printable(path)).devices(read_json(path));
}

ChannelConfig read_channel_option(const std::string& word) {
  const std::vector<std::string> keys{
      "name",        "type",          "method",        "address",      "transport",    "sndBufSize",
      "rcvBufSize",  "sndKernelSize", "rcvKernelSize", "sndTimeoutMs", "rcvTimeoutMs", "linger",
      "rateLogging", "portRangeMin",  "portRangeMax",  "autoBind",     "numSockets"};
  const std::string origin = "--channel-config " + text::printable(word);
  JsonTree channel{.shape = Shape::object};
  std::string_view rest = word;
  // The name may also come first, before a colon.
  if (const auto mark = rest.find_first_of(":="); mark != std::string::npos && rest[mark] == ':') {
    channel.children.push_back({.key = "name", .text = word.substr(0, mark)});
    rest.remove_prefix(mark + 1);
  }
  for (const std::string& piece : pieces_of(rest, ",")) {
    const std::size_t equals = piece.find('=');
    JsonTree setting{.key = piece.substr(0, equals), .text = piece.substr(equals + 1)};
    if (std::ranges::find(keys, setting.key) == keys.end()) {
      throw InputError(fmt::format("{}: unknown key {}{}", origin, text::quoted(setting.key),
                                   text::suggestion(setting.key, keys)));
    }
    if (equals == std::string::npos) {
      throw InputError(fmt::format("{}: {} needs a value", origin, text::quoted(piece)));
    }
    if (setting.key == "address") {
      setting = {.shape = Shape::object, .key = "socket", .children = {setting}};
    }
    channel.children.push_back(std::move(setting));
  }
  return ConfigReader(origin).channel(channel);
}

}  // namespace tailrace::detail::fairmq

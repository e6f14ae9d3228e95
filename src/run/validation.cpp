#include "run/validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "device/runtime.hpp"
#include "os/text.hpp"
#include "run/plan.hpp"
#include "stock/catalogue.hpp"

namespace tailrace::runner {
namespace {

namespace fs = std::filesystem;

bool contains(const std::vector<std::string>& words, const std::string& word) {
  return std::ranges::find(words, word) != words.end();
}

bool is_stock(const DeviceSpec& device, std::string_view type) {
  return device.stock != nullptr && device.stock->name == type;
}

void check_keys(const DeviceSpec& device, const detail::Configured& declared, Mistakes& mistakes) {
  std::vector<std::string> known = declared.keys;
  known.insert(known.end(), runner_keys().begin(), runner_keys().end());
  for (const auto& [key, setting] : device.options) {
    if (contains(declared.keys, key)) continue;
    mistakes.add(device.table.place_of(key),
                 fmt::format("unknown key {} for device {}{}", text::quoted(key),
                             text::quoted(device.name()), text::suggestion(key, known)));
  }
}

/// Checks one side of a device, and returns the ports that channels name there.
std::vector<std::string> check_ports(const Topology& topology, std::size_t device,
                                     Endpoint ChannelSpec::* side,
                                     const std::vector<std::string>& ports, Mistakes& mistakes) {
  const char* kind = side == &ChannelSpec::to ? "input" : "output";
  const std::string name = text::quoted(topology.devices[device].name());
  std::vector<std::string> used;
  for (const ChannelSpec& channel : topology.channels) {
    const Endpoint& end = channel.*side;
    if (end.device != device) continue;
    used.push_back(end.port);
    if (ports.empty()) {
      mistakes.add(end.place, fmt::format("device {} has no {}", name, kind));
    } else if (!contains(ports, end.port)) {
      mistakes.add(end.place,
                   fmt::format("device {} has no {} port {}{}", name, kind, text::quoted(end.port),
                               text::suggestion(end.port, ports)));
    }
  }
  return used;
}

void check_frames_stay_whole(const Topology& topology, std::size_t device, Mistakes& mistakes) {
  const DeviceSpec& builder = topology.devices[device];
  for (const ChannelSpec& channel : topology.channels) {
    if (channel.to.device == device && channel.to.port == "in" &&
        channel.pattern == detail::Pattern::push) {
      mistakes.add(channel.to.place,
                   fmt::format("{} builds frames in {} replicas, and this channel would split a "
                               "frame among them; add pattern = \"by-frame\"",
                               text::quoted(builder.name()), builder.replicas));
    }
  }
}

/// The option that is probably a misspelling of a required key which is absent, or "".
std::string misspelling_of(const std::string& required, const DeviceSpec& device) {
  std::vector<std::string> written;
  for (const auto& [key, setting] : device.options) {
    if (keys_overlap(key, required)) return "";
    written.push_back(key);
  }
  return required.empty() ? "" : text::nearest(required, written);
}

/// A constructor stops at its first complaint. To hear the next, this mends or drops the option at
/// fault and asks again.
void check_stock_device(const Topology& topology, std::size_t index, Mistakes& mistakes) {
  DeviceSpec device = topology.devices[index];
  detail::Plan plan = make_plan(topology, index, 0, {});
  std::vector<std::string> reported;
  for (;;) {
    plan.options = device.options;
    auto answer = detail::describe_device(device.stock->type, plan);
    if (auto* declared = std::get_if<detail::Configured>(&answer)) {
      declared->keys.insert(declared->keys.end(), reported.begin(), reported.end());
      return check_declared(topology, index, *declared, mistakes);
    }
    const auto& failed = std::get<detail::Failed>(answer);
    const auto same = [&](const std::string& key) { return keys_overlap(key, failed.key); };
    // With an option dropped, one that seems to be missing may only be its alternative.
    const bool knock_on = !reported.empty() && !device.options.contains(failed.key) &&
                          misspelling_of(failed.key, device).empty();
    if (knock_on || std::ranges::any_of(reported, same)) return;
    note_refusal(device, failed, mistakes);
    reported.push_back(failed.key);
    if (const std::string typed = misspelling_of(failed.key, device); !typed.empty()) {
      device.options[failed.key] = device.options.extract(typed).mapped();
      reported.push_back(typed);
    } else if (device.options.erase(failed.key) == 0) {
      return;
    }
  }
}

std::optional<fs::path> file_of(const Topology& topology, const DeviceSpec& device) {
  const auto path = device.options.find("path");
  if (device.stock == nullptr || path == device.options.end() || path->second.list) return {};
  return fs::path(topology.base) / path->second.values.front();
}

/// Special files such as /dev/null may be shared.
bool same_regular_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::exists(a, error)) return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const fs::path full = fs::weakly_canonical(a, error);
  return !error && full == fs::weakly_canonical(b, error);
}

}  // namespace

void check_declared(const Topology& topology, std::size_t device,
                    const detail::Configured& declared, Mistakes& mistakes) {
  const DeviceSpec& spec = topology.devices[device];
  check_keys(spec, declared, mistakes);
  const auto inputs = check_ports(topology, device, &ChannelSpec::to, declared.inputs, mistakes);
  const auto outputs =
      check_ports(topology, device, &ChannelSpec::from, declared.outputs, mistakes);
  if (spec.replicas > 1 && (declared.needs_sources || is_stock(spec, "builder"))) {
    check_frames_stay_whole(topology, device, mistakes);
  }
  if (!topology.all_channels_read) return;
  if (!declared.inputs.empty() && inputs.empty()) {
    mistakes.add(spec.table.place,
                 fmt::format("no channel leads to device {}; add a [[channel]] with to = \"{}{}\"",
                             text::quoted(spec.name()), spec.name(),
                             contains(declared.inputs, "in") ? "" : "." + declared.inputs.front()));
  }
  for (const std::string& port : declared.outputs) {
    if (contains(outputs, port)) continue;
    mistakes.warn(
        spec.table.place,
        fmt::format("no channel leaves {}, so what is sent there is counted and discarded",
                    text::quoted(spec.name() + "." + port)));
  }
}

void note_refusal(const DeviceSpec& device, const detail::Failed& failed, Mistakes& mistakes) {
  const std::string text = "device " + text::quoted(device.name()) + ": " + failed.text;
  const std::string typed = misspelling_of(failed.key, device);
  if (typed.empty()) return mistakes.add(device.table.place_of(failed.key), text);
  mistakes.add(device.table.place_of(typed),
               fmt::format("{}; did you mean {} for {}?", text, text::quoted(failed.key),
                           text::quoted(typed)));
}

void check_stock_devices(const Topology& topology, Mistakes& mistakes) {
  for (std::size_t index = 0; index < topology.devices.size(); ++index) {
    if (topology.devices[index].stock != nullptr) check_stock_device(topology, index, mistakes);
  }
}

void check_files(const Topology& topology, Mistakes& mistakes) {
  for (const DeviceSpec& writer : topology.devices) {
    const std::optional<fs::path> written = file_of(topology, writer);
    if (!written || !is_stock(writer, "file-sink")) continue;
    if (same_regular_file(*written, topology.path)) {
      mistakes.add(writer.table.place_of("path"), "this path is the topology file itself");
    }
    for (const DeviceSpec& other : topology.devices) {
      const bool writes = is_stock(other, "file-sink");
      const std::optional<fs::path> path = file_of(topology, other);
      if ((writes && &other >= &writer) || !path || !same_regular_file(*written, *path)) continue;
      mistakes.add(writer.table.place_of("path"),
                   fmt::format("device {} would write {}, which device {} {}",
                               text::quoted(writer.name()), text::quoted(written->native()),
                               text::quoted(other.name()), writes ? "also writes" : "reads"));
    }
  }
}

const DeviceSpec* user_of_file(const Topology& topology, const std::string& path) {
  for (const DeviceSpec& device : topology.devices) {
    const std::optional<fs::path> used = file_of(topology, device);
    if (used && same_regular_file(fs::absolute(path), *used)) return &device;
  }
  return nullptr;
}

}  // namespace tailrace::runner

#include "run/validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "device/runtime.hpp"
#include "formats/path_pattern.hpp"
#include "os/file.hpp"
#include "os/text.hpp"
#include "run/placement.hpp"
#include "run/plan.hpp"
#include "stock/catalogue.hpp"

namespace tailrace::runner {
namespace {

namespace fs = std::filesystem;

bool contains(const std::vector<std::string>& words, const std::string& word) {
  return std::ranges::find(words, word) != words.end();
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
  const bool inputs = side == &ChannelSpec::to;
  const char* kind = inputs ? "input" : "output";
  const std::string name = text::quoted(topology.devices[device].name());
  std::vector<std::string> used;
  for (const ChannelSpec& channel :
       inputs ? topology.inputs_of(device) : topology.outputs_of(device)) {
    const Endpoint& end = channel.*side;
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
  for (const ChannelSpec& channel : topology.inputs_of(device)) {
    if (channel.to.port == "in" && channel.pattern == detail::Pattern::push) {
      mistakes.add(channel.to.place,
                   fmt::format("{} builds frames in {} replicas, and this channel would split a "
                               "frame among them; add pattern = \"by-frame\"",
                               text::quoted(builder.name()), builder.replicas));
    }
  }
}

/// Each replica knows only what it has itself recorded.
void check_repeats_return(const Topology& topology, std::size_t sink, Mistakes& mistakes) {
  for (const ChannelSpec& channel : topology.inputs_of(sink)) {
    if (channel.pattern == detail::Pattern::push) {
      mistakes.warn(channel.to.place,
                    fmt::format("after a crash, two replicas of {} may record the same frame; add "
                                "pattern = \"by-frame\"",
                                text::quoted(topology.devices[sink].name())));
    }
  }
}

/// A constructor stops at its first complaint. To hear the next, this drops the option at fault, or
/// gives it the name that was meant, and asks again.
void check_stock_device(const Topology& topology, std::size_t index, detail::Plan plan,
                        Mistakes& mistakes) {
  const DeviceSpec& device = topology.devices[index];
  std::vector<std::string> dropped;
  std::set<std::string> mended;
  for (;;) {
    auto answer = detail::describe_device(device.stock->type, plan);
    if (auto* declared = std::get_if<detail::Configured>(&answer)) {
      declared->keys.insert(declared->keys.end(), dropped.begin(), dropped.end());
      return check_declared(topology, index, *declared, mistakes);
    }
    const auto& failed = std::get<detail::Failed>(answer);
    if (mended.contains(failed.key)) return;
    if (plan.options.erase(failed.key) != 0) {
      note_refusal(device, failed, mistakes);
      dropped.push_back(failed.key);
      continue;
    }
    // With an option dropped, one that seems to be missing may only be its alternative.
    if (dropped.empty()) return note_refusal(device, failed, mistakes);
    if (contains(dropped, failed.key) || text::nearest(failed.key, {dropped.back()}).empty())
      return;
    plan.options[failed.key] = device.options.at(dropped.back());
    mended.insert(failed.key);
  }
}

/// What a stock device's `path` names: a file for each replica, and all that match a pattern.
std::set<fs::path> files_of(const Topology& topology, const DeviceSpec& device) {
  using formats::PathPattern;
  if (device.path().empty() || device.path() == "-") return {};
  const PathPattern pattern(fs::path(topology.base) / device.path());
  std::set<fs::path> files;
  if (!device.is("file-sink")) {
    for (const std::string& path : pattern.expand()) files.insert(path);
    files.insert(pattern.text());
    return files;
  }
  for (std::uint32_t replica = 0; replica < device.replicas; ++replica) {
    files.insert(pattern.with(PathPattern::replica, replica).text());
  }
  // Otherwise those that exist are left alone.
  if (device.options.contains("overwrite")) {
    for (const PathPattern::Match& match : pattern.find()) files.insert(match.path);
  }
  return files;
}

/// Special files such as /dev/null may be shared.
bool same_regular_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::exists(a, error)) return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const fs::path full = fs::weakly_canonical(a, error);
  return !error && full == fs::weakly_canonical(b, error);
}

bool uses(const Topology& topology, const DeviceSpec& device, const fs::path& file) {
  return std::ranges::any_of(files_of(topology, device),
                             [&](const fs::path& used) { return same_regular_file(file, used); });
}

void check_written(const Topology& topology, const DeviceSpec& writer, const fs::path& file,
                   Mistakes& mistakes) {
  const Place& place = writer.table.place_of("path");
  if (same_regular_file(file, topology.path)) mistakes.add(place, "this path is the topology file");
  for (const DeviceSpec& other : topology.devices) {
    // Of two writers, the later one is told.
    const bool writes = other.is("file-sink");
    if ((writes && &other >= &writer) || !uses(topology, other, file)) continue;
    mistakes.add(place, fmt::format("device {} would write {}, which device {} {}",
                                    text::quoted(writer.name()), text::quoted(file.native()),
                                    text::quoted(other.name()), writes ? "also writes" : "reads"));
  }
}

void check_streams(const Topology& topology, const DeviceSpec& device, Mistakes& mistakes) {
  if (device.is("file-sink") && device.restart &&
      (device.path() == "-" || os::is_named_pipe(fs::path(topology.base) / device.path()))) {
    mistakes.add(
        device.table.place_of("restart"),
        "a sink cannot be restarted on a pipe, where it could not take back a torn record");
  }
  for (const DeviceSpec& other : topology.devices) {
    if (&other == &device) return;
    const bool reads = device.reads_standard_input() && other.reads_standard_input();
    if (!reads && !(device.writes_standard_output() && other.writes_standard_output())) continue;
    return mistakes.add(device.table.place_of("path"),
                        fmt::format("device {} has standard {} already", text::quoted(other.name()),
                                    reads ? "input" : "output"));
  }
}

}  // namespace

void check_declared(const Topology& topology, std::size_t device,
                    const detail::Configured& declared, Mistakes& mistakes) {
  const DeviceSpec& spec = topology.devices[device];
  check_keys(spec, declared, mistakes);
  const auto inputs = check_ports(topology, device, &ChannelSpec::to, declared.inputs, mistakes);
  const auto outputs =
      check_ports(topology, device, &ChannelSpec::from, declared.outputs, mistakes);
  if (spec.replicas > 1 && declared.builds_frames) {
    check_frames_stay_whole(topology, device, mistakes);
  }
  if (spec.replicas > 1 && spec.is("file-sink") && spec.may_see_repeats) {
    check_repeats_return(topology, device, mistakes);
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
  mistakes.add(device.table.place_of(failed.key),
               "device " + text::quoted(device.name()) + ": " + failed.text);
}

void check_stock_devices(const Topology& topology, Mistakes& mistakes) {
  const RunState placed = place_replicas(topology, 1);
  for (std::size_t index = 0; index < topology.devices.size(); ++index) {
    if (topology.devices[index].stock == nullptr) continue;
    const ReplicaId first{static_cast<std::uint32_t>(index), 0};
    check_stock_device(topology, index, make_plan(topology, placed, first, {}), mistakes);
  }
}

void check_files(const Topology& topology, Mistakes& mistakes) {
  for (const DeviceSpec& writer : topology.devices) {
    check_streams(topology, writer, mistakes);
    if (!writer.is("file-sink")) continue;
    for (const fs::path& file : files_of(topology, writer))
      check_written(topology, writer, file, mistakes);
  }
}

const DeviceSpec* user_of_file(const Topology& topology, const std::string& path) {
  for (const DeviceSpec& device : topology.devices) {
    if (uses(topology, device, fs::absolute(path))) return &device;
  }
  return nullptr;
}

}  // namespace tailrace::runner

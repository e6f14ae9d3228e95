#include "run/validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "device/runtime.hpp"
#include "os/text.hpp"
#include "run/placement.hpp"
#include "run/plan.hpp"
#include "stock/catalogue.hpp"

namespace tailrace::runner {
namespace {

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

}  // namespace tailrace::runner

#include "run/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "message/sieve.hpp"
#include "os/text.hpp"

namespace tailrace::runner {
namespace {

detail::PortPlan port_plan(const Topology& topology, const ChannelSpec& channel,
                           const std::string& port, bool threads) {
  detail::PortPlan plan;
  plan.port = port;
  plan.address = fmt::format("{}://{}.{}", threads ? "inproc" : "local",
                             topology.devices[channel.from.device].name(), channel.from.port);
  plan.pattern = channel.pattern;
  plan.at_least_once = channel.at_least_once;
  return plan;
}

void add_peers(const DeviceSpec& device, detail::PortPlan& port) {
  for (std::uint32_t replica = 0; replica < device.replicas; ++replica) {
    port.peers.push_back(device.replica_name(replica));
  }
}

bool has_filter(const ChannelSpec& channel) { return !detail::Sieve(channel.filter).passes_all(); }

void add_filter(const DeviceSpec& receiver, const ChannelSpec& channel, detail::PortPlan& port) {
  if (!has_filter(channel)) return;
  for (std::uint32_t replica = 0; replica < receiver.replicas; ++replica) {
    port.filters[receiver.replica_name(replica)] = channel.filter;
  }
}

bool is_thinned(const Topology& topology, const ChannelSpec& channel) {
  const std::size_t sender = channel.from.device;
  return has_filter(channel) || std::ranges::any_of(topology.channels, [&](const auto& other) {
           return has_filter(other) &&
                  (other.to.device == sender || topology.feeds(other.to.device, sender));
         });
}

/// The sources that get through the filters on some path. With no value, all do.
using Passing = std::optional<std::set<std::uint32_t>>;

Passing narrowed(const Passing& passing, const Filter& filter) {
  if (filter.sources.empty()) return passing;
  std::set<std::uint32_t> both;
  for (const std::uint32_t source : filter.sources) {
    if (!passing || passing->contains(source)) both.insert(source);
  }
  return both;
}

/// A restarted source starts again with the last frame that it had begun.
bool can_repeat(const Topology& topology, const ChannelSpec& channel) {
  const auto feeds_sender = [&](const ChannelSpec& other) {
    return other.to.device == channel.from.device;
  };
  return channel.at_least_once || (topology.devices[channel.from.device].restart &&
                                   std::ranges::none_of(topology.channels, feeds_sender));
}

}  // namespace

detail::Plan make_plan(const Topology& topology, std::size_t device, std::uint32_t replica,
                       const Placement& placement) {
  const DeviceSpec& spec = topology.devices[device];
  std::size_t all_replicas = 0;
  for (const DeviceSpec& other : topology.devices) all_replicas += other.replicas;

  detail::Plan plan;
  plan.name = spec.replica_name(replica);
  plan.replica = replica;
  plan.replicas = spec.replicas;
  plan.domain = placement.domain;
  plan.base = topology.base;
  plan.memory = spec.memory;
  plan.heap = placement.threads;
  plan.spin = placement.cores >= all_replicas;
  plan.options = spec.options;
  for (const ChannelSpec& channel : topology.channels) {
    if (can_repeat(topology, channel) && !plan.may_see_repeats) {
      plan.may_see_repeats =
          channel.to.device == device || topology.feeds(channel.to.device, device);
    }
    if (channel.to.device == device) {
      detail::PortPlan& input = plan.inputs.emplace_back(
          port_plan(topology, channel, channel.to.port, placement.threads));
      input.window = channel.window;
      input.overflow = channel.overflow;
      input.filter = channel.filter;
      input.thinned = is_thinned(topology, channel);
      add_peers(topology.devices[channel.from.device], input);
    }
    if (channel.from.device == device) {
      auto output = std::ranges::find(plan.outputs, channel.from.port, &detail::PortPlan::port);
      if (output == plan.outputs.end()) {
        output = plan.outputs.insert(
            output, port_plan(topology, channel, channel.from.port, placement.threads));
      }
      output->compression = channel.compression;
      add_peers(topology.devices[channel.to.device], *output);
      add_filter(topology.devices[channel.to.device], channel, *output);
    }
  }
  return plan;
}

std::vector<std::uint32_t> sources_for(const Topology& topology, std::size_t device,
                                       const std::vector<Declaration>& declarations,
                                       Mistakes& mistakes) {
  const DeviceSpec& spec = topology.devices[device];
  const auto complain = [&](const std::string& why) {
    if (!declarations[device].needs_sources) return;
    mistakes.add(spec.table.place,
                 fmt::format("device {} cannot tell when a frame is complete, because {}; set "
                             "`sources` here, or call announce() upstream",
                             text::quoted(spec.name()), why));
  };

  std::set<std::uint32_t> sources;
  std::set<std::size_t> silent;
  std::set<std::pair<std::size_t, Passing>> reached;
  std::vector<std::pair<std::size_t, Passing>> open{{device, std::nullopt}};
  while (!open.empty()) {
    const auto [receiver, downstream] = std::move(open.back());
    open.pop_back();
    for (const ChannelSpec& channel : topology.channels) {
      if (channel.to.device != receiver || (receiver == device && channel.to.port != "in"))
        continue;
      const Passing passing = narrowed(downstream, channel.filter);
      if (!reached.emplace(channel.from.device, passing).second) continue;
      const Declaration& sender = declarations[channel.from.device];
      if (sender.announced) {
        for (const std::uint32_t source : *sender.announced) {
          if (!passing || passing->contains(source)) sources.insert(source);
        }
        continue;
      }
      if (sender.produces && silent.insert(channel.from.device).second) {
        complain(text::quoted(topology.devices[channel.from.device].name()) +
                 " announced no sources");
      }
      open.emplace_back(channel.from.device, passing);
    }
  }
  return {sources.begin(), sources.end()};
}

}  // namespace tailrace::runner

#include "run/dropping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "os/text.hpp"

namespace tailrace::runner {
namespace {

void check_way_to_builder(const Topology& topology, std::size_t source,
                          const std::vector<Builds>& builds, Mistakes& mistakes) {
  const DeviceSpec& spec = topology.devices[source];
  bool found = false;
  std::set<std::size_t> reached;
  for (std::vector<std::size_t> open{source}; !open.empty();) {
    const std::size_t sender = open.back();
    open.pop_back();
    for (const ChannelSpec& channel : topology.outputs_of(sender)) {
      if (channel.overflow != Overflow::block) continue;
      if (channel.at_least_once) {
        mistakes.add(channel.to.place,
                     fmt::format("{} drops frames, so delivery can be at least once only after "
                                 "the builder: a restarted one would not know what was dropped",
                                 text::quoted(spec.name())));
      }
      const std::size_t receiver = channel.to.device;
      if (builds[receiver] != Builds::no && channel.to.port == "in") {
        found = true;
      } else if (reached.insert(receiver).second) {
        open.push_back(receiver);
      }
    }
  }
  if (found || !topology.all_channels_read) return;
  mistakes.add(
      spec.table.place_of("overload.policy"),
      fmt::format("{} drops frames, which needs a builder to discard the rest of each; put "
                  "one downstream, on channels with overflow = \"block\"",
                  text::quoted(spec.name())));
}

}  // namespace

std::vector<Builds> guess_builders(const Topology& topology) {
  std::vector<Builds> builds;
  for (const DeviceSpec& device : topology.devices) {
    const Builds otherwise = device.stock == nullptr ? Builds::perhaps : Builds::no;
    builds.push_back(device.is("builder") ? Builds::yes : otherwise);
  }
  return builds;
}

void check_dropping(const Topology& topology, const std::vector<Builds>& builds,
                    Mistakes& mistakes) {
  for (std::size_t device = 0; device < builds.size(); ++device) {
    const auto& options = topology.devices[device].options;
    const auto policy = options.find("overload.policy");
    if (policy != options.end() && !policy->second.list &&
        text::lower_case(policy->second.values.front()) == "drop-frames") {
      check_way_to_builder(topology, device, builds, mistakes);
    }
  }
}

std::vector<std::vector<std::string>> ports_to_builders(const Topology& topology,
                                                        const std::vector<Builds>& builds) {
  DeviceSet builders(builds.size());
  for (std::size_t device = 0; device < builds.size(); ++device)
    builders[device] = builds[device] == Builds::yes;
  const DeviceSet feeders = topology.upstream_of(builders);
  std::vector<std::vector<std::string>> ports(builds.size());
  for (const ChannelSpec& channel : topology.channels) {
    std::vector<std::string>& own = ports[channel.from.device];
    const bool leads_to_one = builders[channel.to.device] || feeders[channel.to.device];
    if (leads_to_one && std::ranges::count(own, channel.from.port) == 0) {
      own.push_back(channel.from.port);
    }
  }
  return ports;
}

}  // namespace tailrace::runner

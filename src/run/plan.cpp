#include "run/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tailrace/network.hpp>

#include "os/text.hpp"

namespace tailrace::runner {
namespace {

detail::PortPlan port_plan(const Topology& topology, const ChannelSpec& channel,
                           const std::string& port) {
  return {port, topology.name_of(channel.from), channel.pattern, channel.at_least_once};
}

detail::ChannelPlan channel_plan(const ChannelSpec& channel, const DeviceSpec& peer,
                                 std::size_t replicas, std::size_t end) {
  return {peer.name(),      peer.replicas,  static_cast<std::uint32_t>(replicas), channel.window,
          channel.overflow, channel.filter, static_cast<std::uint32_t>(end)};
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

void add_input(const Topology& topology, const RunState& state, const ChannelSpec& channel,
               detail::Plan& plan) {
  const std::size_t end = plan.ends();
  const DeviceSpec& sender = topology.devices[channel.from.device];
  detail::PortPlan& input = plan.inputs.emplace_back(port_plan(topology, channel, channel.to.port));
  input.thinned = sender.behind_filter || channel.has_filter();
  input.channels = {
      channel_plan(channel, sender, state.devices[channel.from.device].hosts.size(), end)};
}

void add_output(const Topology& topology, const RunState& state, const ChannelSpec& channel,
                const Site& site, detail::Plan& plan) {
  const std::size_t end = plan.ends();
  auto output = std::ranges::find(plan.outputs, channel.from.port, &detail::PortPlan::port);
  if (output == plan.outputs.end())
    output = plan.outputs.insert(output, port_plan(topology, channel, channel.from.port));
  output->channels.push_back(channel_plan(channel, topology.devices[channel.to.device],
                                          state.devices[channel.to.device].admitted, end));
  output->compression = channel.compression;
  output->idle_timeout = std::max(output->idle_timeout, channel.idle_timeout);
  output->balanced = channel.pattern == detail::Pattern::by_frame && channel.balance;
  if (site.in_cluster() && channel.pattern != detail::Pattern::publish) {
    // Long enough for a link to be found silent.
    output->takeover_patience = 4 * NetworkOptions{}.heartbeat;
  }
}

}  // namespace

std::vector<std::string> Site::addresses_in(const RunState& state) const {
  if (state.root_address.empty()) return {};
  return addresses.empty() ? std::vector{state.root_address} : addresses;
}

detail::Reach Site::reach_in(const RunState& state) const {
  detail::Reach whole = reach;
  for (const std::string& address : addresses_in(state))
    whole.rails.push_back(transport + "://" + address + ":0");
  return whole;
}

detail::Plan make_plan(const Topology& topology, const RunState& state, ReplicaId id,
                       const Site& site) {
  const DeviceSpec& spec = topology.devices[id.device];
  detail::Plan plan;
  plan.name = spec.replica_name(id.replica);
  plan.replica = id.replica;
  plan.replicas = std::max(spec.replicas, id.replica + 1);
  plan.domain = site.domain;
  plan.base = topology.base;
  plan.memory = spec.memory;
  plan.heap = site.threads;
  plan.host_timeout = site.host_timeout;
  plan.numbered_runs = topology.numbered_runs;
  plan.may_see_repeats = spec.may_see_repeats;
  plan.options = spec.options;
  for (const OptionChange& change : state.devices[id.device].options) {
    if (change.is_for(id.replica)) plan.options[change.key] = change.setting;
  }

  for (const std::size_t index : spec.ends) {
    const ChannelSpec& channel = topology.channels[index];
    channel.to.device == id.device ? add_input(topology, state, channel, plan)
                                   : add_output(topology, state, channel, site, plan);
  }
  return plan;
}

detail::Retire retirement(const DeviceSpec& device, const std::vector<std::uint32_t>& replicas) {
  detail::Retire order;
  for (const std::uint32_t replica : replicas) order.names.push_back(device.replica_name(replica));
  return order;
}

std::vector<detail::Order> standing_orders(const Topology& topology, const RunState& state,
                                           ReplicaId id) {
  std::vector<detail::Order> orders;
  // The rest of a stop is ordered again, since the root hears of this life's predecessor.
  using enum detail::RunStage;
  for (const detail::RunStage stage : {start, go, halt}) {
    if (stage <= state.run_stage) orders.emplace_back(detail::RunStep{0, stage, state.run});
  }
  if (state.paused) orders.emplace_back(detail::Pause{0, true});
  if (state.ending == Ending::draining) orders.emplace_back(detail::Drain{});
  for (const detail::MessageId& message : state.devices[id.device].set_aside)
    orders.emplace_back(detail::SetAside{message});

  std::set<std::uint32_t> neighbours = topology.senders_of(id.device);
  for (const std::uint32_t index : topology.receivers_of(id.device)) {
    const DeviceSpec& spec = topology.devices[index];
    const DeviceState& receiver = state.devices[index];
    neighbours.insert(index);
    if (!receiver.tables.empty())
      orders.emplace_back(detail::ShareFrames{spec.name(), receiver.tables, receiver.tables_kept});
    if (!receiver.retired.empty()) orders.emplace_back(retirement(spec, receiver.retired));
    if (receiver.frames_held) orders.emplace_back(detail::HoldFrames{0, spec.name()});
  }
  for (const std::uint32_t index : neighbours) {
    for (const auto& [replica, fate] : state.devices[index].gone) {
      orders.emplace_back(detail::PeerGone{topology.devices[index].replica_name(replica), fate});
    }
  }
  return orders;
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
    for (const ChannelSpec& channel : topology.inputs_of(receiver)) {
      if (receiver == device && channel.to.port != "in") continue;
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

#include "run/control.hpp"

#include <algorithm>

#include "cluster/fields.hpp"
#include "run/topology.hpp"

namespace tailrace::runner {
namespace {

void take_effect(const Proceed& decree, RunState& state) {
  state.allowed = decree.allowed;
  state.root_address = decree.root_address;
  for (std::size_t device = 0; device < state.devices.size(); ++device) {
    state.devices[device].brief = decree.briefs.at(device);
  }
}

void take_effect(const Departures& decree, RunState& state) {
  for (const auto& [id, fate] : decree.list) state.devices.at(id.device).gone[id.replica] = fate;
}

void take_effect(const WindUp& decree, RunState& state) { state.ending = decree.ending; }

void take_effect(const PauseRun& decree, RunState& state) { state.paused = decree.paused; }

void take_effect(const KeepOption& decree, RunState& state) {
  const OptionChange& change = decree.tried.change;
  std::vector<OptionChange>& options = state.devices.at(decree.tried.device).options;
  std::erase_if(options, [&](const OptionChange& old) {
    return old.key == change.key && change.is_for(old.replica);
  });
  options.push_back(change);
}

void take_effect(const PutAside& decree, RunState& state) {
  state.devices.at(decree.device).set_aside.push_back(decree.message);
}

void take_effect(const Grow& decree, RunState& state) {
  for (const Rank host : decree.hosts) state.devices.at(decree.device).hosts.push_back(host);
}

void take_effect(const Hold& decree, RunState& state) {
  state.devices.at(decree.device).frames_held = true;
}

void take_effect(const Reshare& decree, RunState& state) {
  DeviceState& device = state.devices.at(decree.device);
  device.frames_held = false;
  device.admitted = decree.admitted;
  for (const std::uint32_t replica : decree.retired) device.retired.push_back(replica);
  if (decree.tables.empty()) return;
  for (const detail::FrameTable& table : decree.tables) device.tables.push_back(table);
  device.tables_kept = decree.keep;
  const auto kept =
      static_cast<std::ptrdiff_t>(std::min<std::size_t>(decree.keep, device.tables.size()));
  device.tables.erase(device.tables.begin(), device.tables.end() - kept);
}

void take_effect(const TakeStep& decree, RunState& state) {
  state.run = decree.step.run;
  state.run_stage = decree.step.stage;
  if (state.run_stage != detail::RunStage::start) return;
  // Frame ids may begin afresh.
  for (DeviceState& device : state.devices) {
    device.set_aside.clear();
    if (device.tables.empty()) continue;
    device.tables = {{0, device.tables.back().slots}};
    device.tables_kept = 1;
  }
}

void take_effect(const auto& /*decree*/, RunState& /*state*/) {}

}  // namespace

void apply(const Decree& decree, RunState& state) {
  std::visit([&](const auto& one) { take_effect(one, state); }, decree);
}

bool concerns(const Decree& decree, ReplicaId id, const Topology& topology, const RunState& state) {
  if (std::holds_alternative<PauseRun>(decree)) return state.devices[id.device].brief.produces;
  if (const auto* const option = std::get_if<TryOption>(&decree)) {
    return option->device == id.device && option->change.is_for(id.replica);
  }
  if (const auto* const step = std::get_if<TakeStep>(&decree)) {
    return step->depth == TakeStep::every_depth ||
           step->depth == state.devices[id.device].brief.depth;
  }
  if (const auto* const hold = std::get_if<Hold>(&decree)) {
    return std::ranges::any_of(topology.outputs_of(id.device), [&](const ChannelSpec& channel) {
      return channel.to.device == hold->device && channel.pattern == detail::Pattern::by_frame;
    });
  }
  return std::holds_alternative<Survey>(decree);
}

template <class Message>
std::string pack(const Message& message) {
  return detail::fields::pack(message);
}

template <class Message>
Message unpack(std::string_view bytes) {
  return detail::fields::unpack<Message>(bytes);
}

template std::string pack(const Decree&);
template std::string pack(const Report&);
template std::string pack(const Request&);
template std::string pack(const Reply&);
template std::string pack(const Application&);
template std::string pack(const Welcome&);
template Decree unpack(std::string_view);
template Report unpack(std::string_view);
template Request unpack(std::string_view);
template Reply unpack(std::string_view);
template Application unpack(std::string_view);
template Welcome unpack(std::string_view);

}  // namespace tailrace::runner

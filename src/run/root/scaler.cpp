#include "run/root/scaler.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.hpp"

namespace tailrace::runner {

Scaler::Scaler(const Topology& topology, Census& census, Herald& herald, const StartUp& start_up)
    : topology_(topology), census_(census), herald_(herald), start_up_(start_up) {
  for (std::uint32_t device = 0; device < topology.devices.size(); ++device)
    shares_.emplace_back(topology, device, herald);
}

void Scaler::check(std::uint32_t device, std::uint32_t replicas, std::size_t now) const {
  const std::string name = text::quoted(topology_.devices[device].name());
  const Declaration& declared = start_up_.declaration(device);
  if (changes_.contains(device))
    throw InputError("the last change to " + name + " is still under way");
  if (declared.produces) {
    throw InputError(name + " is a source, whose replicas shared their work out when they started");
  }
  const auto pushes_frames = [&](const ChannelSpec& channel) {
    return channel.to.port == "in" && channel.pattern == detail::Pattern::push;
  };
  if (replicas > 1 && declared.builds_frames &&
      std::ranges::any_of(topology_.inputs_of(device), pushes_frames)) {
    throw InputError(name +
                     " builds frames, and its channel would split them among several replicas; it "
                     "needs pattern = \"by-frame\"");
  }
  if (replicas > now &&
      herald_.state().devices[device].hosts.size() + replicas - now > replica_limit) {
    throw InputError(fmt::format(
        "a device may have {} replicas in a run, counting those that have left", replica_limit));
  }
}

void Scaler::scale(std::uint32_t device, std::uint32_t replicas, Then then) {
  const DeviceState& state = herald_.state().devices[device];
  std::vector<std::uint32_t> working;
  for (std::uint32_t replica = 0; replica < state.hosts.size(); ++replica) {
    if (!census_[{device, replica}].ended() && std::ranges::count(state.retired, replica) == 0)
      working.push_back(replica);
  }
  check(device, replicas, working.size());
  if (replicas == working.size()) return then("");
  if (replicas < working.size()) {
    changes_[device] = {std::move(then)};
    return finish(device, {working.begin() + replicas, working.end()});
  }

  const Grow grow{device, choose_hosts(device, replicas - working.size())};
  Change& change = changes_[device] = {std::move(then)};
  for (const Rank host : grow.hosts) {
    change.newcomers.push_back(
        static_cast<std::uint32_t>(state.hosts.size() + change.newcomers.size()));
    census_.add({device, change.newcomers.back()}, host);
  }
  herald_.decree(grow);
  herald_.when_all_know([&change] { change.announced = true; });
}

/// Each goes where the device has the fewest, and of those hosts to the one with the least to do.
std::vector<Rank> Scaler::choose_hosts(std::uint32_t device, std::size_t count) const {
  const std::vector<Rank>& wanted = topology_.devices[device].hosts;
  std::map<Rank, std::pair<std::size_t, std::size_t>> loads;
  for (const auto& [rank, host] : census_.hosts) {
    if (!host.lost && (wanted.empty() || std::ranges::count(wanted, rank) != 0)) loads[rank];
  }
  // Its `hosts` wrap round in a small run, or may all be lost.
  if (loads.empty()) loads[0];
  for (const auto& [id, record] : census_.records()) {
    const auto load = loads.find(record.rank);
    if (record.ended() || load == loads.end()) continue;
    load->second.first += id.device == device ? 1 : 0;
    ++load->second.second;
  }
  std::vector<Rank> hosts;
  while (hosts.size() < count) {
    auto& [rank, load] =
        *std::ranges::min_element(loads, {}, [](const auto& entry) { return entry.second; });
    hosts.push_back(rank);
    load = {load.first + 1, load.second + 1};
  }
  return hosts;
}

void Scaler::note_failure(std::uint32_t device, const std::string& text) {
  const auto change = changes_.find(device);
  if (change != changes_.end() && change->second.failure.empty()) change->second.failure = text;
}

void Scaler::finish(std::uint32_t device, std::vector<std::uint32_t> retired) {
  shares_[device].change(std::move(retired), [this, device] {
    const Change change = std::move(changes_.extract(device).mapped());
    change.then(change.failure);
  });
}

Clock::time_point Scaler::tick() {
  for (auto& [device, change] : changes_) {
    const auto stage_of = [this, index = device](std::uint32_t replica) {
      return census_[{index, replica}].stage;
    };
    if (change.newcomers.empty() || !change.announced ||
        stage_of(std::ranges::min(change.newcomers, {}, stage_of)) < Stage::running)
      continue;
    std::vector<std::uint32_t> all = std::exchange(change.newcomers, {});
    if (stage_of(std::ranges::max(all, {}, stage_of)) <= Stage::finished) {
      change.failure.clear();
      all.clear();
    } else {
      note_failure(device, "a new replica did not start");
    }
    finish(device, std::move(all));
  }
  const Clock::time_point now = Clock::now();
  Clock::time_point next = Clock::time_point::max();
  for (Shares& shares : shares_) next = std::min(next, shares.tick(now));
  return next;
}

}  // namespace tailrace::runner

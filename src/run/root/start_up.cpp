#include "run/root/start_up.hpp"

#include <algorithm>
#include <utility>

#include "run/diamond.hpp"
#include "run/dropping.hpp"
#include "run/validation.hpp"

namespace tailrace::runner {

StartUp::StartUp(const Topology& topology, const Census& census, Herald& herald, Mistakes& mistakes)
    : topology_(topology),
      census_(census),
      herald_(herald),
      mistakes_(mistakes),
      declarations_(topology.devices.size()),
      selective_(topology.devices.size()) {}

bool StartUp::hear(const Record& replica, const detail::Answer& answer) {
  const RunState& state = herald_.state();
  if (state.started()) return false;
  Declaration& declaration = declarations_[replica.device()];
  if (const auto* declared = std::get_if<detail::Configured>(&answer)) {
    static_cast<detail::Configured&>(declaration) = *declared;
    declaration.any_builds_frames |= declared->builds_frames;
    selective_[replica.device()] = declared->builds_frames || declared->orders_frames;
    if (!state.configured() && (replica.spec->stock == nullptr || !topology_.stock_checked)) {
      check_declared(topology_, replica.device(), *declared, mistakes_);
    }
  } else if (const auto* connected = std::get_if<detail::Connected>(&answer)) {
    declaration.last_run = std::max(declaration.last_run, connected->last_run);
    if (connected->announced) {
      if (!declaration.announced) declaration.announced.emplace();
      declaration.announced->insert(connected->sources.begin(), connected->sources.end());
    }
  } else if (const auto* failed = std::get_if<detail::Failed>(&answer)) {
    if (failed->bad_input && (!state.configured() || !failed->key.empty())) {
      note_refusal(*replica.spec, *failed, mistakes_);
      return true;
    }
  }
  return false;
}

std::vector<Brief> StartUp::briefs(bool with_starts) {
  std::vector<Brief> all(topology_.devices.size());
  std::vector<Builds> builds(all.size());
  for (std::size_t device = 0; device < all.size(); ++device) {
    builds[device] = declarations_[device].builds_frames ? Builds::yes : Builds::no;
  }
  if (!with_starts) check_dropping(topology_, builds, mistakes_);
  const auto to_builders = ports_to_builders(topology_, builds);
  const DeviceSet feeds_selective = topology_.upstream_of(selective_);
  for (std::size_t device = 0; device < all.size(); ++device) {
    Brief& brief = all[device] = {declarations_[device].produces,
                                  selective_[device] || feeds_selective[device]};
    if (!with_starts) continue;
    if (declarations_[device].any_builds_frames)
      brief.start.sources = sources_for(topology_, device, declarations_, mistakes_);
    brief.start.in_diamond = selective_[device] && is_in_diamond(topology_, device, selective_);
    brief.start.ports_to_builders = to_builders[device];
    brief.depth = topology_.devices[device].depth;
  }
  return all;
}

bool StartUp::advance(const std::string& root_address) {
  const RunState& state = herald_.state();
  const bool starts = state.configured();
  if (state.started() || !census_.all_reached(starts ? Stage::connected : Stage::configured))
    return true;
  const Proceed decree{starts ? Stage::starting : Stage::connecting, briefs(starts), root_address};
  if (!mistakes_.any()) herald_.decree(decree);
  return !mistakes_.any();
}

}  // namespace tailrace::runner

#include "run/start_up.hpp"

#include <algorithm>

#include "run/diamond.hpp"
#include "run/validation.hpp"

namespace tailrace::runner {

StartUp::StartUp(const Topology& topology, Replicas& replicas, Mistakes& mistakes)
    : topology_(topology),
      replicas_(replicas),
      mistakes_(mistakes),
      declarations_(topology.devices.size()),
      selective_(topology.devices.size()) {}

bool StartUp::hear(const Replica& replica, const detail::Answer& answer) {
  if (started()) return false;
  Declaration& declaration = declarations_[replica.device()];
  if (const auto* declared = std::get_if<detail::Configured>(&answer)) {
    declaration.produces = declared->produces;
    declaration.needs_sources = declared->needs_sources;
    selective_[replica.device()] = declared->builds_frames || declared->orders_frames;
    // The stock devices were checked as the topology was loaded.
    if (!configured() && replica.spec().stock == nullptr) {
      check_declared(topology_, replica.device(), *declared, mistakes_);
    }
  } else if (const auto* connected = std::get_if<detail::Connected>(&answer)) {
    if (connected->announced) {
      if (!declaration.announced) declaration.announced.emplace();
      declaration.announced->insert(connected->sources.begin(), connected->sources.end());
    }
  } else if (const auto* failed = std::get_if<detail::Failed>(&answer)) {
    if (failed->bad_input && (!configured() || !failed->key.empty())) {
      note_refusal(replica.spec(), *failed, mistakes_);
      return true;
    }
  }
  return false;
}

bool StartUp::all_reached(Stage stage) const {
  return std::ranges::all_of(replicas_,
                             [&](const Replica& replica) { return replica.stage() >= stage; });
}

bool StartUp::advance() {
  if (allowed_ == Stage::configuring && all_reached(Stage::configured)) {
    if (mistakes_.any()) return false;
    allowed_ = Stage::connecting;
  }
  if (allowed_ == Stage::connecting && all_reached(Stage::connected)) {
    for (std::size_t device = 0; device < topology_.devices.size(); ++device) {
      starts_.push_back({sources_for(topology_, device, declarations_, mistakes_),
                         selective_[device] && is_in_diamond(topology_, device, selective_)});
    }
    if (mistakes_.any()) return false;
    allowed_ = Stage::starting;
  }
  for (Replica& replica : replicas_) {
    if (replica.stage() == Stage::configured && configured()) replica.connect();
    if (replica.stage() == Stage::connected && started()) replica.start(starts_[replica.device()]);
  }
  return true;
}

}  // namespace tailrace::runner

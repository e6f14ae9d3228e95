// Hosts that join, fail to, and are lost.

#include <fmt/core.h>

#include <algorithm>

#include "os/pinning.hpp"
#include "os/text.hpp"
#include "run/root/director.hpp"

namespace tailrace::runner {

void Director::admit(detail::WireId wire, const Application& application) {
  const std::size_t before = census_.hosts.size();
  const std::string refusal = reception_.admit(wire, application);
  if (census_.hosts.size() != before) editions_.note_newcomer();
  if (census_.hosts.size() != before && herald_.state().started()) {
    console_.say(fmt::format("the host {} has joined", text::quoted(application.host_name)));
  }
  if (refusal.empty()) return;
  // By hand it can be started again, but a launcher will start no other in its place.
  console_.say_once(application.fault.empty() ? refusal : application.fault,
                    (root_.launched ? "" : "warning: ") + refusal);
  if (!root_.launched) return;
  bad_input_ = gave_up_on_hosts_ = true;
  shutdown_.cancel();
}

/// A launcher's ranks are all on their way, and would wait long for a root that had gone.
bool Director::awaits_hosts() const noexcept {
  return !reception_.complete() && !gave_up_on_hosts_ &&
         (root_.launched || !herald_.state().dismissing());
}

Clock::time_point Director::watch_muster() {
  if (reception_.complete()) return Clock::time_point::max();
  const Clock::time_point now = Clock::now();
  const Clock::time_point mention_at = began_ + std::chrono::seconds(5);
  if (awaits_hosts() && now >= muster_ends_) {
    console_.say(fmt::format("the hosts of rank {} have not joined within the --join-timeout",
                             os::format_ranges(reception_.absentees())));
    failed_ = gave_up_on_hosts_ = true;
    shutdown_.cancel();
  }
  if (awaits_hosts()) {
    if (now < mention_at) return std::min(mention_at, muster_ends_);
    if (!std::exchange(said_waiting_, true)) {
      console_.say("waiting for the hosts of rank " + os::format_ranges(reception_.absentees()));
    }
    return muster_ends_;
  }
  for (const auto& [id, record] : census_.records()) {
    if (!census_.hosts.contains(record.rank)) census_.advance(id, Stage::stopped);
  }
  return Clock::time_point::max();
}

void Director::lose(Rank host) {
  census_.hosts.at(host).lost = true;
  broker_.lose(host);
  std::string names;
  std::set<std::uint32_t> devices;
  for (const auto& [id, record] : census_.records()) {
    if (record.rank != host || !census_.advance(id, Stage::lost)) continue;
    names += (names.empty() ? ", and with it " : ", ") + record.name;
    departures_.list.push_back({id, detail::Fate::lost});
    runs_.note_death(id);
    scaler_.shares(id.device).lose(id.replica);
    for (const std::uint32_t receiver : topology_.receivers_of(id.device))
      scaler_.shares(receiver).lose_sender(record.counters.frames_reached.get());
    if (!scaler_.on_trial(id)) devices.insert(id.device);
  }
  console_.say(fmt::format("lost the host {} of rank {}{}",
                           text::quoted(census_.hosts.at(host).name), host, names));
  if (herald_.state().dismissing() || devices.empty()) return;
  if (herald_.state().started()) {
    for (const std::uint32_t device : devices) judge_loss(device);
  } else {
    failed_ = true;
    shutdown_.cancel();
  }
}

/// The run goes on for as long as it can, but it has failed unless nothing is missing.
void Director::judge_loss(std::uint32_t device) {
  const std::string name = text::quoted(topology_.devices[device].name());
  bool repeated = true;
  bool needed = false;
  for (const std::size_t index : topology_.devices[device].ends) {
    const ChannelSpec& channel = topology_.channels[index];
    repeated = repeated && channel.at_least_once;
    needed = needed || (channel.to.device == device && channel.overflow == Overflow::block);
  }
  const bool has_heir = std::ranges::any_of(census_.replicas_of(device), [&](const Record& record) {
    const ReplicaId id = record.tally.id;
    return record.stage <= Stage::finished && !scaler_.on_trial(id) &&
           std::ranges::count(herald_.state().devices[device].retired, id.replica) == 0;
  });

  if (needed && !has_heir) {
    console_.say(name + " has no replica left; draining");
    shutdown_.drain();
  } else if (herald_.state().devices[device].brief.produces) {
    console_.say("the run goes on without what " + name + " produced there");
  } else if (!repeated) {
    console_.say("what " + name +
                 " held there is lost, and can only be estimated; delivery = \"at-least-once\" "
                 "would send it again");
  } else {
    return;
  }
  failed_ = true;
}

}  // namespace tailrace::runner

#include "run/watch/watch.hpp"

#include <algorithm>
#include <utility>

namespace tailrace::runner {
namespace {

/// "Recent" is since the oldest of these: three to four intervals.
constexpr std::size_t readings_kept = 4;

bool is_halted(const Record& replica) {
  return replica.tally.activity == Activity::stopped ||
         (replica.stage < Stage::running && replica.tally.restarts != 0);
}

}  // namespace

Watch::Watch(const Topology& topology, const Census& census, const RunState& state,
             Console& console, Clock::duration interval, std::chrono::nanoseconds stuck_after,
             std::function<void()> refresh)
    : topology_(topology),
      census_(census),
      state_(state),
      console_(console),
      interval_(interval),
      refresh_(std::move(refresh)),
      finder_(topology_, census, stuck_after) {}

Clock::time_point Watch::tick() {
  if (!state_.started()) return Clock::time_point::max();
  if (Clock::now() < due_) return due_;
  refresh_();
  if (readings_.size() == readings_kept) readings_.pop_front();
  readings_.emplace_back(topology_, census_);
  note_stops();
  tell_of_troubles(finder_.look(state_));
  return due_ = Clock::now() + interval_;
}

/// A stopped process goes on with whichever wait it was in, as far as its counters can tell.
void Watch::note_stops() {
  if (readings_.size() < 2) return;
  const Reading& before = readings_[readings_.size() - 2];
  for (const auto& [id, now] : readings_.back().replicas) {
    const auto then = before.replicas.find(id);
    if (then == before.replicas.end() || census_[id].tally.activity != Activity::stopped) continue;
    stopped_[id] += std::chrono::duration<double>(now.heard - then->second.heard).count();
  }
}

void Watch::tell_of_troubles(std::vector<Trouble> found) {
  const auto key_of = [](const Trouble& trouble) {
    return std::pair<std::string, ReplicaId>(trouble.kind, trouble.id);
  };
  for (const Trouble& old : troubles_) {
    if (std::ranges::count(found, key_of(old), key_of) != 0) continue;
    Told& told = told_[key_of(old)];
    told.longest_ended = told.longest.lasted;
    if (std::exchange(told.current, false) && census_[old.id].stage == Stage::running)
      console_.say(census_[old.id].name + " is moving again");
  }
  troubles_ = std::move(found);
  for (const Trouble& trouble : troubles_) {
    Told& told = told_[key_of(trouble)];
    if (trouble.lasted >= told.longest.lasted) told.longest = trouble;
    // A device that is always as slow as this is mentioned once.
    if (trouble.lasted > 2 * told.longest_ended && !std::exchange(told.current, true))
      console_.say("warning: " + trouble.text);
  }
}

std::vector<Trouble> Watch::worst_troubles() const {
  std::vector<Trouble> all;
  all.reserve(told_.size());
  for (const auto& [key, told] : told_) all.push_back(told.longest);
  return all;
}

Watch::Recent Watch::recent() const {
  const Reading now(topology_, census_);
  const Reading& then = readings_.empty() ? now : readings_.front();
  Recent recent{between(then, now), now.channels, {}, std::nullopt};
  for (std::size_t channel = 0; channel < now.channels.size(); ++channel)
    recent.latencies.push_back(
        now.channels[channel].latencies.since(then.channels[channel].latencies));

  bool flowing = false;
  for (auto& [id, load] : recent.loads) {
    if (is_halted(census_[id])) load.halt(1);
    flowing = flowing || load.running > 0;
  }
  const bool between_runs =
      topology_.numbered_runs &&
      (state_.run_stage < detail::RunStage::go || state_.run_stage > detail::RunStage::settle);
  if (flowing && !state_.paused && !between_runs)
    recent.bottleneck = find_bottleneck(topology_, census_, state_, recent.loads);
  return recent;
}

std::optional<Bottleneck> Watch::overall() const {
  if (!state_.started() || (topology_.numbered_runs && state_.run.number == 0)) return std::nullopt;
  return find_bottleneck(topology_, census_, state_, whole_run({}, {topology_, census_, stopped_}));
}

Bottleneck Watch::close_run() {
  const Reading before = std::exchange(after_last_run_, {topology_, census_, stopped_});
  return find_bottleneck(topology_, census_, state_, whole_run(before, after_last_run_));
}

}  // namespace tailrace::runner

#include "run/root/runs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "os/calendar.hpp"
#include "os/text.hpp"
#include "run/root/intake.hpp"
#include "run/watch/watch.hpp"

namespace tailrace::runner {
namespace {

std::string describe_changes(const Topology& topology, const RunState& state) {
  std::string lines;
  for (std::size_t device = 0; device < state.devices.size(); ++device) {
    const DeviceSpec& spec = topology.devices[device];
    for (const auto& [replica, key, setting] : state.devices[device].options) {
      std::string value;
      for (const std::string& item : setting.values) value += (value.empty() ? "" : ", ") + item;
      lines += fmt::format(
          "# ctl set {}.{}={}\n",
          replica == OptionChange::every_replica ? spec.name() : spec.replica_name(replica),
          text::printable(key), text::printable(setting.list ? "[" + value + "]" : value));
    }
  }
  return lines;
}

std::string describe_end(const RunRecord& run) {
  const std::uint64_t complete = run.own(&Totals::complete_frames);
  const std::uint64_t incomplete = run.own(&Totals::incomplete_frames);
  const std::string frames =
      complete + incomplete == 0
          ? ""
          : fmt::format(", {} frames complete, {} incomplete", complete, incomplete);
  std::string remarks = intake_line(run.own_intake());
  if (!remarks.empty()) remarks = "; " + remarks.substr(0, remarks.size() - 1);
  for (const std::string& remark : overload_remarks(run.overload)) remarks += "; " + remark;
  return fmt::format("run {} stopped after {:.2f} s: {}{}; lost: {}, dropped: {}{}", run.number,
                     run.seconds, text::bytes(run.own(&Totals::bytes_produced)), frames,
                     run.own(&Totals::lost), run.own(&Totals::dropped), remarks);
}

}  // namespace

void Runs::check_usable() const {
  if (!topology_.numbered_runs) {
    throw InputError(
        "this topology has one run, which began with it; for numbered runs, put {run} in a "
        "file-sink's path, or add a table [runs]");
  }
  if (herald_.state().ending != Ending::none) throw InputError("the topology is ending");
}

void Runs::start(std::uint64_t number, Then then) {
  check_usable();
  if (run_) {
    throw InputError(fmt::format(
        "run {} is {}", run_->number,
        stop_wanted_ ? "still being stopped" : "under way; `tailrace ctl stop` ends it"));
  }
  if (wanted_) throw InputError("a run is about to start");
  wanted_ = number;
  started_ = std::move(then);
}

void Runs::stop(Then then) {
  check_usable();
  if (!run_ && !wanted_) {
    // Its sources may have run out a moment ago, so a script cannot have known.
    if (last_ != 0) return then(last_, "");
    throw InputError("no run has been started; `tailrace ctl quit` ends the topology");
  }
  stop_wanted_ = true;
  stopped_.push_back(std::move(then));
}

std::uint64_t Runs::lowest_free() const {
  std::uint64_t last = std::max<std::uint64_t>(last_, topology_.first_run - 1);
  for (std::uint32_t device = 0; device < topology_.devices.size(); ++device) {
    last = std::max(last, start_up_.declaration(device).last_run);
  }
  return last + 1;
}

std::string Runs::describe_wait() const {
  if (!run_) return "the run will start once every device is running";
  std::string whom;
  for (const auto& [id, record] : census_.records()) {
    if (record.stage < Stage::running) whom = record.name + " to start";
  }
  if (whom.empty() && next_ && next_->depth != TakeStep::every_depth) {
    for (std::size_t device = 0; device < topology_.devices.size(); ++device) {
      if (herald_.state().devices[device].brief.depth != next_->depth) continue;
      whom += (whom.empty() ? "" : " or ") + topology_.devices[device].name();
    }
    whom += next_->stage == RunStage::drain ? " to pass everything on" : " to close it";
  } else if (whom.empty() && next_) {
    whom = next_->stage == RunStage::settle ? "a device that keeps a message past on_run_drain()"
           : next_->stage == RunStage::halt ? "a device that is busy or held back"
                                            : "some device's on_run_start()";
  }
  return fmt::format("run {} is still {}, and waits for {}", run_->number,
                     name_of(herald_.state().run_stage), whom.empty() ? "a slow host" : whom);
}

void Runs::note_ran_out(ReplicaId id, std::uint64_t run) {
  if (run_ && run_->number == run) ran_out_.insert(id);
}

void Runs::note_death(ReplicaId id) {
  ran_out_.erase(id);
  upset_ = true;
}

bool Runs::all_ran_out() const {
  return !ran_out_.empty() && std::ranges::all_of(census_.records(), [&](const auto& entry) {
    const auto& [id, record] = entry;
    return record.ended() || ran_out_.contains(id) ||
           !herald_.state().devices[id.device].brief.produces;
  });
}

void Runs::tick() {
  const RunState& state = herald_.state();
  if (!topology_.numbered_runs) return;
  if (state.ending != Ending::none) {
    if (started_) std::exchange(started_, {})(0, "the topology is ending");
    for (const Then& then : std::exchange(stopped_, {})) then(0, "the topology is ending");
    return;
  }
  const bool all_run = census_.all_reached(Stage::running);
  upset_ = upset_ || !all_run;  // A replica that is being added misses steps too.
  // These may never be done: a new life keeps what is repeated to it until it is told to drain.
  if (upset_ && next_ && (next_->stage == RunStage::drain || next_->stage == RunStage::settle)) {
    awaited_.reset();
  }
  if (awaited_ || !state.started()) return;
  if (all_run && !std::exchange(said_ready_, true) && !wanted_) {
    console_.say(fmt::format("ready; `tailrace ctl start` begins run {}", lowest_free()));
  }
  if (wanted_ && all_run) begin();
  if (run_ && !next_) {
    stop_wanted_ = stop_wanted_ || all_ran_out();
    if (stop_wanted_) next_ = {RunStage::halt};
  }
  const bool upset = std::exchange(upset_, false);
  if (!next_) return;
  if (upset) next_ = {started_ && refusal_.empty() ? RunStage::start : RunStage::halt};
  if (next_->stage == RunStage::start &&
      std::ranges::any_of(state.devices, &DeviceState::frames_held))
    return;
  // The sources stop at once, whoever is being restarted.
  if (all_run || state.run_stage == RunStage::go) take(*next_);
}

void Runs::begin() {
  const std::uint64_t number = *std::exchange(wanted_, std::nullopt);
  if (number != 0 && number < lowest_free()) {
    const std::string why = fmt::format("run numbers only rise, and the next is {}", lowest_free());
    std::exchange(started_, {})(number, why);
    stop_wanted_ = false;
    for (const Then& then : std::exchange(stopped_, {})) then(number, why);
    return;
  }
  last_ = number == 0 ? lowest_free() : number;
  run_ = {last_, os::calendar_time(), describe_changes(topology_, herald_.state())};
  next_ = {RunStage::start};
  began_ = Clock::now();
  ran_out_.clear();
  poisons_.forget_tries();
}

void Runs::take(Step step) {
  for (std::uint32_t device = 0; step.stage == RunStage::start && device < topology_.devices.size();
       ++device) {
    scaler_.shares(device).begin_afresh();
  }
  const std::uint64_t errand = herald_.new_errand();
  awaited_ = errand;
  const auto done = [this, step, errand](const Done& all) {
    if (awaited_ == errand) finish_step(step, all.complaint);
  };
  // The last step has every host report its figures.
  step.stage == RunStage::none
      ? herald_.decree(Survey{errand}, {done})
      : herald_.decree(TakeStep{{errand, step.stage, *run_}, step.depth}, {done});
}

void Runs::finish_step(Step step, const std::string& refusal) {
  awaited_.reset();
  if (herald_.state().ending != Ending::none) return;
  if (!refusal.empty()) {
    refusal_ = refusal;
    stop_wanted_ = true;
    next_ = {RunStage::halt};
  } else if (step.stage == RunStage::go) {
    next_.reset();
    console_.say(fmt::format("run {} started{}", run_->number,
                             herald_.state().paused ? ", with its sources paused" : ""));
    std::exchange(started_, {})(run_->number, "");
  } else if (step.stage == RunStage::none && !upset_) {
    end_run();
  } else {
    next_ = after(step);
  }
}

Runs::Step Runs::after(Step step) const {
  const bool has_deeper =
      step.depth != TakeStep::every_depth &&
      std::ranges::any_of(herald_.state().devices, [&](const DeviceState& device) {
        return device.brief.depth > step.depth;
      });
  if (has_deeper) return Step{step.stage, step.depth + 1};
  switch (step.stage) {
    case RunStage::start: return Step{RunStage::go};
    case RunStage::halt: return Step{RunStage::drain, 0};
    case RunStage::drain: return Step{RunStage::settle};
    case RunStage::settle: return Step{RunStage::close, 0};
    default: return Step{RunStage::none};
  }
}

void Runs::record() {
  const Totals now = add_up(topology_, census_);
  records_.push_back(
      {run_->number, run_->started_ns, std::chrono::duration<double>(Clock::now() - began_).count(),
       std::exchange(before_, now), now, watch_.close_run(), overload_.lap(topology_, census_)});
}

void Runs::end_run() {
  herald_.decree(TakeStep{{0, RunStage::none, *run_}});
  if (refusal_.empty()) {
    record();
    const RunRecord& ended = records_.back();
    console_.say(describe_end(ended));
    console_.say(fmt::format("the bottleneck of run {} was {}, {}", ended.number,
                             ended.bottleneck.name, ended.bottleneck.reason));
  } else {
    const std::string why =
        fmt::format("run {} was refused by {}", last_, std::exchange(refusal_, ""));
    console_.say(why);
    std::exchange(started_, {})(last_, why);
  }
  run_.reset();
  next_.reset();
  stop_wanted_ = false;
  for (const Then& then : std::exchange(stopped_, {})) then(last_, "");
}

std::vector<RunRecord> Runs::conclude() {
  if (run_ && refusal_.empty()) record();
  run_.reset();
  return records_;
}

}  // namespace tailrace::runner

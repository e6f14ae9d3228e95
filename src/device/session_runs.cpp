// A device's part in a run: the steps of cluster/protocol.hpp's RunStage, on its own thread.

#include <algorithm>

#include "device/session.hpp"
#include "device/timing.hpp"

namespace tailrace::detail {

void Session::take_step(Device& device, const RunStep& step) {
  std::string refusal;
  switch (step.stage) {
    case RunStage::start: refusal = try_to_open_run(device, step); break;
    case RunStage::go: let_run_go(); break;
    case RunStage::drain: drain_run(device); break;
    case RunStage::close: close_run(device); break;
    default: break;
  }
  if (step.errand == 0) return;
  // The root waits for no step that it has overtaken, but this host's supervisor does.
  if (run_.step) orders_.tether().send(Obeyed{run_.step->errand});
  run_.step = {step.errand, step.stage, std::move(refusal), Clock::now()};
  // A live source's first produce() may sleep for as long as its board is silent.
  if (step.stage == RunStage::go) answer_step();
}

/// Returns why the device refused, or "".
std::string Session::try_to_open_run(Device& device, const RunStep& step) {
  if (run_.open && run_info_.number == step.run.number) return "";
  if (run_.open) close_run(device);  // It was added while the last run was closing.
  if (counters_.run.get() != step.run.number) forget_last_run();
  try {
    open_run(device, step.run);
  } catch (const InputError& error) {
    // A restarted replica has nobody to refuse: the run is under way.
    if (step.errand == 0) throw;
    return error.what();
  }
  counters_.run.set(step.run.number);
  outputs_.call_receivers();
  return "";
}

/// Frame ids may begin afresh, so nothing that is known of them holds any longer.
void Session::forget_last_run() {
  context_.plan.restarted = false;
  resume_frame_ = owed_messages_ = 0;
  owed_through_.reset();
  for (Counter* const counter : {&counters_.resume_frame, &counters_.highest_frame,
                                 &counters_.unacknowledged, &counters_.frames_reached}) {
    counter->set(0);
  }
  inputs_.begin_afresh();
  outputs_.forget_last_frames();
}

void Session::open_run(Device& device, const RunInfo& run) {
  run_info_ = run;
  device.on_run_start(run.number);
  run_ = {.open = true, .step = std::move(run_.step)};
  may_send_ = true;
  start_outflow(device);
}

void Session::let_run_go() {
  if (!run_.open || std::exchange(run_.gone, true)) return;
  produces_ = context_.declared.produces;
  resting_.reset();
  inputs_.set_resting(false);
}

void Session::note_ran_out(Device& device) {
  if (!context_.plan.numbered_runs || orders_.draining()) return;
  if (!draining()) orders_.tether().send(RanOut{run_info_.number});
  // At once, since another source may be held back by a builder that waits for this one.
  if (inputs_.empty()) drain_run(device);
}

/// Between runs a device counts as held back, which also keeps its links open.
void Session::rest(bool spent) {
  resting_.reset();
  resting_.emplace(node_->stalls(), spent);
  inputs_.set_resting(true);
}

/// All that its senders had of the run has been taken.
void Session::drain_run(Device& device) {
  if (!run_.open) return;
  empty_inputs();
  if (!inputs_.resting()) opened_inputs_.serve_queued();
  const std::uint64_t taken = counters_.messages_in.get();
  if (std::exchange(run_.drained_at, taken) != taken) device.on_run_drain();
  drain_outflow(false);
  rest(true);
}

void Session::close_run(Device& device) {
  if (std::exchange(run_.open, false)) {
    may_send_ = false;
    empty_inputs();
    close_outflow();
    device.on_run_stop();
  }
  rest(false);
}

void Session::empty_inputs() {
  for (Inputs::Arrival arrival;;) {
    const Inputs::Look found = inputs_.look_to_empty(arrival);
    if (found == Inputs::Look::arrived) {
      handle(arrival);
    } else if (found == Inputs::Look::nothing && inputs_.lacks_room()) {
      drain_events_.wait(std::chrono::milliseconds(1));
    } else if (found != Inputs::Look::busy) {
      return;
    }
  }
}

// It looks again and again, since the device has to go on taking its inputs meanwhile.
Deadline Session::answer_step() {
  const RunStage stage = run_.step->stage;
  const bool done = stage >= RunStage::drain ? outputs_.have_delivered(stage >= RunStage::settle)
                                             : stage != RunStage::halt || !produces_;
  if (!done) {
    return std::clamp<Clock::duration>((Clock::now() - run_.step->since) / 8,
                                       std::chrono::microseconds(200),
                                       std::chrono::milliseconds(20));
  }
  orders_.tether().send(Obeyed{run_.step->errand, std::move(run_.step->refusal)});
  run_.step.reset();
  return Deadline::never();
}

void Session::end_streams(Device& device, bool failed) {
  if (run_.open && run_.drained_at != counters_.messages_in.get()) device.on_run_drain();
  device.on_drain();
  drain_outflow(failed);
  finish();
  if (run_.open) device.on_run_stop();
}

}  // namespace tailrace::detail

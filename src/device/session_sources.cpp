// Where a Session meets its Outflow: the ways of sending and waiting that only a source has.

#include <algorithm>

#include "device/session.hpp"
#include "device/timing.hpp"

namespace tailrace::detail {

void Session::start_outflow(Device& device) {
  const Declaration& declared = context_.declared;
  if (!declared.produces) return;
  outflow_.start_run(device, declared.source, context_.plan.restarted);
  if (!declared.windows) return;
  cutter_.emplace(*declared.windows, declared.source,
                  Cutter::Out{[this](Message& message) { send(0, message); },
                              [this](std::uint32_t source, std::uint64_t frame) {
                                outflow_.pass(source, frame);
                              }});
}

void Session::drain_outflow(bool failed) {
  // What a failed source has not sent is missing, not empty.
  if (failed) return outflow_.gauge().stop();
  if (cutter_) cutter_->flush();
  outflow_.drain_run(context_.declared.sources.value_or(std::vector<std::uint32_t>{}));
}

void Session::close_outflow() {
  cutter_.reset();
  outflow_.close_run();
}

void Session::send_stamped(std::uint32_t source, std::uint64_t stamp, Buffer record) {
  if (!cutter_) {
    throw Error("send_stamped() is for a running source whose constructor called cut_by_time()");
  }
  cutter_->add(source, stamp, std::move(record));
}

/// Returns whether the message is still to be sent.
bool Session::admit(std::size_t port, Message& message) {
  const auto is_of_first_frame = [frame = message[0].header.frame](const Part& part) {
    return part.header.frame == frame;
  };
  if (!outflow_.drops_frames() || outputs_.is_by_frame(port) ||
      std::all_of(message.begin(), message.end(), is_of_first_frame)) {
    return outflow_.admit(port, message);
  }
  // Each frame has its own fate.
  Message mixed = std::move(message);
  for (Part* part = mixed.begin(); part != mixed.end();) {
    Message one;
    for (const std::uint64_t frame = part->header.frame;
         part != mixed.end() && part->header.frame == frame; ++part) {
      one.add(std::move(part->header), std::move(part->payload));
    }
    send(port, one);
  }
  return false;
}

bool Session::wait_while_busy() {
  Gauge& gauge = outflow_.gauge();
  gauge.check();
  if (!gauge.busy()) return !draining();
  const Blocked blocked(counters_, &Counters::credit_ns);
  // It is held back, so builders must go on waiting for it.
  StallNotice stall(node_->stalls(), false);
  for (; gauge.busy() && !draining(); gauge.check()) {
    drain_events_.wait(std::min(stall.before_sleep(), gauge.next_look()));
  }
  return !draining();
}

void Session::sleep_until(Deadline deadline) {
  drain_events_.wait(std::min(deadline.time(), outflow_.gauge().next_look()));
  outflow_.gauge().check();
}

}  // namespace tailrace::detail

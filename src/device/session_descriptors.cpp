// What live sources need: to wait for a socket or a driver, and to settle what a crash left owing.

#include <algorithm>
#include <utility>

#include "device/runtime.hpp"
#include "device/session.hpp"
#include "device/timing.hpp"
#include "os/input_stream.hpp"

namespace tailrace::detail {

bool Session::wait_readable(int descriptor, Deadline deadline) {
  const Spell paced(counters_.idle_ns, &counters_.paced_ns);
  restarting_.reset();
  // A source that waits for live data may never make up for a crash, and must not hold up a stop.
  if (orders_.draining() || orders_.halted()) write_off_owed_frames();
  bool readable = false;
  while (!orders_.has_chores() && !draining()) {
    const os::Readable found =
        os::wait_for_either(descriptor, drain_events_.descriptor(),
                            std::min(deadline.time(), outflow_.gauge().next_look()));
    outflow_.gauge().check();
    if (found.other) drain_events_.wait(Deadline::immediate());
    readable = found.wanted;
    if (readable || deadline.passed()) break;
  }
  return readable;
}

void Session::write_off_owed_frames() {
  if (!std::exchange(owed_through_, std::nullopt)) return;
  counters_.lost.add(std::exchange(owed_messages_, 0));
  // Or the next life would count them again. With a frame in hand, the resume point has set it.
  if (!has_resumed_) counters_.unacknowledged.set(0);
}

void Session::as_produced(const std::function<void()>& work) {
  producing_ = true;
  work();
  producing_ = false;
}

void as_produced(Device& device, const std::function<void()>& work) {
  DeviceContext::of(device).session("as_produced()").as_produced(work);
}

bool owes_frames(Device& device) {
  return DeviceContext::of(device).session("owes_frames()").owes_frames();
}

void write_off_owed_frames(Device& device) {
  DeviceContext::of(device).session("write_off_owed_frames()").write_off_owed_frames();
}

}  // namespace tailrace::detail

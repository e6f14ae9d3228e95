// Waiting for something outside Tailrace, such as a socket or a driver.

#include "device/session.hpp"
#include "device/timing.hpp"
#include "os/input_stream.hpp"

namespace tailrace::detail {

bool Session::wait_readable(int descriptor, Deadline deadline) {
  const Spell paced(counters_.idle_ns, &counters_.paced_ns);
  restarting_.reset();
  bool readable = false;
  while (!orders_.has_chores() && !draining()) {
    // A source that waits for live data cannot make up for a crash, and must not hold up a drain.
    if (orders_.draining()) deadline = Deadline::immediate();
    const os::Readable found =
        os::wait_for_either(descriptor, drain_events_.descriptor(), deadline);
    if (found.other) drain_events_.wait(Deadline::immediate());
    readable = found.wanted;
    if (!readable && orders_.draining()) note_produced(~std::uint64_t{0});
    if (readable || deadline.passed()) break;
  }
  return readable;
}

}  // namespace tailrace::detail

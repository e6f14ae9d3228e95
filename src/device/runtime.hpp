#pragma once

#include <functional>
#include <string>
#include <tailrace/device.hpp>
#include <variant>
#include <vector>

#include "cluster/protocol.hpp"
#include "device/source_terms.hpp"
#include "message/notice.hpp"
#include "os/fd.hpp"

namespace tailrace::detail {

/// Runs the device's constructor, and nothing else, to learn whether it accepts the plan's options.
std::variant<Configured, Failed> describe_device(const DeviceType& type, const Plan& plan);

/// Takes a device through its life cycle on this thread, as its supervisor orders over `line`.
/// Returns the exit status.
int serve_device(const DeviceType& type, os::Fd line);

/// The line that a supervisor left open for this process; empty if there is none.
os::Fd inherited_line();

// For the stock devices, from inside a constructor or a hook.

struct Counters;

/// This replica's counters. Not in a constructor.
Counters& counters_of(Device& device);

/// Puts an OrderedInput on the port "in". Only in a constructor.
void order_by_frame(Device& device, std::chrono::nanoseconds timeout);

/// Whether a message may arrive twice, because of a crash on an at-least-once channel upstream or
/// the restart of a sender.
bool may_see_repeats(Device& device);

/// A constructor may change their defaults. They have the topology's values from on_connect() on.
SourceTerms& source_terms_of(Device& device);
/// Reads the keys of time windows. Only in a constructor.
WindowTerms window_terms_of(Device& device);
/// A free-running source has nothing more to send on "out" below that frame.
void pass_frames(Device& device, std::uint32_t source, std::uint64_t frame);
/// For a source that `keeps_own_time`.
void tell_builders(Device& device, const std::vector<Notice>& notices);

/// The device's `memory`.
std::size_t memory_of(Device& device);

/// When this replica first began to run, before any restart.
Clock::time_point first_start_of(Device& device);

/// Whether a restarted source has yet to get as far as it had, which a drain or a stop waits for.
bool owes_frames(Device& device);
/// Says that it never will. What it had sent, and was not acknowledged, counts as lost.
void write_off_owed_frames(Device& device);
/// What `work` sends moves the resume point, as if produce() had sent it.
void as_produced(Device& device, const std::function<void()>& work);

bool has_numbered_runs(Device& device);
/// The run that the device is in, or last was. Not in a constructor.
const RunInfo& run_of(Device& device);
/// The text of the topology. Only a file-sink is given it. Not in a constructor.
const std::string& topology_of(Device& device);
/// Has later runs numbered above this one. In on_connect() at the latest.
void note_recorded_run(Device& device, std::uint64_t run);

/// Tells the user at once, and goes on.
void warn(Device& device, const std::string& text);

}  // namespace tailrace::detail

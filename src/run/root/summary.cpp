#include "run/root/summary.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.hpp"
#include "run/columns.hpp"
#include "run/root/intake.hpp"
#include "run/root/overload.hpp"
#include "run/watch/watch.hpp"

namespace tailrace::runner {
namespace {

double busy_percent(const Record& replica, const Outcome& outcome) {
  return 100 * 1e-9 * static_cast<double>(replica.busy_ns()) / outcome.seconds;
}

/// One row for all of a device's replicas, so that the table stays small.
std::vector<std::string> device_row(const Outcome& outcome, std::uint32_t index) {
  const DeviceSpec& device = outcome.topology.devices[index];
  std::uint64_t messages_in = 0;
  std::uint64_t messages_out = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t copied = 0;
  double busy = 0;
  std::size_t replicas = 0;
  std::size_t finished = 0;
  std::string state = "finished";
  for (const Record& replica : outcome.census.replicas_of(index)) {
    ++replicas;
    const detail::Counters& counters = replica.counters;
    messages_in += counters.messages_in.get();
    messages_out += counters.messages_out.get();
    bytes_in += counters.bytes_in.get();
    bytes_out += counters.bytes_out.get();
    copied += counters.bytes_copied.get();
    busy = std::max(busy, busy_percent(replica, outcome));
    finished += replica.stage == Stage::finished ? 1 : 0;
    if (replica.stage != Stage::finished && state != "failed") state = replica.tally.state;
  }
  return {replicas == 1 ? device.name() : fmt::format("{} x{}", device.name(), replicas),
          finished == 0 || finished == replicas || state == "failed"
              ? state
              : fmt::format("{} {}", replicas - finished, state),
          std::to_string(messages_in),
          text::bytes(bytes_in),
          std::to_string(messages_out),
          text::bytes(bytes_out),
          text::bytes(copied),
          fmt::format("{:.0f}%", busy)};
}

}  // namespace

std::string summary(const Outcome& outcome) {
  Rows rows{{"device", "state", "in", "bytes in", "out", "bytes out", "copied", "busy"}};
  for (std::uint32_t device = 0; device < outcome.topology.devices.size(); ++device) {
    rows.push_back(device_row(outcome, device));
  }
  std::string text = in_columns(rows, 2) + "\n";

  const Totals& totals = outcome.totals;
  if (totals.complete_frames + totals.incomplete_frames > 0) {
    text += fmt::format("frames: {} complete, {} incomplete\n", totals.complete_frames,
                        totals.incomplete_frames);
  }
  text += fmt::format("lost: {}, dropped: {}, restarts: {}\n", totals.lost, totals.dropped,
                      totals.restarts);
  text += intake_line(total_intake(outcome.census));
  const auto mention = [&](const char* what, std::uint64_t count) {
    if (count > 0) text += fmt::format("{}: {}\n", what, count);
  };
  for (const std::string& remark :
       overload_remarks(total_overload(outcome.topology, outcome.census)))
    text += remark + "\n";
  if (totals.frames_may_repeat) text += "frames that were built again after a crash count twice\n";
  mention("hosts lost", totals.hosts_lost);
  mention("late parts", totals.late_parts);
  mention("parts from unexpected sources", totals.unexpected_parts);
  mention("merged out of order", totals.out_of_order);
  mention("discarded at ports with no channel", totals.unconnected);
  for (const Poison& poison : outcome.set_aside) text += describe(outcome.topology, poison) + "\n";
  constexpr std::size_t most_troubles = 5;
  const std::vector<Trouble> troubles = outcome.watch.worst_troubles();
  for (std::size_t at = 0; at < std::min(troubles.size(), most_troubles); ++at)
    text += "at one time: " + troubles[at].text + "\n";
  if (const std::optional<Bottleneck> bottleneck = outcome.watch.overall())
    text += fmt::format("bottleneck: {}, {}\n", bottleneck->name, bottleneck->reason);
  return text + fmt::format("{} after {:.2f} s\n", outcome.exit_status == 0 ? "done" : "failed",
                            outcome.seconds);
}

}  // namespace tailrace::runner

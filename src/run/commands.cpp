#include "run/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "link/net/wire.hpp"
#include "os/terminal.hpp"
#include "os/text.hpp"
#include "run/desk_client.hpp"
#include "run/root/report.hpp"
#include "run/root/summary.hpp"
#include "run/status.hpp"
#include "run/supervisor.hpp"
#include "run/watch/web_feed.hpp"

namespace tailrace::runner {
namespace {

bool print(const std::string& text) {
  return std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
}

std::string count_of(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Returns nothing if it cannot run, and `lines` says why. A `partial` check leaves out what only
/// the hosts of the devices can know.
std::optional<Topology> load(const RunOptions& options, bool partial,
                             std::vector<std::string>& lines) {
  Mistakes mistakes;
  Topology topology = load_topology(options.topology, options.overrides, partial, mistakes);
  for (const DeviceSpec& device : topology.devices) {
    if (options.threads && !device.command.empty()) {
      mistakes.add(device.table.place_of("command"), "--threads runs only stock devices, and " +
                                                         text::quoted(device.name()) +
                                                         " is a program of its own");
    }
  }
  lines = mistakes.take();
  if (mistakes.any()) return std::nullopt;
  return topology;
}

/// Throws InputError.
void check_flags(const RunOptions& options, bool launched) {
  if (options.join.empty() && (options.hosts != 0 || options.rank)) {
    throw InputError(launched ? "--hosts and --rank are the launcher's to choose"
                              : "--hosts and --rank need --join");
  }
  if (options.host_timeout < std::chrono::milliseconds(100) ||
      options.host_timeout > std::chrono::hours(24)) {
    throw InputError("--host-timeout must be from 100ms to 24h");
  }
  if (options.interfaces.size() > detail::net::rail_limit)
    throw InputError(
        fmt::format("--interface: a link has at most {} rails", detail::net::rail_limit));
  if (!options.multicast.empty()) detail::Multicast::check_group(options.multicast);
  addresses_of(options.interfaces);
  if (options.web) WebAddress::parse(*options.web);
  if (options.stuck_after < std::chrono::seconds(1))
    throw InputError("--stuck-after must be 1s or more");
}

int direct(Supervisor& supervisor, std::optional<ReportFile>& report) {
  const Outcome outcome = supervisor.direct();
  // Nobody may be reading any more, which is no failure of the run.
  if (outcome.started) print(summary(outcome));
  try {
    if (report) report->write(outcome);
  } catch (const Error& error) {
    Console().say(error.what());
    return std::max(outcome.exit_status, 1);
  }
  return outcome.exit_status;
}

int supervise(const Topology& topology, const RunOptions& options, Membership membership) {
  const bool is_root = membership.welcome.rank == 0;
  Supervisor supervisor(topology, options, std::move(membership));
  if (!is_root) return supervisor.follow();

  std::optional<ReportFile> report;
  if (!options.report.empty()) report.emplace(options.report, topology);
  const int status = direct(supervisor, report);
  // Only now, since a launcher may end every rank as soon as one has exited with a failure.
  supervisor.dismiss(status);
  return status;
}

}  // namespace

int check_topology(const RunOptions& options) {
  std::vector<std::string> lines;
  const std::optional<Topology> topology = load(options, false, lines);
  Console().show(lines);
  if (!topology) return 2;

  std::size_t replicas = 0;
  std::string unchecked;
  for (const DeviceSpec& device : topology->devices) {
    replicas += device.replicas;
    if (device.stock == nullptr) unchecked += (unchecked.empty() ? "" : ", ") + device.name();
  }
  print(fmt::format("{}: ok, {} in {}, {}\n", text::printable(options.topology),
                    count_of(topology->devices.size(), "device"), count_of(replicas, "replica"),
                    count_of(topology->channels.size(), "channel")));
  if (!unchecked.empty()) {
    print("the options and ports of " + unchecked + " are checked when the run starts\n");
  }
  return 0;
}

int run_topology(const RunOptions& options) {
  os::survive_failed_writes();
  os::raise_descriptor_limit();
  std::unique_ptr<detail::Launcher> launcher =
      options.join.empty() ? detail::Launcher::find() : nullptr;
  // Of a launcher's ranks, the root speaks for all.
  const bool speaks = !launcher || launcher->rank() == 0;

  std::optional<Topology> topology;
  std::vector<std::string> lines;
  try {
    check_flags(options, launcher != nullptr);
    topology = load(options, launcher || !options.join.empty(), lines);
    if (speaks) Console().show(lines);
    if (topology && std::ranges::any_of(topology->devices, &DeviceSpec::writes_standard_output)) {
      if (os::output_is_terminal()) {
        topology.reset();
        throw InputError(
            "a file-sink's path is \"-\", and standard output is a terminal; pipe it, or send it "
            "to a file");
      }
      os::reserve_standard_output();
    }
  } catch (const InputError& error) {
    lines = {error.what()};
    if (speaks) Console().say(error.what());
  }

  try {
    Membership membership = muster(options, std::move(launcher), topology ? &*topology : nullptr,
                                   topology ? "" : lines.front());
    const int status = supervise(topology.value(), options, std::move(membership));
    if (Worker::any_abandoned()) std::_Exit(status);
    return status;
  } catch (const Dismissal&) {
    return 2;
  }
}

int show_status(const std::string& domain, bool json) {
  const std::string status = fetch_status(domain.empty() ? only_live_run() : domain, json);
  if (!print(status)) os::fail("cannot write to standard output");
  return 0;
}

}  // namespace tailrace::runner

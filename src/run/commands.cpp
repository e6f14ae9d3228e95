#include "run/commands.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

#include "os/identity.hpp"
#include "os/text.hpp"
#include "run/report.hpp"
#include "run/status.hpp"
#include "run/summary.hpp"
#include "run/supervisor.hpp"

namespace tailrace::runner {
namespace {

bool print(const std::string& text) {
  return std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
}

std::string count_of(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Says what is wrong, and returns nothing if it cannot run.
std::optional<Topology> load(const RunOptions& options) {
  Mistakes mistakes;
  Topology topology = load_topology(options.topology, options.overrides, mistakes);
  for (const DeviceSpec& device : topology.devices) {
    if (options.threads && !device.command.empty()) {
      mistakes.add(device.table.place_of("command"), "--threads runs only stock devices, and " +
                                                         text::quoted(device.name()) +
                                                         " is a program of its own");
    }
  }
  Console().show(mistakes);
  if (mistakes.any()) return std::nullopt;
  return topology;
}

int supervise(const Topology& topology, const RunOptions& options) {
  Placement placement{options.domain, options.threads, os::usable_cores()};
  if (placement.domain.empty())
    placement.domain = fmt::format("run-{:012x}", os::random_id() >> 16U);
  Supervisor supervisor(topology, placement, options.drain_timeout);
  std::optional<ReportFile> report;
  if (!options.report.empty()) report.emplace(options.report, topology);

  const Outcome outcome = supervisor.run();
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

}  // namespace

int check_topology(const RunOptions& options) {
  const std::optional<Topology> topology = load(options);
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
  const std::optional<Topology> topology = load(options);
  if (!topology) return 2;
  const int status = supervise(*topology, options);
  if (Worker::any_abandoned()) std::_Exit(status);
  return status;
}

int show_status(const std::string& domain, bool json) {
  if (!print(fetch_status(domain, json))) os::fail("cannot write to standard output");
  return 0;
}

}  // namespace tailrace::runner

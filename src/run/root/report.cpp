#include "run/root/report.hpp"

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/calendar.hpp"
#include "os/fd.hpp"
#include "os/text.hpp"
#include "run/file_use.hpp"
#include "run/root/intake.hpp"
#include "run/root/overload.hpp"
#include "run/watch/describe.hpp"

namespace tailrace::runner {
namespace {

using Json = nlohmann::ordered_json;

/// Its counters are listed in run/watch/figures.cpp.
Json device_entry(const Record& replica, const std::string& host) {
  const detail::Counters& counters = replica.counters;
  Json entry;
  entry["name"] = replica.name;
  entry["host"] = host;
  entry["rank"] = replica.rank;
  entry["state"] = replica.tally.state;
  add_intake(entry, counters.intake);
  add_overload(entry, counters);
  return entry;
}

Json run_entry(const RunRecord& run) {
  Json entry;
  entry["run"] = run.number;
  entry["started"] = os::iso_time(run.started_ns);
  entry["seconds"] = run.seconds;
  entry["frames"]["complete"] = run.own(&Totals::complete_frames);
  entry["frames"]["incomplete"] = run.own(&Totals::incomplete_frames);
  entry["lost"] = run.own(&Totals::lost);
  entry["dropped"] = run.own(&Totals::dropped);
  entry["restarts"] = run.own(&Totals::restarts);
  entry["bottleneck"] = run.bottleneck.name;
  entry["bottleneck_cause"] = run.bottleneck.cause;
  entry["bottleneck_reason"] = run.bottleneck.reason;
  add_intake(entry, run.own_intake());
  add_overload(entry, run.overload);
  return entry;
}

Json report(const Outcome& outcome) {
  Json json;
  json["seconds"] = outcome.seconds;
  json["exit_status"] = outcome.exit_status;
  json["frames"]["complete"] = outcome.totals.complete_frames;
  json["frames"]["incomplete"] = outcome.totals.incomplete_frames;
  json["frames_may_repeat"] = outcome.totals.frames_may_repeat;
  json["lost"] = outcome.totals.lost;
  json["dropped"] = outcome.totals.dropped;
  json["restarts"] = outcome.totals.restarts;
  json["hosts"] = outcome.census.hosts.size();
  json["hosts_lost"] = outcome.totals.hosts_lost;
  json["late_parts"] = outcome.totals.late_parts;
  add_overload(json, total_overload(outcome.topology, outcome.census));
  add_intake(json, total_intake(outcome.census));
  if (outcome.topology.numbered_runs) json["runs"] = Json::array();
  for (const RunRecord& run : outcome.runs) json["runs"].push_back(run_entry(run));
  json["set_aside"] = Json::array();
  for (const Poison& poison : outcome.set_aside) {
    json["set_aside"].push_back({{"device", outcome.topology.devices[poison.device].name()},
                                 {"source", poison.message.source},
                                 {"frame", poison.message.frame},
                                 {"index", poison.message.index},
                                 {"tries", poison.tries}});
  }
  for (const auto& [id, replica] : outcome.census.records()) {
    json["devices"].push_back(device_entry(replica, outcome.census.host_of(replica)));
  }
  add_to_report(json, outcome.watch);
  return json;
}

}  // namespace

ReportFile::ReportFile(std::string path, const Topology& topology) : path_(std::move(path)) {
  const std::string action = "cannot write the report to " + text::quoted(path_);
  std::error_code absent;
  if (std::filesystem::equivalent(path_, topology.path, absent)) {
    throw InputError(action + ": that is the topology file");
  }
  if (const DeviceSpec* device = user_of_file(topology, path_)) {
    throw InputError(action + ": device " + text::quoted(device->name()) + " uses that file");
  }
  file_.reset(std::fopen(path_.c_str(), "we"));
  if (!file_) throw InputError(os::SystemError(action, errno).what());
}

void ReportFile::write(const Outcome& outcome) {
  const std::string text =
      report(outcome).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  if (std::fputs(text.c_str(), file_.get()) < 0 || std::fclose(file_.release()) != 0) {
    const int code = errno;
    throw os::SystemError("cannot write the report to " + text::quoted(path_), code);
  }
}

}  // namespace tailrace::runner

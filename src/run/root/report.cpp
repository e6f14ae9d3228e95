#include "run/root/report.hpp"

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/fd.hpp"
#include "os/text.hpp"
#include "run/root/intake.hpp"
#include "run/validation.hpp"

namespace tailrace::runner {
namespace {

using Json = nlohmann::ordered_json;

Json device_entry(const Record& replica, const std::string& host) {
  const detail::Counters& counters = replica.counters;
  Json entry;
  entry["name"] = replica.name;
  entry["host"] = host;
  entry["rank"] = replica.rank;
  entry["state"] = replica.tally.state;
  const std::initializer_list<std::pair<const char*, std::uint64_t>> counts{
      {"messages_in", counters.messages_in.get()},
      {"messages_out", counters.messages_out.get()},
      {"bytes_in", counters.bytes_in.get()},
      {"bytes_out", counters.bytes_out.get()},
      {"bytes_copied", counters.bytes_copied.get()},
      {"lost", replica.tally.lost},
      {"dropped", counters.dropped.get()},
      {"unconnected", counters.unconnected.get()},
      {"repeats", counters.repeats.get()},
      {"set_aside", counters.set_aside.get()},
      {"restarts", replica.tally.restarts},
      {"frames_complete", counters.frames_complete.get()},
      {"frames_incomplete", counters.frames_incomplete.get()},
      {"late_parts", counters.late_parts.get()},
      {"unexpected_parts", counters.unexpected_parts.get()},
      {"out_of_order", counters.out_of_order.get()},
      {"recorded_complete", counters.recorded_complete.get()},
      {"recorded_incomplete", counters.recorded_incomplete.get()},
      {"busy_ns", replica.busy_ns()},
      {"idle_ns", counters.idle_ns.get()},
      {"blocked_ns", counters.blocked_ns.get()}};
  for (const auto& [name, count] : counts) entry[name] = count;
  add_intake(entry, counters.intake);
  return entry;
}

Json report(const Outcome& outcome) {
  Json json;
  json["seconds"] = outcome.seconds;
  json["exit_status"] = outcome.exit_status;
  json["frames"]["complete"] = outcome.totals.complete_frames;
  json["frames"]["incomplete"] = outcome.totals.incomplete_frames;
  json["lost"] = outcome.totals.lost;
  json["dropped"] = outcome.totals.dropped;
  json["restarts"] = outcome.totals.restarts;
  json["hosts"] = outcome.census.hosts.size();
  json["hosts_lost"] = outcome.totals.hosts_lost;
  json["late_parts"] = outcome.totals.late_parts;
  add_intake(json, total_intake(outcome.census));
  json["bottleneck"] = outcome.bottleneck().name;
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

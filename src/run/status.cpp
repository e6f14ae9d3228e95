#include "run/status.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "os/calendar.hpp"
#include "os/process.hpp"
#include "os/text.hpp"
#include "run/columns.hpp"
#include "run/desk_client.hpp"
#include "run/root/intake.hpp"
#include "run/root/overload.hpp"
#include "run/watch/describe.hpp"

namespace tailrace::runner {
namespace {

using Json = nlohmann::ordered_json;

std::string verdicts(const Json& status) {
  const auto word = [](const Json& value) { return text::printable(value.get<std::string>()); };
  std::string lines;
  for (const Json& trouble : status.at("troubles")) lines += word(trouble.at("text")) + "\n";
  if (status.at("bottleneck").is_null()) return lines;
  return lines + "bottleneck: " + word(status.at("bottleneck")) + ", " +
         word(status.at("bottleneck_reason")) + "\n";
}

std::string dead_times(const Json& status) {
  std::string lines;
  for (const Json& device : status.at("devices")) {
    const double seconds = device.value("dead_seconds", 0.0);
    if (seconds < 0.005) continue;
    const auto dropped = device.at("frames_dropped").get<std::uint64_t>();
    lines += fmt::format("dead time: {:.2f} s, {:.1f}% of the run, at {}{}\n", seconds,
                         100 * device.at("dead_fraction").get<double>(),
                         text::printable(device.at("name").get<std::string>()),
                         dropped == 0 ? "" : fmt::format(", which has dropped {} frames", dropped));
  }
  return lines;
}

std::string table(const Json& status) {
  Rows rows{{"device", "state", "host", "pid", "in", "out", "held", "lent", "sockets", "restarts"}};
  for (const Json& device : status.at("devices")) {
    const auto word = [&](const char* key) {
      return text::printable(device.at(key).get<std::string>());
    };
    const auto number = [&](const char* key) {
      return device.at(key).is_number() ? device.at(key).dump() : "-";
    };
    const auto size = [&](const char* key) {
      return text::bytes(device.at(key).get<std::uint64_t>());
    };
    rows.push_back({word("name"), word("state"), word("host"), number("pid"), number("messages_in"),
                    number("messages_out"), size("bytes_held"), size("bytes_lent"),
                    number("sockets"), number("restarts")});
  }
  std::string text =
      in_columns(rows, 3) + verdicts(status) + dead_times(status) + intake_line_from(status);
  if (!status.contains("run")) return text;
  const Json& run = status.at("run");
  return "run " + run.at("number").dump() + ": " + run.at("state").get<std::string>() + "\n" + text;
}

}  // namespace

std::string status_json(const std::string& domain, const Census& census, const RunState& state,
                        const detail::Tree::Counts& control, const Watch& watch) {
  Json status;
  status["domain"] = domain;
  status["pid"] = os::own_process_id();
  status["paused"] = state.paused;
  if (state.run.number != 0) {
    status["run"] = {{"number", state.run.number},
                     {"state", name_of(state.run_stage)},
                     {"started", os::iso_time(state.run.started_ns)}};
  }
  for (const auto& [id, replica] : census.records()) {
    const Tally& tally = replica.tally;
    status["devices"].push_back({{"name", replica.name},
                                 {"pid", tally.process != 0 ? Json(tally.process) : Json()},
                                 {"host", census.host_of(replica)},
                                 {"rank", replica.rank},
                                 {"state", tally.state},
                                 {"bytes_held", tally.usage.bytes_held},
                                 {"bytes_lent", tally.usage.bytes_lent},
                                 {"sockets", tally.sockets},
                                 {"messages_in", replica.counters.messages_in.get()},
                                 {"messages_out", replica.counters.messages_out.get()},
                                 {"restarts", tally.restarts}});
    add_intake(status["devices"].back(), replica.counters.intake);
    add_overload(status["devices"].back(), replica.counters);
  }
  add_intake(status, total_intake(census));
  for (const auto& [rank, host] : census.hosts) {
    status["hosts"].push_back({{"rank", rank}, {"name", host.name}, {"lost", host.lost}});
  }
  status["control"] = {{"broadcasts", control.broadcasts},
                       {"root_sends", control.sends},
                       {"root_multicasts", control.multicasts}};
  add_to_status(status, watch);
  return status.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string fetch_status(const std::string& domain, bool json) {
  const Reply reply = ask_run(domain, {Request::status});
  if (reply.exit_status != 0) throw InputError(reply.text);
  const Json status = Json::parse(reply.text);
  return json ? status.dump(2) + "\n" : table(status);
}

}  // namespace tailrace::runner

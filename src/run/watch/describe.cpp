#include "run/watch/describe.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "run/root/outcome.hpp"

namespace tailrace::runner {
namespace {

using Json = nlohmann::ordered_json;

/// Few digits keep the documents small.
double rounded(double value) {
  return std::round(value * (value < 100 ? 1000 : 1)) / (value < 100 ? 1000 : 1);
}
double share(double value) { return rounded(std::min(value, 1.0)); }

double wall_seconds(std::chrono::system_clock::time_point time) {
  return static_cast<double>(
             std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count()) /
         1000;
}

template <class Subject>
void add_figures(Json& entry, std::span<const Figure<Subject>> figures, const Subject& subject,
                 bool live) {
  for (const Figure<Subject>& figure : figures) {
    if (figure.kind == FigureKind::counter || (live && figure.kind == FigureKind::gauge))
      entry[figure.key] = figure.of(subject);
  }
}

Json latency_entry(const Latencies& latencies) {
  Json entry;
  entry["samples"] = latencies.count();
  for (const auto& [key, part] : {std::pair("p50_ns", 0.5), {"p90_ns", 0.9}, {"p99_ns", 0.99}})
    entry[key] = latencies.count() == 0 ? Json() : Json(latencies.percentile_ns(part));
  return entry;
}

void add_channels(Json& document, const Topology& topology,
                  const std::vector<ChannelTotals>& totals, bool live) {
  Json& list = document["channels"] = Json::array();
  for (std::size_t index = 0; index < totals.size(); ++index) {
    const ChannelSpec& channel = topology.channels[index];
    Json& entry = list.emplace_back();
    entry["from"] = topology.name_of(channel.from);
    entry["to"] = topology.name_of(channel.to);
    entry["pattern"] = std::string(detail::to_string(channel.pattern));
    add_figures(entry, channel_figures(), totals[index], live);
    entry["latency"] = latency_entry(totals[index].latencies);
  }
}

void add_missing(Json& document, const Watch& watch) {
  Json& list = document["missing"] = Json::array();
  for (const auto& [key, count] : add_up_absences(watch.census())) {
    Json& entry = list.emplace_back();
    entry["device"] = watch.topology().devices[key.first].name();
    entry["source"] = key.second == detail::Absences::others ? Json() : Json(key.second);
    entry["frames"] = count;
  }
}

void add_verdicts(Json& document, const std::optional<Bottleneck>& bottleneck,
                  const std::vector<Trouble>& troubles, const Census& census) {
  document["bottleneck"] = bottleneck ? Json(bottleneck->name) : Json();
  document["bottleneck_cause"] = bottleneck ? Json(bottleneck->cause) : Json();
  document["bottleneck_reason"] = bottleneck ? Json(bottleneck->reason) : Json();
  Json& list = document["troubles"] = Json::array();
  for (const Trouble& trouble : troubles) {
    Json& entry = list.emplace_back();
    entry["kind"] = trouble.kind;
    entry["name"] = census[trouble.id].name;
    entry["text"] = trouble.text;
  }
}

void add_totals(Json& document, const Watch& watch) {
  const Totals totals = add_up(watch.topology(), watch.census());
  document["frames"]["complete"] = totals.complete_frames;
  document["frames"]["incomplete"] = totals.incomplete_frames;
  // Not Totals::lost, which takes the messages that are on their way for lost.
  std::uint64_t lost = 0;
  for (const auto& [id, replica] : watch.census().records()) lost += replica.tally.lost;
  document["lost"] = lost;
  document["dropped"] = totals.dropped;
  document["restarts"] = totals.restarts;
}

/// Rates are added up over the replicas. `blocked` is that of the sender that waited longest.
std::vector<EndLoad> channel_loads(const Topology& topology, const Stretch& loads) {
  std::vector<EndLoad> all(topology.channels.size());
  for (const auto& [id, load] : loads) {
    for (std::size_t end = 0; end < load.ends.size(); ++end) {
      EndLoad& channel = all[topology.devices[id.device].ends[end]];
      channel.messages += load.ends[end].messages;
      channel.bytes += load.ends[end].bytes;
      channel.blocked = std::max(channel.blocked, load.ends[end].blocked);
    }
  }
  return all;
}

Json load_entry(const Load& load) {
  Json entry;
  entry["messages_in"] = rounded(load.messages_in);
  entry["messages_out"] = rounded(load.messages_out);
  entry["bytes_in"] = rounded(load.bytes_in);
  entry["bytes_out"] = rounded(load.bytes_out);
  entry["busy"] = share(load.busy);
  entry["idle"] = share(load.idle + load.paced);
  entry["blocked"] = share(load.held_up() + load.outside);
  return entry;
}

std::string compact(const Json& document) {
  return document.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const char* name_of(Activity activity) noexcept {
  switch (activity) {
    case Activity::none: return "none";
    case Activity::stopped: return "stopped";
    case Activity::busy: return "busy";
    case Activity::idle: return "input";
    case Activity::paced: return "pace";
    case Activity::resting: return "order";
    case Activity::credit: return "credit";
    case Activity::memory: return "memory";
    case Activity::delivery: return "delivery";
    default: return "outside";
  }
}

}  // namespace

void add_to_status(Json& status, const Watch& watch) {
  const Watch::Recent recent = watch.recent();
  std::size_t row = 0;
  for (const auto& [id, replica] : watch.census().records()) {
    Json& entry = status["devices"][row++];
    entry["device"] = replica.spec->name();
    entry["activity"] = name_of(replica.tally.activity);
    add_figures(entry, replica_figures(), replica, true);
    entry["recent"] = load_entry(recent.loads.at(id));
  }
  status["numbered_runs"] = watch.topology().numbered_runs;
  status["seconds"] = rounded(watch.seconds());
  add_totals(status, watch);
  add_verdicts(status, recent.bottleneck, watch.troubles(), watch.census());
  add_channels(status, watch.topology(), recent.channels, true);
  const std::vector<EndLoad> loads = channel_loads(watch.topology(), recent.loads);
  for (std::size_t channel = 0; channel < loads.size(); ++channel) {
    Json& entry = status["channels"][channel]["recent"];
    entry["messages"] = rounded(loads[channel].messages);
    entry["bytes"] = rounded(loads[channel].bytes);
    entry["blocked"] = share(loads[channel].blocked);
    entry["latency"] = latency_entry(recent.latencies[channel]);
  }
  add_missing(status, watch);
}

void add_to_report(Json& report, const Watch& watch) {
  std::size_t row = 0;
  for (const auto& [id, replica] : watch.census().records())
    add_figures(report["devices"][row++], replica_figures(), replica, false);
  add_verdicts(report, watch.overall(), watch.worst_troubles(), watch.census());
  add_channels(report, watch.topology(), add_up_channels(watch.topology(), watch.census()), false);
  add_missing(report, watch);
}

std::string history_point(const Watch& watch, const Watch::Recent& recent, std::uint64_t number) {
  Json point;
  point["number"] = number;
  point["time"] = wall_seconds(std::chrono::system_clock::now());
  point["bottleneck"] = recent.bottleneck ? Json(recent.bottleneck->name) : Json();
  point["trouble"] = Json();
  if (!watch.troubles().empty()) {
    const Trouble& first = watch.troubles().front();
    point["trouble"] = std::string(first.kind) + ": " + watch.census()[first.id].name;
  }
  add_totals(point, watch);
  const std::vector<EndLoad> loads = channel_loads(watch.topology(), recent.loads);
  for (const char* key : {"bytes", "queued", "p99_ns"}) point[key] = Json::array();
  for (std::size_t channel = 0; channel < loads.size(); ++channel) {
    const Latencies& latencies = recent.latencies[channel];
    point["bytes"].push_back(std::llround(loads[channel].bytes));
    point["queued"].push_back(recent.channels[channel].queued);
    point["p99_ns"].push_back(latencies.count() == 0 ? Json()
                                                     : Json(latencies.percentile_ns(0.99)));
  }
  return compact(point);
}

std::string log_json(const Console& console) {
  Json list = Json::array();
  for (const Console::Line& line : console.latest()) {
    Json& entry = list.emplace_back();
    entry["time"] = wall_seconds(line.time);
    entry["text"] = line.text;
  }
  return compact(list);
}

}  // namespace tailrace::runner

#include "run/watch/metrics.hpp"

#include <algorithm>
#include <string_view>

#include "os/text.hpp"

namespace tailrace::runner {
namespace {

template <class Subject>
void add_columns(MetricTable& table, const char* prefix, std::span<const Figure<Subject>> figures,
                 const std::vector<const Subject*>& subjects) {
  for (const Figure<Subject>& figure : figures) {
    std::string name = std::string(prefix) + figure.key;
    const bool is_gauge = figure.kind == FigureKind::gauge;
    const bool is_time = name.ends_with("_ns");
    if (is_time) name.replace(name.size() - 2, 2, "seconds");
    Metric metric{name + (is_gauge ? "" : "_total"), figure.help,
                  is_gauge ? Metric::gauge : Metric::counter, is_time};
    for (const Subject* subject : subjects) metric.values.push_back(figure.of(*subject));
    table.metrics.push_back(std::move(metric));
  }
}

MetricTable replica_table(const Watch& watch, const Watch::Recent& recent) {
  MetricTable table{{"device", "replica", "host"}};
  std::vector<const Record*> replicas;
  Metric running{"tailrace_device_running", "Whether it is running.", Metric::gauge};
  Metric limits{"tailrace_device_bottleneck", "Whether it has limited the run in the last seconds.",
                Metric::gauge};
  Metric stuck{"tailrace_device_stuck",
               "Whether it has stopped taking input, or a signal has stopped it.", Metric::gauge};
  for (const auto& [id, replica] : watch.census().records()) {
    replicas.push_back(&replica);
    table.rows.push_back({replica.spec->name(), std::to_string(id.replica),
                          text::printable(watch.census().host_of(replica))});
    running.values.push_back(replica.stage == Stage::running ? 1 : 0);
    limits.values.push_back(recent.bottleneck && recent.bottleneck->name == replica.name ? 1 : 0);
    stuck.values.push_back(0);
    for (const Trouble& trouble : watch.troubles()) {
      if (trouble.id == id && trouble.kind != std::string_view("deadlock")) stuck.values.back() = 1;
    }
  }
  table.metrics = {running, limits, stuck};
  add_columns(table, "tailrace_device_", replica_figures(), replicas);
  return table;
}

MetricTable channel_table(const Topology& topology, const std::vector<ChannelTotals>& totals) {
  using detail::LatencyScale;
  MetricTable table{{"from", "to"}};
  std::vector<const ChannelTotals*> channels;
  Metric latency{"tailrace_channel_latency_seconds",
                 "From send() until a receiver took the message, for a sample of them.",
                 Metric::histogram, true};
  // One bound an octave. The last bucket has no end.
  const auto ends_octave = [](std::size_t bucket) { return bucket % LatencyScale::steps == 0; };
  for (std::size_t bucket = 0; bucket < LatencyScale::buckets; ++bucket) {
    if (ends_octave(bucket)) latency.bounds.push_back(LatencyScale::floor_of(bucket + 1));
  }
  for (std::size_t index = 0; index < totals.size(); ++index) {
    const ChannelSpec& channel = topology.channels[index];
    channels.push_back(&totals[index]);
    table.rows.push_back({text::printable(topology.name_of(channel.from)),
                          text::printable(topology.name_of(channel.to))});
    latency.values.push_back(totals[index].latencies.sum_ns);
    std::uint64_t so_far = 0;
    for (std::size_t bucket = 0; bucket < LatencyScale::buckets; ++bucket) {
      so_far += totals[index].latencies.buckets[bucket];
      if (ends_octave(bucket)) latency.values.push_back(so_far);
    }
  }
  add_columns(table, "tailrace_channel_", channel_figures(), channels);
  table.metrics.push_back(std::move(latency));
  return table;
}

MetricTable missing_table(const Watch& watch) {
  MetricTable table{{"device", "source"}};
  Metric frames{"tailrace_source_missing_frames_total",
                "Incomplete frames that lacked this source."};
  for (const auto& [key, count] : add_up_absences(watch.census())) {
    table.rows.push_back(
        {watch.topology().devices[key.first].name(),
         key.second == detail::Absences::others ? "others" : std::to_string(key.second)});
    frames.values.push_back(count);
  }
  table.metrics = {frames};
  return table;
}

MetricTable run_table(const Watch& watch) {
  MetricTable table{{}, {{}}};
  const auto add = [&](const char* name, const char* help, std::uint64_t value) {
    table.metrics.push_back({name, help, Metric::gauge, false, {value}});
  };
  const auto is_deadlock = [](const Trouble& trouble) {
    return trouble.kind == std::string_view("deadlock");
  };
  const auto is_lost = [](const auto& host) { return host.second.lost; };
  add("tailrace_paused", "Whether the sources are paused.", watch.state().paused ? 1 : 0);
  if (watch.topology().numbered_runs) {
    add("tailrace_run_number", "The latest numbered run, or 0 before the first.",
        watch.state().run.number);
    add("tailrace_run_open", "Whether that run is starting, running or stopping.",
        watch.state().run_stage != detail::RunStage::none ? 1 : 0);
  }
  add("tailrace_deadlocked", "Whether the run is deadlocked.",
      std::ranges::count_if(watch.troubles(), is_deadlock));
  add("tailrace_hosts", "Hosts that have joined.", watch.census().hosts.size());
  add("tailrace_hosts_lost", "Those of them that have been lost.",
      std::ranges::count_if(watch.census().hosts, is_lost));
  return table;
}

}  // namespace

std::vector<MetricTable> Metrics::collect(const Watch& watch, const Watch::Recent& recent) {
  std::vector<MetricTable> tables{replica_table(watch, recent),
                                  channel_table(watch.topology(), recent.channels)};
  for (MetricTable& table : tables) keep_rising(table);
  tables.push_back(missing_table(watch));
  tables.push_back(run_table(watch));
  return tables;
}

void Metrics::keep_rising(MetricTable& table) {
  for (std::size_t row = 0; row < table.rows.size(); ++row) {
    std::vector<std::uint64_t>& highest = highest_[table.rows[row]];
    highest.resize(table.metrics.size());
    for (std::size_t column = 0; column < highest.size(); ++column) {
      Metric& metric = table.metrics[column];
      if (metric.kind == Metric::counter)
        metric.values[row] = highest[column] = std::max(highest[column], metric.values[row]);
    }
  }
}

}  // namespace tailrace::runner

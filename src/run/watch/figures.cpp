#include "run/watch/figures.hpp"

#include <algorithm>
#include <numeric>

#include "run/root/overload.hpp"

namespace tailrace::runner {
namespace {

using detail::Counters;
using detail::IntakeCounters;

template <auto counter>
std::uint64_t counted(const Record& replica) {
  return (replica.counters.*counter).get();
}

template <auto member>
std::uint64_t totalled(const ChannelTotals& channel) {
  return channel.*member;
}

template <auto counter>
std::uint64_t taken_in(const Record& replica) {
  return (replica.counters.intake.*counter).get();
}

constexpr FigureKind grouped = FigureKind::grouped;

constexpr Figure<Record> of_replicas[]{
    {"messages_in", "Messages taken.", counted<&Counters::messages_in>},
    {"messages_out", "Messages sent.", counted<&Counters::messages_out>},
    {"bytes_in", "Payload taken.", counted<&Counters::bytes_in>},
    {"bytes_out", "Payload sent.", counted<&Counters::bytes_out>},
    {"bytes_copied", "Payload that the library copied.", counted<&Counters::bytes_copied>},
    {"lost", "Messages that a crash took, or whose receiver had gone for good.",
     [](const Record& replica) { return replica.tally.lost; }},
    {"dropped", "Messages left out by an overflow policy.", counted<&Counters::dropped>},
    {"unconnected", "Messages sent on a port with no channel.", counted<&Counters::unconnected>},
    {"repeats", "Parts that came again, and were discarded.", counted<&Counters::repeats>},
    {"set_aside", "Messages passed over for crashing it.", counted<&Counters::set_aside>},
    {"restarts", "Times that it was started again.",
     [](const Record& replica) -> std::uint64_t { return replica.tally.restarts; }},
    {"frames_complete", "Frames built whole.", counted<&Counters::frames_complete>},
    {"frames_incomplete", "Frames built without some source.",
     counted<&Counters::frames_incomplete>},
    {"late_parts", "Parts that came after their frame had gone.", counted<&Counters::late_parts>},
    {"unexpected_parts", "Parts from a source that was not expected.",
     counted<&Counters::unexpected_parts>},
    {"out_of_order", "Messages merged after a higher frame.", counted<&Counters::out_of_order>},
    {"recorded_complete", "Complete frames recorded.", counted<&Counters::recorded_complete>},
    {"recorded_incomplete", "Incomplete frames recorded.", counted<&Counters::recorded_incomplete>},
    {"busy_ns", "Time spent running and not waiting.",
     [](const Record& replica) { return replica.busy_ns(); }},
    {"idle_ns", "Time spent waiting for input, its pace or an order.", counted<&Counters::idle_ns>},
    {"blocked_ns", "Time spent waiting for credit, memory or delivery.",
     counted<&Counters::blocked_ns>},
    {"blocked_on_memory_ns", "The part of that time spent waiting for memory.",
     counted<&Counters::memory_ns>},
    {"bytes_held", "Memory in use from its own pool, and borrowed.",
     [](const Record& replica) { return replica.tally.usage.bytes_held; }, FigureKind::gauge},
    {"bytes_lent", "Memory sent to other processes, and not yet returned.",
     [](const Record& replica) { return replica.tally.usage.bytes_lent; }, FigureKind::gauge},
    {"dead_ns", "Time for which a source's busy signal was up.", counted<&Counters::dead_ns>,
     grouped},
    {"busy_signals", "Times that a source became busy.", counted<&Counters::busy_signals>, grouped},
    {"frames_dropped", "Frames that a source dropped, or a builder heard were dropped.",
     [](const Record& replica) { return overload_of(replica.counters).frames_dropped; }, grouped},
    {"clock_jumps", "Jumps that it found in the clocks of sources.",
     [](const Record& replica) { return overload_of(replica.counters).clock_jumps; }, grouped},
    {"datagrams_received", "Datagrams that a live source has received.",
     taken_in<&IntakeCounters::received>, grouped},
    {"datagrams_kernel_drops", "Datagrams that the kernel dropped for want of buffer.",
     taken_in<&IntakeCounters::kernel_drops>, grouped},
    {"datagrams_missing", "Datagrams that their sequence numbers show to be missing.",
     taken_in<&IntakeCounters::missing>, grouped},
    {"datagrams_malformed", "Datagrams that held no valid record.",
     taken_in<&IntakeCounters::malformed>, grouped},
    {"datagrams_truncated", "Datagrams that were cut short.", taken_in<&IntakeCounters::truncated>,
     grouped},
    {"datagrams_repeated", "Datagrams that came twice.", taken_in<&IntakeCounters::repeated>,
     grouped},
    {"datagrams_late", "Datagrams that came too late for their frame.",
     taken_in<&IntakeCounters::late>, grouped},
    {"datagrams_stray", "Datagrams whose stamp was far from their source's others.",
     taken_in<&IntakeCounters::stray>, grouped},
};

constexpr Figure<ChannelTotals> of_channels[]{
    {"messages", "Messages that its receivers have taken.", totalled<&ChannelTotals::messages>},
    {"bytes", "Their payload, as it travelled.", totalled<&ChannelTotals::bytes>},
    {"dropped", "Messages left out by its overflow policy.", totalled<&ChannelTotals::dropped>},
    {"repeats", "Messages queued again, since their receiver went without acknowledging them.",
     totalled<&ChannelTotals::repeats>},
    {"blocked_ns", "Time that its senders have waited for credit, added up.",
     totalled<&ChannelTotals::blocked_ns>},
    {"early_samples", "Samples of latency left out, since two hosts' clocks made them negative.",
     totalled<&ChannelTotals::early>},
    {"queued", "Messages sent, and not yet taken.", totalled<&ChannelTotals::queued>,
     FigureKind::gauge},
    {"bytes_lent", "Memory sent over it, and not yet returned.",
     totalled<&ChannelTotals::bytes_lent>, FigureKind::gauge},
};

}  // namespace

std::span<const Figure<Record>> replica_figures() { return of_replicas; }
std::span<const Figure<ChannelTotals>> channel_figures() { return of_channels; }

std::uint64_t Latencies::count() const noexcept {
  return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0});
}

std::uint64_t Latencies::percentile_ns(double share) const noexcept {
  double left = share * static_cast<double>(count());
  std::size_t at = 0;
  for (; at + 1 < buckets.size() && (buckets[at] == 0 || static_cast<double>(buckets[at]) < left);
       ++at)
    left -= static_cast<double>(buckets[at]);
  const std::uint64_t floor = detail::LatencyScale::floor_of(at);
  const auto width = static_cast<double>(detail::LatencyScale::floor_of(at + 1) - floor);
  return floor +
         static_cast<std::uint64_t>(width * left / std::max(static_cast<double>(buckets[at]), 1.0));
}

Latencies Latencies::since(const Latencies& earlier) const noexcept {
  Latencies newer = *this;
  for (std::size_t at = 0; at < buckets.size(); ++at)
    newer.buckets[at] -= std::min(buckets[at], earlier.buckets[at]);
  newer.sum_ns -= std::min(sum_ns, earlier.sum_ns);
  return newer;
}

std::vector<ChannelTotals> add_up_channels(const Topology& topology, const Census& census) {
  std::vector<ChannelTotals> all(topology.channels.size());
  for (const auto& [id, replica] : census.records()) {
    for (std::uint32_t end = 0; end < replica.channels.size(); ++end) {
      const detail::ChannelCounters& counters = replica.channels[end];
      ChannelTotals& totals = all[topology.devices[id.device].ends[end]];
      totals.messages += counters.messages.get();
      totals.bytes += counters.bytes.get();
      totals.dropped += counters.dropped.get();
      totals.repeats += counters.repeats.get();
      totals.blocked_ns += counters.blocked_ns.get();
      totals.early += counters.early.get();
      totals.latencies.sum_ns += counters.latency_ns.get();
      for (std::size_t at = 0; counters.messages.get() != 0 && at < counters.latencies.size(); ++at)
        totals.latencies.buckets[at] += counters.latencies[at].get();
      const auto usage = replica.tally.usage.channels.find(end);
      if (usage == replica.tally.usage.channels.end() || replica.ended()) continue;
      totals.queued += usage->second.queued;
      totals.bytes_lent += usage->second.bytes_lent;
    }
  }
  return all;
}

std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint64_t> add_up_absences(
    const Census& census) {
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint64_t> frames;
  for (const auto& [id, replica] : census.records()) {
    for (const auto& [source, count] : replica.tally.absences) frames[{id.device, source}] += count;
  }
  return frames;
}

}  // namespace tailrace::runner

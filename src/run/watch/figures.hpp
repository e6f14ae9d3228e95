#pragma once

// The figures of a replica and of a channel. The report, `status`, the page and /metrics all read
// these tables, so a counter that is listed here is shown everywhere.

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "run/root/census.hpp"

namespace tailrace::runner {

enum class FigureKind : std::uint8_t {
  counter,
  gauge,    ///< It may fall, and means nothing once the run is over.
  grouped,  ///< A counter that the JSON has in a form of its own, such as under "datagrams".
};

template <class Subject>
struct Figure {
  const char* key;  ///< One that ends in "_ns" is a time.
  const char* help;
  std::uint64_t (*of)(const Subject&);
  FigureKind kind = FigureKind::counter;
};

/// Samples of a channel's latency.
struct Latencies {
  std::array<std::uint64_t, detail::LatencyScale::buckets> buckets{};
  std::uint64_t sum_ns = 0;

  std::uint64_t count() const noexcept;
  /// Interpolated within its bucket. There must be a sample.
  std::uint64_t percentile_ns(double share) const noexcept;
  Latencies since(const Latencies& earlier) const noexcept;
};

/// A channel's figures, over all the replicas at both its ends.
struct ChannelTotals {
  std::uint64_t messages = 0, bytes = 0, dropped = 0, repeats = 0, blocked_ns = 0;
  std::uint64_t queued = 0, bytes_lent = 0, early = 0;
  Latencies latencies;
};

std::span<const Figure<Record>> replica_figures();
std::span<const Figure<ChannelTotals>> channel_figures();

/// In the order of the topology.
std::vector<ChannelTotals> add_up_channels(const Topology& topology, const Census& census);
/// As Absences::by_source(), by device and source.
std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint64_t> add_up_absences(
    const Census& census);

}  // namespace tailrace::runner

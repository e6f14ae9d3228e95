#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <tailrace/message.hpp>
#include <vector>

#include "cluster/counter.hpp"

namespace tailrace::detail {

/// The buckets of a histogram of latencies: one below 256 ns, and then four to an octave.
struct LatencyScale {
  static constexpr std::size_t steps = 4;
  static constexpr std::size_t first_octave = 8;
  static constexpr std::size_t buckets = 1 + 32 * steps;

  /// The last bucket has all that is too long for the others.
  static std::size_t bucket_of(std::uint64_t nanoseconds) noexcept;
  /// The least latency in that bucket. It may be one past the last.
  static std::uint64_t floor_of(std::size_t bucket) noexcept;
};

/// What one replica has done at its end of one channel of a topology.
struct ChannelCounters {
  // A sender's.

  Counter dropped;  ///< By the channel's overflow policy.
  Counter repeats;  ///< Queued again, since their receiver went without acknowledging them.
  Stopwatch blocked_ns;

  // A receiver's.

  Counter messages, bytes;  ///< Taken. A packed part counts as it travelled.
  Counter early;            ///< Samples that came before they were sent, as two clocks tell it.
  Counter latency_ns;       ///< The sum of those in the buckets.
  std::array<Counter, LatencyScale::buckets> latencies;

  /// For another host. Zeros at the end are left out.
  std::vector<std::uint64_t> values() const;
  void assign(const std::vector<std::uint64_t>& values) noexcept;
};

/// A sample of latency carries its time of sending, on the wall clock, behind the user bytes of a
/// part that has this flag. Only a device's ports set it, and they take both off again.
inline constexpr std::uint32_t timed_flag = 1U << 15U;

/// Times the first part, or each in case a filter takes some out. Either way a receiver need look
/// only at the first that it gets. It does nothing if their user bytes leave no room.
void mark_as_timed(Message& message, bool each_part);
/// Undoes that, and counts the sample.
void count_timed(Message& message, ChannelCounters& counters);

/// How many incomplete frames each source was missing from.
class Absences {
 public:
  /// Stands for all the sources that came after the table was full.
  static constexpr std::uint64_t others = ~std::uint64_t{0};

  void add(std::uint32_t source) noexcept;
  std::map<std::uint64_t, std::uint64_t> by_source() const;

 private:
  struct Slot {
    Counter source;  ///< Plus one, so that 0 is free.
    Counter frames;
  };

  std::array<Slot, 511> slots_;
  Counter others_;
};

}  // namespace tailrace::detail

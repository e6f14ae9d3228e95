#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cluster/channel_counters.hpp"
#include "os/mapping.hpp"

namespace tailrace::detail {

/// What became of a live source's datagrams; docs/live.md says what each means.
struct IntakeCounters {
  Counter received, kernel_drops, missing, malformed, truncated, repeated, late, stray;
};
inline constexpr std::array<std::pair<const char*, Counter IntakeCounters::*>, 8> intake_counters{
    {{"received", &IntakeCounters::received},
     {"kernel_drops", &IntakeCounters::kernel_drops},
     {"missing", &IntakeCounters::missing},
     {"malformed", &IntakeCounters::malformed},
     {"truncated", &IntakeCounters::truncated},
     {"repeated", &IntakeCounters::repeated},
     {"late", &IntakeCounters::late},
     {"stray", &IntakeCounters::stray}}};

/// The most taps that a run has at once.
inline constexpr std::uint32_t tap_limit = 16;

/// What one replica has done, over all its restarts. The device writes it and the supervisor
/// reads it, so it is still there after a crash.
struct Counters {
  Counter messages_in, messages_out, bytes_in, bytes_out, bytes_copied;
  Counter dropped;      ///< By an overflow policy.
  Counter lost;         ///< Sent, but the receiver that they needed has gone for good.
  Counter unconnected;  ///< Sent on a port that has no channel.
  Counter repeats;      ///< Parts that came again after a crash, and were discarded.
  Counter set_aside;

  /// Only devices that build frames count these.
  Counter frames_complete, frames_incomplete, late_parts, unexpected_parts;
  /// Built frames that a sink has recorded, each once whatever was repeated.
  Counter recorded_complete, recorded_incomplete;
  /// Those of them that belong to earlier runs.
  Counter recorded_earlier_complete, recorded_earlier_incomplete;

  /// Time spent waiting for input, for its pace or for the run to end; and for credit or memory.
  Stopwatch idle_ns, blocked_ns;
  /// Of `idle_ns`: in Device::wait_until(); and waiting for an order, as in a pause.
  Stopwatch paced_ns, resting_ns;
  /// Of `blocked_ns`: for a port's credit; for memory; for the last messages to be delivered; and
  /// for a peer that is no part of the topology.
  Stopwatch credit_ns, memory_ns, delivery_ns, outside_ns;
  /// From Start until the device has stopped. What is neither idle nor blocked is busy.
  Stopwatch running_ns;

  /// Messages that would be lost if the device died now: taken, not yet dealt with, and not going
  /// to be sent again. The supervisor adds it to the run's losses at a crash, and clears it.
  Counter in_hand;

  /// Messages left on at-most-once links for a receiver, and taken from such links. Over a whole
  /// run, the difference went down with links whose two ends both died.
  Counter entrusted, collected;

  /// Non-zero while a handler works on a message that would be sent again, and not while it waits
  /// for credit or memory. The supervisor clears it at a crash.
  Counter handling, handling_source, handling_frame, handling_index;

  /// The numbered run that it last began, to which all the frame ids here belong.
  Counter run;
  /// See Device::resume_frame().
  Counter resume_frame;
  /// A source's messages that await an acknowledgement, and the highest frame that it has sent.
  Counter unacknowledged, highest_frame;
  /// When the replica first began to run, on the steady clock.
  Counter first_start_ns;

  /// Messages that an ordered merger passed on after a higher frame.
  Counter out_of_order;
  /// One above the highest frame that it has sent, or is about to, on a by-frame channel.
  Counter frames_reached;
  /// How long a source has been paused, in the pauses that have ended.
  Counter paused_ns;

  /// A source's time in runs, how much of that it was busy, and how often it became so.
  Stopwatch source_ns, dead_ns;
  Counter busy_signals;
  /// Frames that a source dropped; and that a builder heard were dropped, by any of its sources.
  Counter frames_shed, frames_dropped;
  /// Jumps that a source found in its clocks, and sources that a builder found astray by itself.
  Counter clock_jumps, strays_found;

  /// Messages that a tap wanted and did not get, by TapPlan::slot. They are never reset.
  std::array<Counter, tap_limit> tap_missed;

  IntakeCounters intake;

  [[gnu::always_inline]] void count_taken(std::size_t bytes) noexcept {
    messages_in.add();
    bytes_in.add(bytes);
  }
  /// A number that changes whenever the replica gets anything done.
  std::uint64_t progress() const noexcept;
  void stop_watches() noexcept;
  /// All of them, in order, for another host, where the watches stand still.
  std::vector<std::uint64_t> values() const;
  void assign(const std::vector<std::uint64_t>& values) noexcept;
};

/// A replica's counters in shared memory, all zero at first. `ends` is how many channels it has.
class CounterPage {
 public:
  explicit CounterPage(std::size_t ends = 0)
      : CounterPage(os::create_sealed_memory("tailrace-counters", size_for(ends)), ends) {}
  explicit CounterPage(os::Fd memory, std::size_t ends = 0)
      : memory_(std::move(memory)),
        mapping_(os::Mapping::shared(memory_, size_for(ends), true)),
        ends_(ends) {}

  const os::Fd& descriptor() const noexcept { return memory_; }
  Counters& counters() const noexcept { return head().counters; }
  Absences& absences() const noexcept { return head().absences; }
  /// By ChannelPlan::end.
  std::span<ChannelCounters> channels() const noexcept {
    return {reinterpret_cast<ChannelCounters*>(&head() + 1), ends_};
  }

 private:
  struct Head {
    Counters counters;
    Absences absences;
  };

  static std::size_t size_for(std::size_t ends) noexcept {
    const std::size_t bytes = sizeof(Head) + ends * sizeof(ChannelCounters);
    return (bytes + os::page_size - 1) / os::page_size * os::page_size;
  }
  Head& head() const noexcept { return *reinterpret_cast<Head*>(mapping_.data()); }

  os::Fd memory_;
  os::Mapping mapping_;
  std::size_t ends_;
};

}  // namespace tailrace::detail

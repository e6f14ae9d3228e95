#pragma once

// The one-way work of the suite `network`. Role 0 sends, and role 1 receives and reports.

#include "common/meeting.hpp"
#include "local/workloads.hpp"

namespace bench {

/// The words from one that a timed stream writes and checks to the next: one in each page.
inline constexpr std::size_t sample_stride = 4096 / sizeof(std::uint64_t);

inline void write_samples(std::byte* data, std::size_t size, std::uint64_t stamp) {
  for (std::size_t index = 0; index < size / sizeof stamp; index += sample_stride) {
    const std::uint64_t word = stamp + index;
    std::memcpy(data + index * sizeof word, &word, sizeof word);
  }
}

inline std::uint64_t read_samples(const std::byte* data, std::size_t size) {
  const std::uint64_t stamp = load_word(data, 0);
  for (std::size_t index = 0; index < size / sizeof stamp; index += sample_stride) {
    require(load_word(data, index) == stamp + index, "a page of a payload is wrong");
  }
  return stamp;
}

/// Reports messages a second. The link is drained after the warm-up, or else a library that queues
/// without bound would be timed on messages that had crossed already. From then on large payloads
/// are only sampled, so that the work compares with that of ucx_perftest, which touches none.
template <Port P>
void stream(P& port, const Job& job, const Shape& shape) {
  const Meeting meeting(job, shape.role);
  const bool small = shape.size == small_size;
  const bool sends = shape.sends();
  Schedule schedule(job, small ? small_run : 1);
  Meter meter;
  bool sampled = false;
  for (std::uint64_t stamp = 0; stamp % mark::step != mark::stop;) {
    if (sends) {
      stamp = schedule.next();
      auto packet = port.acquire();
      if (sampled) {
        write_samples(port.bytes(packet), shape.size, stamp);
      } else {
        write_payload(port.bytes(packet), shape.size, stamp);
      }
      port.send(packet, 0);
    } else {
      auto packet = port.receive();
      const std::byte* data = port.view(packet);
      stamp = sampled ? read_samples(data, shape.size) : read_payload(data, shape.size);
      meter.count(stamp);
      port.release(packet);
    }
    if (stamp % mark::step == mark::start) {
      port.flush();
      meeting.meet();
      sampled = !small;
    }
  }
  if (!sends) report(meter.per_second());
}

/// Work for one core that touches no memory, and whose every step waits for the one before.
inline void compute(std::uint64_t steps) {
  std::uint64_t state = steps;
  for (; steps > 0; --steps) {
    state = (state ^ (state >> 29U)) * 0x9E3779B97F4A7C15U;
    asm volatile("" : "+r"(state));
  }
}

/// The seconds from when both sides are ready until both have computed and the message has arrived.
/// The payload is written whole before that, and checked whole after.
template <Port P>
double transfer(P& port, const Shape& shape, const Meeting& meeting, std::uint64_t stamp,
                std::uint64_t steps) {
  if (shape.sends()) {
    auto packet = port.acquire();
    write_payload(port.bytes(packet), shape.size, stamp);
    const double start = meeting.meet();
    port.send(packet, 0);
    compute(steps);
    port.flush();
    return meeting.meet() - start;
  }
  const double start = meeting.meet();
  compute(steps);
  auto packet = port.receive();
  const double seconds = meeting.meet() - start;
  require(read_payload(port.view(packet), shape.size) == stamp, "the wrong message has arrived");
  port.release(packet);
  return seconds;
}

/// Reports messages a second, from one that goes between buffers that are faulted in already.
template <Port P>
void single(P& port, const Job& job, const Shape& shape) {
  if (shape.receives()) port.warm();
  const double seconds = transfer(port, shape, Meeting(job, shape.role), mark::step, 0);
  if (shape.receives()) report(1 / seconds);
}

/// Times a transfer alone, sizes a computation to take as long, and times the two together.
/// Reports (total - longer) / shorter, in which longer and shorter are therefore the same.
template <Port P>
void overlap(P& port, const Job& job, const Shape& shape) {
  const Meeting meeting(job, shape.role);
  if (shape.receives()) port.warm();
  const double alone = transfer(port, shape, meeting, mark::step, 0);

  // Both sides at once, as they will compute, since their cores may be two threads of one.
  constexpr std::uint64_t sample_steps = 30'000'000;
  const double start = meeting.meet();
  compute(sample_steps);
  const double sample = meeting.meet() - start;

  const auto steps = static_cast<std::uint64_t>(sample_steps * alone / sample);
  const double total = transfer(port, shape, meeting, 2 * mark::step, steps);
  if (shape.receives()) report((total - alone) / alone);
}

}  // namespace bench

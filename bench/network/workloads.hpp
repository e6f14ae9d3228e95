#pragma once

// The work of the suite `network`, written once for all contenders, between two roles. Beyond what
// the suite `local` asks of a port, it needs warm(), which faults in the memory that a message will
// land in, and flush(), which does what the library needs in order to finish sending.

#include <algorithm>
#include <atomic>
#include <barrier>
#include <deque>
#include <span>
#include <thread>
#include <vector>

#include "local/workloads.hpp"
#include "network/transfers.hpp"

namespace bench {

/// The job's `threads` compute for as long as the result lives.
inline std::vector<std::jthread> keep_busy(const Job& job) {
  std::vector<std::jthread> threads(job.number("threads"));
  for (std::jthread& thread : threads) {
    thread = std::jthread([](const std::stop_token& token) {
      while (!token.stop_requested()) compute(10'000);
    });
  }
  return threads;
}

/// Reports the 99th percentile of the seconds until a reply. A thread of its own sends a request
/// each `period` microseconds, answered or not, so a stall counts for all that it holds up.
template <Port P>
void request(P& port, const Job& job, const Shape& shape) {
  const std::chrono::microseconds period(job.number("period"));
  const std::size_t timed = job.number("milliseconds") * 1000 / job.number("period");
  std::vector<std::atomic<Clock::time_point>> asked(timed + timed / 4);
  const auto stamp_of = [&](std::size_t index) {
    return (index + 1) * mark::step + (index + 1 == asked.size() ? mark::stop : mark::none);
  };
  const std::jthread asker([&] {
    Clock::time_point due;
    for (std::size_t index = 0; index < asked.size(); ++index) {
      due = std::max(due + period, Clock::now());
      std::this_thread::sleep_until(due);
      asked[index] = Clock::now();
      auto packet = port.acquire();
      write_payload(port.bytes(packet), shape.size, stamp_of(index));
      port.send(packet, 0);
    }
  });

  std::vector<Seconds> times(asked.size());
  for (std::size_t index = 0; index < asked.size(); ++index) {
    auto packet = port.receive();
    require(read_payload(port.view(packet), shape.size) == stamp_of(index), "a reply is wrong");
    times[index] = Clock::now() - asked[index].load();
    port.release(packet);
  }
  const std::span<Seconds> counted = std::span(times).last(timed);
  std::ranges::sort(counted);
  report(counted[timed * 99 / 100].count());
}

/// A stamp of the work `threads` has its thread's number above this bit.
inline constexpr unsigned thread_shift = 56;

/// The job's `threads` send at once. They share out the ports, of which there may be only one.
template <Port P>
void produce_together(std::deque<P>& ports, const Job& job, const Shape& shape) {
  const Meeting meeting(job, shape.role);
  std::barrier drained(static_cast<std::ptrdiff_t>(job.number("threads")),
                       [&]() noexcept { meeting.meet(); });
  std::vector<std::jthread> threads(job.number("threads"));
  for (std::uint64_t number = 0; number < threads.size(); ++number) {
    threads[number] = std::jthread([&, number] {
      P& port = ports[number % ports.size()];
      Schedule schedule(job, small_run / 4);
      for (std::uint64_t stamp = 0; stamp % mark::step != mark::stop;) {
        stamp = schedule.next();
        auto packet = port.acquire();
        write_payload(port.bytes(packet), shape.size, stamp | number << thread_shift);
        port.send(packet, 0);
        if (stamp % mark::step == mark::start) {
          port.flush();
          drained.arrive_and_wait();
        }
      }
      port.flush();
    });
  }
}

/// Checks each thread's sequence. Reports messages a second, from when the warm-up has drained
/// to the last thread's stop mark.
template <Port P>
void consume_together(P& port, const Job& job, const Shape& shape) {
  std::vector<Meter> meters(job.number("threads"));
  const Meeting meeting(job, shape.role);
  std::size_t warming = meters.size();
  Clock::time_point start;
  std::uint64_t timed = 0;
  for (std::size_t running = meters.size(); running > 0; ++timed) {
    auto packet = port.receive();
    const std::uint64_t word = read_payload(port.view(packet), shape.size);
    port.release(packet);
    const std::uint64_t stamp = word & ((std::uint64_t{1} << thread_shift) - 1);
    if (!meters.at(word >> thread_shift).count(stamp)) --running;
    if (stamp % mark::step == mark::start && --warming == 0) {
      start = Clock::now();
      meeting.meet();
      timed = 0;
    }
  }
  report(static_cast<double>(timed) / Seconds(Clock::now() - start).count());
}

/// Plays one role of any job but the sending side of `threads`.
template <Port P>
void play_networked(P& port, const Job& job, const Shape& shape) {
  job.pin(shape.role);
  if (job.is("work", "stream")) {
    stream(port, job, shape);
  } else if (job.is("work", "single")) {
    single(port, job, shape);
  } else if (job.is("work", "overlap")) {
    overlap(port, job, shape);
  } else if (job.is("work", "threads")) {
    consume_together(port, job, shape);
  } else if (!job.is("work", "reactivity")) {
    play(port, job, shape);
  } else if (shape.role == 0) {
    request(port, job, shape);
  } else {
    const auto busy = keep_busy(job);
    play(port, job, shape);
  }
}

/// Plays one role of any job on `count` ports that are made from `arguments`, and finishes them.
/// Only the sending side of `threads` has a use for more than one.
template <Port P, class... Arguments>
void play_on_ports(std::size_t count, const Job& job, const Shape& shape, Arguments&... arguments) {
  std::deque<P> ports;
  if (job.is("work", "threads") && shape.sends()) {
    while (ports.size() < count) ports.emplace_back(arguments..., job, shape);
    produce_together(ports, job, shape);
  } else {
    play_networked(ports.emplace_back(arguments..., job, shape), job, shape);
  }
  for (P& port : ports) port.finish();
}

}  // namespace bench

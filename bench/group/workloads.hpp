#pragma once

// The work of the suite `group`, written once for all contenders, on two ranks. A contender gives:
//
//     rank(), send(word), receive(), barrier(), sum(double)
//     write(share, size, stamp)    fills its own memory for the next large collective
//     broadcast(), all_reduce()    return where the result is
//     all_to_all()                 returns where each rank's share is

#include <array>
#include <type_traits>

#include "common/job.hpp"
#include "common/payload.hpp"

namespace bench {

/// Repeats `step(number)` for the job's time, after a warm-up, and reports the seconds for each.
/// The ranks agree on when to stop once in `stride` steps. A step may return time to leave out.
template <class Ranks, class Step>
void repeat(Ranks& ranks, const Job& job, std::uint64_t stride, Step step) {
  const std::chrono::milliseconds timed(job.number("milliseconds"));
  std::uint64_t number = 0;
  const auto run_for = [&](Clock::duration time) {
    const std::uint64_t first = number;
    const Clock::time_point start = Clock::now();
    Clock::duration untimed{};
    do {
      for (const std::uint64_t end = number + stride; number < end;) {
        if constexpr (std::is_void_v<decltype(step(0))>) {
          step(++number);
        } else {
          untimed += step(++number);
        }
      }
    } while (ranks.sum(Clock::now() - start < time ? 1 : 0) != 0);
    return Seconds(Clock::now() - start - untimed).count() / static_cast<double>(number - first);
  };
  run_for({});  // Connections, and the first touch of memory.
  run_for(timed / 4);
  const double seconds = run_for(timed);
  if (ranks.rank() == 0) report(seconds);
}

template <class Ranks>
void play_small(Ranks& ranks, const Job& job) {
  constexpr std::uint64_t stride = 4096;
  const bool first = ranks.rank() == 0;
  if (job.is("work", "pingpong")) {
    repeat(ranks, job, stride, [&](std::uint64_t number) {
      if (first) ranks.send(number);
      require(ranks.receive() == number, "a message is wrong");
      if (!first) ranks.send(number);
    });
  } else if (job.is("work", "barrier")) {
    repeat(ranks, job, stride, [&](std::uint64_t /*number*/) { ranks.barrier(); });
  } else {
    repeat(ranks, job, stride, [&](std::uint64_t number) {
      const auto value = static_cast<double>(number);
      require(ranks.sum(first ? value : 1) == value + 1, "a sum is wrong");
    });
  }
}

/// Each step writes every byte afresh, makes the call, and reads every byte that comes out. The
/// writing is timed only if the job says so.
template <class Ranks, class Write, class Rest>
void repeat_large(Ranks& ranks, const Job& job, Write write, Rest rest) {
  const bool whole = job.is("writing", "timed");
  repeat(ranks, job, 4, [&](std::uint64_t number) {
    const Clock::time_point start = Clock::now();
    write(number);
    if (!whole) ranks.barrier();
    const Clock::duration untimed = whole ? Clock::duration{} : Clock::now() - start;
    rest(number);
    if (!whole) ranks.barrier();
    return untimed;
  });
}

template <class Ranks>
void play_large(Ranks& ranks, const Job& job) {
  const std::size_t size = job.number("size");
  const std::uint64_t rank = ranks.rank();
  if (job.is("work", "broadcast")) {
    const auto write = [&](std::uint64_t number) {
      if (rank == 0) ranks.write(0, size, number);
    };
    repeat_large(ranks, job, write, [&](std::uint64_t number) {
      const std::byte* const result = ranks.broadcast();
      require(rank == 0 || read_payload(result, size) == number, "a broadcast is wrong");
    });
  } else if (job.is("work", "allreduce")) {
    const std::uint64_t words = size / sizeof(std::uint64_t);
    const auto write = [&](std::uint64_t number) { ranks.write(0, size, number + rank); };
    repeat_large(ranks, job, write, [&](std::uint64_t number) {
      require(sum_large(ranks.all_reduce(), size) == words * (2 * number + words),
              "a sum is wrong");
    });
  } else {
    const auto write = [&](std::uint64_t number) {
      for (const std::size_t to : {0, 1}) ranks.write(to, size / 2, 4 * number + 2 * rank + to);
    };
    repeat_large(ranks, job, write, [&](std::uint64_t number) {
      const std::array<const std::byte*, 2> shares = ranks.all_to_all();
      for (const std::size_t from : {0, 1}) {
        require(read_payload(shares[from], size / 2) == 4 * number + 2 * from + rank,
                "a share is wrong");
      }
    });
  }
}

template <class Ranks>
void play(Ranks& ranks, const Job& job) {
  job.pin(ranks.rank());
  job.has("size") ? play_large(ranks, job) : play_small(ranks, job);
}

}  // namespace bench

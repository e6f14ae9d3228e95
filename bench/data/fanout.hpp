#pragma once

// The work of `fanout_8`, written once for all contenders.
//
// The sender obtains a burst of buffers, writes every byte, publishes them one by one, and sleeps
// until every subscriber has checked them all. A burst fits in every contender's queues, so none is
// charged for the way that it waits. What is counted is the CPU time of the sender's process, less
// that of the writing and of the sleep, which are the workload's own.
//
// A Publisher has acquire(), bytes(buffer) and publish(buffer); a Subscriber has next(), which
// waits for a message and checks it with read_payload(). Each is connected once it is made.

#include <ctime>
#include <vector>

#include "common/payload.hpp"
#include "data/crew.hpp"

namespace bench {

inline Seconds cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// A stamp is twice a sequence number, from 1, plus one in the last message of all.
template <class Publisher>
void publish_bursts(Publisher& publisher, const Job& job, const Crew& crew) {
  const std::size_t size = job.number("size");
  const std::size_t burst = job.number("burst");
  const std::size_t untimed = job.number("untimed");
  const std::chrono::milliseconds timed(job.number("milliseconds"));
  std::vector<decltype(publisher.acquire())> buffers;
  std::uint64_t sent = 0;

  const auto own = [] { return cpu_time(CLOCK_THREAD_CPUTIME_ID); };
  // The first reading brings the clock's own code back into the caches.
  const auto start = [&] { return own(), own(); };

  // Returns the CPU time for each message.
  const auto run = [&](bool warming) {
    const auto other_threads = [&] { return cpu_time(CLOCK_PROCESS_CPUTIME_ID) - own(); };
    const std::uint64_t before = sent;
    Seconds used = -other_threads();
    const Clock::time_point end = Clock::now() + timed;
    for (bool last = false; !last;) {
      last = warming ? sent >= untimed : sent != before && Clock::now() >= end;
      used -= start();
      for (std::size_t i = 0; i < burst; ++i) buffers.push_back(publisher.acquire());
      used += own();
      for (std::size_t i = 0; i < burst; ++i) {
        write_payload(publisher.bytes(buffers[i]), size,
                      2 * ++sent + (!warming && last && i + 1 == burst ? 1 : 0));
      }
      used -= start();
      for (auto& buffer : buffers) publisher.publish(buffer);
      buffers.clear();
      used += own();
      crew.await();
    }
    return (used + other_threads()).count() / static_cast<double>(sent - before);
  };

  job.pin(0);
  crew.await();
  run(true);
  const double each = run(false);
  crew.signal();
  crew.dismiss();
  report(each);
}

template <class Subscriber>
void check_bursts(Subscriber& subscriber, const Job& job, const Crew& crew) {
  const std::size_t burst = job.number("burst");
  job.pin(1 + *crew.receiver());
  crew.signal();
  for (std::uint64_t received = 0, stamp = 0; stamp % 2 == 0;) {
    stamp = subscriber.next();
    require(stamp / 2 == ++received, "a message is missing, repeated or out of order");
    if (received % burst == 0) crew.signal();
  }
  crew.await();  // Or the sender would be charged for clearing up after those that had left.
}

template <class Publisher, class Subscriber>
void fan_out(const Job& job) {
  const Crew crew(job.number("subscribers"));
  if (crew.receiver()) {
    Subscriber subscriber(job, *crew.receiver());
    check_bursts(subscriber, job, crew);
  } else {
    Publisher publisher(job);
    publish_bursts(publisher, job, crew);
  }
}

}  // namespace bench

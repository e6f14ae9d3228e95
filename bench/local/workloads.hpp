#pragma once

// The work of the suite `local`, written once for all contenders. Each process has a role, counted
// from 0, and a port that sends to the next role and receives from the one before.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

#include "common/job.hpp"
#include "common/payload.hpp"

namespace bench {

/// A port deals in packets of the job's one size. A label travels beside the payload, in whatever
/// the contender has for a header, and only if the job is a handover.
template <class P>
concept Port = requires(P port, typename P::Outgoing outgoing, typename P::Incoming incoming) {
  { port.acquire() } -> std::same_as<typename P::Outgoing>;
  { port.bytes(outgoing) } -> std::same_as<std::byte*>;
  port.send(outgoing, std::uint64_t{});
  { port.receive() } -> std::same_as<typename P::Incoming>;
  { port.view(incoming) } -> std::same_as<const std::byte*>;
  { port.label(incoming) } -> std::same_as<std::uint64_t>;
  port.release(incoming);
};

struct Shape {
  Shape(const Job& job, std::size_t own_role)
      : size(job.number("size")),
        role(own_role),
        roles(job.number("roles")),
        labelled(job.is("work", "handover")),
        cycle(labelled || job.is("work", "latency") || job.is("work", "reactivity")) {}

  bool sends() const { return cycle || role + 1 < roles; }
  bool receives() const { return cycle || role > 0; }
  std::size_t next() const { return (role + 1) % roles; }
  std::size_t previous() const { return (role + roles - 1) % roles; }

  std::size_t size;
  std::size_t role;
  std::size_t roles;
  bool labelled;
  bool cycle;  ///< Whether the last role answers the first.
};

/// Where a role receives: the job's `address0`, `address1` and so on, or else `prefix` and its
/// number.
inline std::string address_of(const Job& job, std::size_t role, const std::string& prefix) {
  const std::string key = "address" + std::to_string(role);
  return job.has(key) ? job.text(key) : prefix + std::to_string(role);
}

/// A stamp is a sequence number, from 1, and in its low bits one of these marks.
namespace mark {
inline constexpr std::uint64_t none = 0;
inline constexpr std::uint64_t start = 1;  ///< The last message of the warm-up.
inline constexpr std::uint64_t stop = 2;   ///< The last message of all.
inline constexpr std::uint64_t step = 4;   ///< From one sequence number to the next.
}  // namespace mark

/// Small messages go in runs of this many, between looks at the clock. Every window and batch
/// divides it, so that the last message of a stream never waits for more.
inline constexpr std::uint64_t small_run = 1024;

/// Deals out stamps: a warm-up, and then a timed stretch. Both last a time and not a count, so a
/// slow contender takes no longer than a fast one.
class Schedule {
 public:
  /// The clock is read once in `stride` messages.
  Schedule(const Job& job, std::uint64_t stride)
      : timed_(job.number("milliseconds")), stride_(stride), left_(stride) {}

  std::uint64_t next() {
    stamp_ += mark::step;
    if (--left_ != 0) return stamp_;
    left_ = stride_;
    const Clock::time_point now = Clock::now();
    if (stamp_ == stride_ * mark::step) {
      // Counting from here keeps the first touch of memory and connections out of the warm-up.
      end_ = now + timed_ / 4;
    } else if (now >= end_) {
      if (warm_) return stamp_ + mark::stop;
      warm_ = true;
      end_ = now + timed_;
      return stamp_ + mark::start;
    }
    return stamp_;
  }

 private:
  std::chrono::milliseconds timed_;
  std::uint64_t stride_;
  std::uint64_t left_;
  std::uint64_t stamp_ = 0;
  Clock::time_point end_;
  bool warm_ = false;
};

/// Checks that stamps arrive in sequence, and times the stretch between the two marks.
class Meter {
 public:
  /// Returns false after the last message.
  bool count(std::uint64_t stamp) {
    require(stamp / mark::step == ++received_, "a message is missing, repeated or out of order");
    if (stamp % mark::step == mark::none) return true;
    if (stamp % mark::step == mark::start) {
      untimed_ = received_;
      start_ = Clock::now();
      return true;
    }
    elapsed_ = Clock::now() - start_;
    return false;
  }

  double per_second() const { return static_cast<double>(received_ - untimed_) / elapsed_.count(); }

 private:
  std::uint64_t received_ = 0;
  std::uint64_t untimed_ = 0;
  Clock::time_point start_;
  Seconds elapsed_{};
};

/// Reports round trips a second. With `Touch` every payload is written and read. Without it, only
/// those of the first round trip are, to show that the bytes do arrive.
template <bool Touch, Port P>
void ping_pong(P& port, const Job& job, const Shape& shape) {
  const auto send = [&](std::uint64_t stamp) {
    auto packet = port.acquire();
    if (Touch || stamp == mark::step) write_payload(port.bytes(packet), shape.size, stamp);
    port.send(packet, stamp);
  };
  const auto stamp_of = [&](typename P::Incoming& packet) {
    const bool written = Touch || port.label(packet) == mark::step;
    return written ? read_payload(port.view(packet), shape.size) : port.label(packet);
  };

  // Reading the clock costs a tenth of the fastest round trip, and the slowest takes a second.
  Schedule schedule(job, job.number("stride"));
  Meter meter;
  const bool leads = shape.role == 0;
  if (leads) send(schedule.next());
  for (bool more = true; more;) {
    auto packet = port.receive();
    const std::uint64_t stamp = stamp_of(packet);
    more = meter.count(stamp);
    if (!leads) {
      send(stamp);
    } else if (more) {
      send(schedule.next());
    }
    port.release(packet);
  }
  if (leads) report(meter.per_second());
}

template <Port P>
void produce(P& port, const Job& job, const Shape& shape) {
  Schedule schedule(job, shape.size == small_size ? small_run : 1);
  for (std::uint64_t stamp = 0; stamp % mark::step != mark::stop;) {
    stamp = schedule.next();
    auto packet = port.acquire();
    write_payload(port.bytes(packet), shape.size, stamp);
    port.send(packet, 0);
  }
}

/// Looks at one word of each payload, to know the last.
template <Port P>
void relay(P& port) {
  for (std::uint64_t stamp = 0; stamp % mark::step != mark::stop;) {
    auto packet = port.receive();
    stamp = load_word(port.view(packet), 0);
    port.forward(packet);
  }
}

/// Reports messages a second.
template <Port P>
void consume(P& port, const Shape& shape) {
  Meter meter;
  for (bool more = true; more;) {
    auto packet = port.receive();
    more = meter.count(read_payload(port.view(packet), shape.size));
    port.release(packet);
  }
  report(meter.per_second());
}

/// Plays one role of the job. The port needs forward(), which also releases the packet.
template <Port P>
void play(P& port, const Job& job, const Shape& shape) {
  job.pin(shape.role);
  if (shape.labelled) {
    ping_pong<false>(port, job, shape);
  } else if (shape.cycle) {
    ping_pong<true>(port, job, shape);
  } else if (!shape.receives()) {
    produce(port, job, shape);
  } else if (shape.sends()) {
    relay(port);
  } else {
    consume(port, shape);
  }
}

}  // namespace bench

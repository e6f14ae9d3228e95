// What the hardware allows: the same workloads between two threads, with no library in between.

#include <array>
#include <atomic>
#include <thread>

#include "local/workloads.hpp"

namespace bench {
namespace {

/// Alone in its pair of cache lines, because processors fetch lines in pairs.
struct alignas(128) Line {
  std::atomic<std::uint64_t> first = 0;
  std::array<std::byte, small_size - sizeof(std::uint64_t)> rest{};
};

/// A message is one cache line, and its first word says that it has arrived.
class LinePort {
 public:
  using Outgoing = std::byte*;
  using Incoming = const std::byte*;

  LinePort(Line& out, Line& in) : out_(out), in_(in) {}

  Outgoing acquire() { return local_.data(); }
  static std::byte* bytes(Outgoing data) { return data; }
  void send(Outgoing data, std::uint64_t /*label*/) {
    // Where both sides use one line, a reply with the same stamp has to look new all the same.
    const std::uint64_t first = load_word(data, 0) << 1U | (++turns_ & 1U);
    std::memcpy(out_.rest.data(), data + sizeof first, out_.rest.size());
    out_.first.store(first, std::memory_order_release);  // line
    if (&out_ == &in_) seen_ = first;
  }

  Incoming receive() {
    const std::uint64_t old = seen_;
    while (seen_ == old) seen_ = in_.first.load(std::memory_order_acquire);  // line
    ++turns_;
    const std::uint64_t stamp = seen_ >> 1U;
    std::memcpy(local_.data(), &stamp, sizeof stamp);
    std::memcpy(local_.data() + sizeof stamp, in_.rest.data(), in_.rest.size());
    return local_.data();
  }
  static const std::byte* view(Incoming data) { return data; }
  static std::uint64_t label(Incoming data) { return load_word(data, 0); }
  static void release(Incoming /*data*/) {}

 private:
  Line& out_;
  Line& in_;
  std::uint64_t seen_ = 0;
  std::uint64_t turns_ = 0;
  std::array<std::byte, small_size> local_{};
};

/// `depth` payloads, a power of two, between one writer and one reader.
struct Ring {
  Storage slots;
  alignas(128) std::atomic<std::uint64_t> written = 0;
  alignas(128) std::atomic<std::uint64_t> read = 0;
};

/// One end of a ring. Each end publishes its count once in `batch` messages, a power of two.
class RingPort {
 public:
  using Outgoing = std::byte*;
  using Incoming = const std::byte*;

  RingPort(const Job& job, Ring& ring)
      : ring_(ring),
        slots_(ring.slots.get()),
        size_(job.number("size")),
        depth_(job.number("depth")),
        batch_(job.number("batch")) {}

  Outgoing acquire() {
    while (own_ - other_ == depth_) other_ = ring_.read.load(std::memory_order_acquire);  // read
    return slot();
  }
  static std::byte* bytes(Outgoing data) { return data; }
  void send(Outgoing /*data*/, std::uint64_t /*label*/) {
    if (advance()) ring_.written.store(own_, std::memory_order_release);  // written
  }

  Incoming receive() {
    while (own_ == other_) other_ = ring_.written.load(std::memory_order_acquire);  // written
    return slot();
  }
  static const std::byte* view(Incoming data) { return data; }
  static std::uint64_t label(Incoming data) { return load_word(data, 0); }
  void release(Incoming /*data*/) {
    if (advance()) ring_.read.store(own_, std::memory_order_release);  // read
  }

 private:
  std::byte* slot() const { return slots_ + (own_ & (depth_ - 1)) * size_; }
  bool advance() { return (++own_ & (batch_ - 1)) == 0; }

  Ring& ring_;
  std::byte* slots_;
  std::size_t size_;
  std::uint64_t depth_;
  std::uint64_t batch_;
  std::uint64_t own_ = 0;
  std::uint64_t other_ = 0;
};

template <class Side>
void on_two_threads(const Job& job, const Side& side) {
  const auto pinned = [&](std::size_t role) {
    job.pin(role);
    side(Shape(job, role));
  };
  const std::jthread second(pinned, 1);
  pinned(0);
}

void exchange_lines(const Job& job) {
  std::array<Line, 2> lines;
  const std::size_t count = job.number("lines");
  on_two_threads(job, [&](const Shape& shape) {
    LinePort port(lines.at(shape.role % count), lines.at(shape.next() % count));
    ping_pong<true>(port, job, shape);
  });
}

void stream_through_ring(const Job& job) {
  Ring ring{make_storage(job.number("depth") * job.number("size"))};
  on_two_threads(job, [&](const Shape& shape) {
    RingPort port(job, ring);
    if (shape.role == 0) {
      produce(port, job, shape);
    } else {
      consume(port, shape);
    }
  });
}

void write_then_read(const Job& job) {
  job.pin(0);
  const std::size_t size = job.number("size");
  const Storage storage = make_storage(size);
  Schedule schedule(job, 1);
  Meter meter;
  do {
    write_payload(storage.get(), size, schedule.next());
  } while (meter.count(read_payload(storage.get(), size)));
  report(meter.per_second());
}

void contend(const Job& job) {
  if (job.is("work", "latency")) {
    exchange_lines(job);
  } else if (job.is("threads", "1")) {
    write_then_read(job);
  } else {
    stream_through_ring(job);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }

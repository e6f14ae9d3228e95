// Tailrace on tcp://.

#include <tailrace/async.hpp>

#include "local/tailrace_port.hpp"
#include "network/workloads.hpp"

namespace bench {
namespace {

/// The busy side of `reactivity`, with no replying thread of its own.
void reply_from_handler(tailrace::Node& node, const Job& job, const Shape& shape) {
  TailracePort port(node, job, shape);
  const auto busy = keep_busy(job);
  Meter meter;
  // Replies are inline and far fewer than the window holds, so the port never has to wait.
  tailrace::Watch watch = on_message(port.receiver(), [&](TailracePort::Incoming question) {
    const std::uint64_t stamp = read_payload(port.view(question), shape.size);
    meter.count(stamp);
    auto answer = port.acquire();
    write_payload(TailracePort::bytes(answer), shape.size, stamp);
    port.send(answer, 0);
  });
  require(watch.ended().get().status() == tailrace::Status::end_of_stream, "the handler failed");
  port.finish();
}

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  tailrace::NodeOptions options;
  options.memory += shape.size;
  if (job.is("pool", "heap")) options.pool = tailrace::Memory::heap;
  if (job.has("spin")) options.spin = std::chrono::microseconds(job.number("spin"));
  tailrace::Node node(options);
  if (job.is("reply", "handler") && shape.role == 1) {
    reply_from_handler(node, job, shape);
  } else {
    const std::size_t senders = job.is("sender", "each") ? job.number("threads") : 1;
    play_on_ports<TailracePort>(senders, job, shape, node);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }

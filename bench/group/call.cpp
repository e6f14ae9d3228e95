// A remote call with 64 bytes each way, as a user would write it. The work is that of ping_pong()
// in the suite `local`, whose programs are the peers.

#include <array>
#include <tailrace/call.hpp>

#include "local/workloads.hpp"

namespace bench {
namespace {

using Payload = std::array<std::byte, small_size>;
constexpr tailrace::Remote<Payload(Payload)> echo("echo");

void contend(const Job& job) {
  tailrace::Node node;
  auto world = tailrace::Group::world(node);
  job.pin(static_cast<std::size_t>(world.rank()));
  tailrace::Calls calls(world);
  Meter meter;
  calls.define(echo, [&](const Payload& question) {
    const std::uint64_t stamp = read_payload(question.data(), small_size);
    meter.count(stamp);
    Payload answer;
    write_payload(answer.data(), small_size, stamp);
    return answer;
  });

  if (world.rank() == 0) {
    Schedule schedule(job, job.number("stride"));
    for (bool more = true; more;) {
      Payload question;
      write_payload(question.data(), small_size, schedule.next());
      tailrace::Result<Payload> answer = calls.call(1, echo, question).get();
      more = meter.count(read_payload(answer.value().data(), small_size));
    }
    report(meter.per_second());
  }
  calls.finish().value();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }

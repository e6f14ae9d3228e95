// The seconds from the kill of a consumer that holds the producer's whole pool, until the producer
// has allocated all of it again.

#include <tailrace/node.hpp>
#include <tuple>

#include "common/payload.hpp"
#include "recovery/victim.hpp"

namespace bench {
namespace {

constexpr std::string_view address = "local://reclaim";
constexpr std::uint64_t stamp = 1;

void contend(const Job& job) {
  const std::size_t size = job.number("size");
  const Victim consumer([&] {
    tailrace::Node node;
    tailrace::Receiver in = node.pull(address);
    tailrace::Message message = in.receive().value();
    const auto bytes = message[0].payload.view();
    require(bytes.size() == size && read_payload(bytes.data(), size) == stamp, "wrong payload");
    return std::tuple(std::move(node), std::move(in), std::move(message));
  });

  tailrace::Node node({.memory = size});
  tailrace::Sender out = node.push(address);
  tailrace::Buffer buffer = node.allocate(size).value();
  write_payload(buffer.bytes().data(), size, stamp);
  out.send({{}, std::move(buffer)}).value();
  consumer.await_hold();
  require(!node.try_allocate(size), "the pool gave out memory that a living consumer holds");

  const Clock::time_point start = Clock::now();
  consumer.kill();
  buffer = node.allocate(size).value();
  const Seconds elapsed = Clock::now() - start;

  write_payload(buffer.bytes().data(), size, stamp + 1);
  require(read_payload(buffer.view().data(), size) == stamp + 1, "the memory is not usable");
  report(elapsed.count());
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }

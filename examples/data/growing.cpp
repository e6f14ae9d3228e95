// Writes hits until a detector falls quiet, without knowing how many there will be.

#include <cstdint>
#include <cstring>
#include <iostream>
#include <tailrace/growing_buffer.hpp>

#include "placement.hpp"

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  tailrace::Node producer = placement.node();
  tailrace::Node consumer = placement.node();
  auto out = producer.push(placement.address("hits"));
  auto in = consumer.pull(placement.address("hits"));

  tailrace::GrowingBuffer hits(producer);
  std::uint64_t count = 0;
  hits.append(std::as_bytes(std::span(&count, 1))).value();
  std::byte* heading = hits.bytes().data();  // Stays valid, however much follows.
  for (double charge = 1000; charge > 1; charge *= 0.99999, ++count) {
    hits.append(std::as_bytes(std::span(&charge, 1))).value();
  }
  std::memcpy(heading, &count, sizeof count);
  out.send({{}, hits.finish()}).value();

  const tailrace::Message message = in.receive().value();
  std::uint64_t announced = 0;
  std::memcpy(&announced, message[0].payload.view().data(), sizeof announced);
  std::cout << announced << " hits in " << message.payload_bytes() << " bytes\n"
            << producer.stats().bytes_allocated << " bytes of the pool in use, "
            << producer.stats().bytes_copied << " copied\n";
}

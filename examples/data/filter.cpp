// Two subscribers take different parts of one stream, and the publisher computes only those.

#include <cstdio>

#include "placement.hpp"

using namespace tailrace;

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  const std::string address = placement.address("samples");
  Node detector = placement.node();
  Node control_room = placement.node();

  Receiver sampler = control_room.subscribe(address, {.filter = {.sources = {0}, .every = 40}});
  Receiver display = control_room.subscribe(
      address, {.overflow = Overflow::drop_oldest, .filter = {.sources = {2}}});
  Sender out = detector.publish(address, {.window = 3 * std::size_t{4096}});
  out.wait_for_receivers(2).value();

  int computed = 0;
  for (std::uint64_t frame = 0; frame < 100; ++frame) {
    for (std::uint32_t source = 0; source < 4; ++source) {
      const Header header{.source = source, .frame = frame};
      if (!out.wants(header)) continue;
      ++computed;
      out.send({header, detector.allocate(4096).value()}).value();
    }
  }
  detector.close();
  std::printf("computed %d of 400 payloads\n", computed);

  for (Receiver* in : {&sampler, &display}) {
    std::printf("%s got frames", in == &sampler ? "the sampler" : "the display");
    while (Result<Message> message = in->receive()) {
      std::printf(" %d", static_cast<int>((*message)[0].header.frame));
    }
    std::printf(", and %d were dropped\n", static_cast<int>(in->stats().dropped));
  }
}

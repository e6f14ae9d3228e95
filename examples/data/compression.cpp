// Compression chosen for a channel and for one part. The receiver sees neither.

#include <algorithm>
#include <cstdio>

#include "placement.hpp"

using namespace tailrace;

namespace {

Message quiet_samples(Node& node, std::size_t size) {
  Buffer samples = node.allocate(size).value();
  std::ranges::fill(samples.bytes(), std::byte{7});
  return {{}, std::move(samples)};
}

}  // namespace

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  const std::string address = placement.address("samples");
  Node detector = placement.node();
  Node analysis = placement.node();

  Receiver in = analysis.pull(address, {.decoded_limit = 1'000'000});
  Sender out = detector.push(address, {.compression = {Encoding::lz4}});
  out.send(quiet_samples(detector, 500'000)).value();
  std::printf("the channel saved %d%%\n", static_cast<int>(out.stats().bytes_saved / 5000));

  Message message = quiet_samples(detector, 800'000);
  detector.compress(message[0], {Encoding::zstd, 9}).value();
  out.send(std::move(message)).value();

  out.send(quiet_samples(detector, 2'000'000)).value();
  detector.close();

  for (Result<Message> got; (got = in.receive()).status() != Status::end_of_stream;) {
    if (got) {
      std::printf("%td sevens\n", std::ranges::count((*got)[0].payload.view(), std::byte{7}));
    } else {
      std::printf("%s\n", got.reason().c_str());
    }
  }
}

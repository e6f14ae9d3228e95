// A struct, a span and an array: made in the pool, sent as one message, and read where they lie.

#include <cstdio>
#include <numeric>
#include <tailrace/array.hpp>

#include "placement.hpp"

struct Track {
  float pt;
  int charge;
};
using Image = tailrace::Array<std::uint16_t, 2>;

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  tailrace::Node node = placement.node();
  tailrace::Node other = placement.node();
  tailrace::Sender out = node.push(placement.address("events"));
  tailrace::Receiver in = other.pull(placement.address("events"));

  auto track = tailrace::make<Track>(node).value();
  track->pt = 3.5F;
  track->charge = -1;
  auto samples = tailrace::make<int[]>(node, 1000).value();
  std::iota(samples->begin(), samples->end(), 1);
  auto image = tailrace::make<Image>(node, {480, 640}).value();
  std::fill(image->begin(), image->end(), 0);
  image(120, 320) = 4095;

  tailrace::Message event = tailrace::to_message({.source = 0}, std::move(track));
  event.append(tailrace::to_message({.source = 1}, std::move(samples)));
  event.append(tailrace::to_message({.source = 2}, std::move(image)));
  out.send(std::move(event)).value();

  const tailrace::Message got = in.receive().value();
  const Track& seen = tailrace::read<Track>(got[0]);
  const std::span<const int> numbers = tailrace::read<int[]>(got[1]);
  const auto pixels = tailrace::read<Image>(got[2]);
  std::printf("track: pt %.1f, charge %d\n", seen.pt, seen.charge);
  std::printf("samples: %zu, up to %d\n", numbers.size(), numbers.back());
  std::printf("image: %lu x %lu, peak %d\n", pixels.extent(0), pixels.extent(1), pixels(120, 320));

  try {
    tailrace::read<float[]>(got[1]);
  } catch (const tailrace::Error& error) {
    std::puts(error.what());
  }
  std::printf("bytes copied: %lu\n", node.stats().bytes_copied);
}

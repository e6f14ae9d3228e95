// A vector that is filled in the pool, and becomes a message as it is.

#include <cstdio>
#include <tailrace/pmr.hpp>

#include "placement.hpp"

struct Hit {
  std::uint32_t channel;
  std::uint32_t amplitude;
};

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  tailrace::Node node = placement.node();
  tailrace::Node other = placement.node();
  tailrace::Sender out = node.push(placement.address("hits"));
  tailrace::Receiver in = other.pull(placement.address("hits"));

  constexpr std::uint32_t channels = 100'000;
  tailrace::PoolResource pool(node);
  std::pmr::vector<Hit> hits(&pool);
  hits.reserve(channels);  // What is not used goes back.
  for (std::uint32_t channel = 0; channel < channels; ++channel) {
    if (channel % 100 == 0) hits.push_back({channel, channel / 100});
  }
  std::printf("pool while filling: %zu bytes\n", node.stats().bytes_allocated);
  out.send(tailrace::to_message({.frame = 7}, std::move(hits))).value();
  std::printf("pool once sent: %zu bytes\n", node.stats().bytes_allocated);

  const tailrace::Message got = in.receive().value();
  const std::span<const Hit> seen = tailrace::read<Hit[]>(got);
  std::printf("%zu hits, the last on channel %u\n", seen.size(), seen.back().channel);
  std::printf("bytes copied: %lu\n", node.stats().bytes_copied);
}

// A FlatBuffer that is built in the pool, and verified and read in place.

#include <cstdio>
#include <tailrace/flatbuffers.hpp>

#include "flatbuffers_event_generated.h"
#include "placement.hpp"

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  tailrace::Node node = placement.node();
  tailrace::Node other = placement.node();
  tailrace::Sender out = node.push(placement.address("events"));
  tailrace::Receiver in = other.pull(placement.address("events"));

  tailrace::FlatBuilder builder(node);
  const std::vector<float> barrel(1000, 0.5F);
  const std::vector<float> endcap(200, 2.5F);
  const std::vector clusters{demo::CreateClusterDirect(builder, "barrel", &barrel),
                             demo::CreateClusterDirect(builder, "endcap", &endcap)};
  out.send(builder.finish({.frame = 7}, demo::CreateEventDirect(builder, 42, &clusters))).value();

  const tailrace::Message got = in.receive().value();
  const demo::Event& event = tailrace::read<demo::Event>(got);
  for (const demo::Cluster* cluster : *event.clusters()) {
    std::printf("event %lu, %s: %u cells of %.1f\n", event.number(), cluster->detector()->c_str(),
                cluster->energies()->size(), cluster->energies()->Get(0));
  }
  std::printf("bytes copied: %lu\n", node.stats().bytes_copied);
}

// The tests; or, with the words `rank SEED COUNT ADDRESS`, one rank of a job of hosts.py.

#include <gmock/gmock.h>

#include <cstdio>

#include "reorg/reference.hpp"

int main(int argc, char** argv) {
  if (argc != 5 || std::string_view(argv[1]) != "rank") {
    testing::InitGoogleMock(&argc, argv);
    return RUN_ALL_TESTS();
  }
  try {
    tailrace::Node node;
    auto world = tailrace::Group::world(node);
    // It keeps the meeting point open for pipelines that have no rank on its host.
    std::optional<tailrace::Receiver> host;
    if (world.rank() == 0) host = node.pull(std::string(argv[4]) + "/host");
    world.barrier().value();
    tailrace::test::play_random_reorgs(world, std::stoull(argv[2]), std::stoull(argv[3]), argv[4]);
    world.barrier().value();
    std::printf("packed %s\n", node.stats().bytes_copied != 0 ? "some" : "nothing");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

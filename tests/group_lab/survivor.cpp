// Rank 2 dies, and the rest go on. It has no MPI, which would keep it a client of the launcher.

#include <csignal>
#include <cstdio>
#include <tailrace/group.hpp>

int main(int argc, char** /*argv*/) try {
  tailrace::Node node;
  // With any argument, the world is not the process's first, and has to reach the launcher anew.
  if (argc > 1) tailrace::Group::world(node).barrier().value();
  auto world = tailrace::Group::world(node);
  tailrace::Result<> met = world.barrier();
  if (world.rank() == 2) static_cast<void>(std::raise(SIGKILL));
  if (met) met = world.barrier();
  tailrace::Group rest = world.shrink().value();
  int sum = 0;
  rest.all_reduce(world.rank(), sum, tailrace::Op::sum).value();
  std::printf("%d of %d, whose sum is %d, after %s\n", rest.rank(), rest.size(), sum,
              met.reason().c_str());
  std::fflush(stdout);
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}

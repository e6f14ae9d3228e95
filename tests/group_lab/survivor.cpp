// Rank 2 dies, and the rest go on. It has no MPI, which would keep it a client of the launcher.

#include <csignal>
#include <cstdio>
#include <tailrace/group.hpp>

int main() try {
  tailrace::Node node;
  // A world that is not the process's first has to reach the launcher anew.
  tailrace::Group::world(node).barrier().value();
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

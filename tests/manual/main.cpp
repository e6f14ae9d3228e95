// With no arguments it runs the tests. `manual_code NAME` is one of the manual's devices.

#include <tailrace/workers.hpp>

#include "setting.hpp"

int main(int argc, char** argv) {
  if (tailrace::Worker::spawned()) return manual::farm();
  testing::InitGoogleTest(&argc, argv);
  return argc == 2 ? manual::device(argv[1], argv) : RUN_ALL_TESTS();
}

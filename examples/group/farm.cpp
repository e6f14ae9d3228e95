// A task farm that survives a killed worker. Three workers count the primes below a million, a
// block at a time. One is killed while it has a block; another gets that block, and a fourth is
// started.
//
//     example-farm

#include <csignal>
#include <cstdio>
#include <numeric>
#include <tailrace/workers.hpp>

namespace {

constexpr int block_size = 50'000;
constexpr tailrace::Remote<int(int)> primes_in_block("primes in block");

bool is_prime(int number) {
  for (int factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return false;
  }
  return number >= 2;
}

void work() {
  tailrace::Worker worker;
  worker.define(primes_in_block, [&](int block) {
    // As the kernel might, for want of memory.
    if (worker.number() == 1) static_cast<void>(std::raise(SIGKILL));
    int count = 0;
    for (int at = 0; at < block_size; ++at) count += is_prime(block * block_size + at) ? 1 : 0;
    return count;
  });
  worker.serve();
}

void lead() {
  tailrace::Node node;
  tailrace::Workers workers(node, {.on_end = [&](const tailrace::WorkerEnd& end) {
                              std::printf("worker %d %s\n", end.number, end.how.c_str());
                              workers.spawn();
                            }});
  workers.spawn({.count = 3}).get().value();

  std::vector<int> blocks(20);
  std::iota(blocks.begin(), blocks.end(), 0);
  int total = 0;
  for (auto& count : workers.map(primes_in_block, blocks).get().value()) total += count.value();
  std::printf("there are %d primes below a million\n", total);
}

}  // namespace

int main() { tailrace::Worker::spawned() ? work() : lead(); }

// The seconds that the kernel takes to close the socket of a killed process which has read as much
// shared memory. It unmaps the pages first, and until then the process could still reach them.

#include <sys/mman.h>

#include "common/payload.hpp"
#include "recovery/victim.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  const std::size_t size = job.number("size");
  const int memory = memfd_create("bench", MFD_CLOEXEC);
  require(memory >= 0 && ftruncate(memory, static_cast<off_t>(size)) == 0, "cannot make a memfd");
  const auto map = [&](int protection) {
    void* data = mmap(nullptr, size, protection, MAP_SHARED, memory, 0);
    require(data != MAP_FAILED, "cannot map the memfd");
    return static_cast<std::byte*>(data);
  };

  write_payload(map(PROT_READ | PROT_WRITE), size, 1);
  const Victim consumer([&] { return read_payload(map(PROT_READ), size); });
  consumer.await_hold();

  const Clock::time_point start = Clock::now();
  consumer.kill();
  consumer.await_hang_up();
  report(Seconds(Clock::now() - start).count());
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }

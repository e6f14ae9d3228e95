// A pool is not mapped in the child of a fork, where touching an inherited array would be a crash.
// So the pages under living arrays are copied just before, and the child has the copies in their
// place: it sees what it would of any other array.

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "bindings.hpp"
#include "views.hpp"

namespace tailrace::python {
namespace {

struct Snapshot {
  const std::byte* start = nullptr;
  std::size_t size = 0;
  void* copy = nullptr;
};

// The forking thread's own, since a thread without the GIL may fork too.
thread_local std::vector<Snapshot> snapshots;

void take_snapshots() {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return;
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  std::vector<std::span<const std::byte>> ranges = viewed_memory();
  std::sort(ranges.begin(), ranges.end(), [](auto a, auto b) { return a.data() < b.data(); });
  for (const std::span<const std::byte> range : ranges) {
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(range.data()) % page;
    const std::byte* const start = range.data() - lead;
    const std::byte* const end = start + (lead + range.size() + page - 1) / page * page;
    if (snapshots.empty() || start > snapshots.back().start + snapshots.back().size) {
      snapshots.push_back({start});
    }
    Snapshot& last = snapshots.back();
    last.size = std::max(last.size, static_cast<std::size_t>(end - last.start));
  }
  for (Snapshot& each : snapshots) {
    each.copy =
        ::mmap(nullptr, each.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (each.copy != MAP_FAILED) std::memcpy(each.copy, each.start, each.size);
  }
}

void discard_snapshots() {
  for (const Snapshot& each : snapshots) {
    if (each.copy != MAP_FAILED) ::munmap(each.copy, each.size);
  }
  snapshots.clear();
}

void place_snapshots() {
  for (const Snapshot& each : snapshots) {
    if (each.copy == MAP_FAILED) continue;
    ::mremap(each.copy, each.size, each.size, MREMAP_MAYMOVE | MREMAP_FIXED, each.start);
  }
  snapshots.clear();
}

}  // namespace

void keep_arrays_across_forks() {
  ::pthread_atfork(take_snapshots, discard_snapshots, place_snapshots);
}

}  // namespace tailrace::python

#include "os/realtime.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>

#include "os/mapping.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

// Relaxed: it is set before the process has any peer.
std::atomic<bool> maps_pages_early{false};

/// Whether a mapping that is larger than the limit is refused.
bool lock_limit_binds(std::size_t limit) {
  const std::size_t size = limit + huge_page_size;
  void* const trial = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return errno == EAGAIN;
  ::munmap(trial, size);
  return false;
}

}  // namespace

void lock_memory(bool fetch) {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  // Linux counts address space against the limit, of which every peer's pool takes gigabytes. A
  // limit that is enough now would refuse one of those in the middle of a run.
  const int lazily = MCL_FUTURE | MCL_ONFAULT;
  if (::mlockall(MCL_CURRENT | (fetch ? 0 : MCL_ONFAULT)) == 0 && ::mlockall(lazily) == 0 &&
      (limit.rlim_cur == RLIM_INFINITY || !lock_limit_binds(limit.rlim_cur))) {
    return;
  }
  const int code = errno;
  ::munlockall();
  if (limit.rlim_cur == RLIM_INFINITY) throw SystemError("cannot lock memory", code);
  throw Error(fmt::format(
      "the system lets this process lock only {}; run under `ulimit -l unlimited` (`memlock` in "
      "/etc/security/limits.conf, or LimitMEMLOCK=infinity for a service), or with CAP_IPC_LOCK",
      text::bytes(limit.rlim_cur)));
}

void set_realtime_priority(int priority, int highest) {
  const sched_param wanted{priority};
  if (::sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &wanted) == 0) return;
  if (errno != EPERM) fail("cannot set a real-time priority");
  rlimit limit{};
  ::getrlimit(RLIMIT_RTPRIO, &limit);
  if (limit.rlim_cur >= static_cast<rlim_t>(highest)) {
    throw Error(
        "the system refuses real-time priority although `ulimit -r` allows it; give this process's "
        "control group real-time time (cpu.rt_runtime_us)");
  }
  throw Error(fmt::format(
      "the system refuses real-time priority, since `ulimit -r` is {}; raise it to {} (`rtprio` in "
      "/etc/security/limits.conf, or LimitRTPRIO for a service), or run with CAP_SYS_NICE",
      limit.rlim_cur, highest));
}

void wait_for_turns() noexcept {
  const sched_param none{};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &none);
}

void touch_pages(std::span<std::byte> bytes) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size;
  if (::madvise(bytes.data() - lead, bytes.size() + lead, MADV_POPULATE_WRITE) == 0) return;
  if (errno != EINVAL) fail("cannot commit the pool's memory");
  // Linux before 5.14.
  for (std::size_t at = 0; at < bytes.size(); at += page_size) {
    volatile std::byte& first = bytes[at];
    first = std::byte{first};
  }
}

std::size_t physical_memory() noexcept {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

void map_peers_pages_early() noexcept { maps_pages_early.store(true, std::memory_order_relaxed); }

void map_existing_pages(const Fd& memory, std::span<std::byte> mapped) noexcept {
  if (!maps_pages_early.load(std::memory_order_relaxed)) return;
  const auto size = static_cast<off_t>(mapped.size());
  // Reading a hole would fill it, and so commit all of a sparse pool.
  for (off_t end = 0, start = 0; end < size;) {
    start = ::lseek(memory.get(), end, SEEK_DATA);
    end = std::min(::lseek(memory.get(), start, SEEK_HOLE), size);
    if (start < 0 || end <= start) return;
    ::madvise(mapped.data() + start, end - start, MADV_POPULATE_READ);
  }
}

}  // namespace tailrace::os

#include "os/cores.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

#include "os/fd.hpp"

namespace tailrace::os {
namespace {

/// Room for the 8,192 cores that Linux can be built for.
using CoreMask = std::array<cpu_set_t, 8>;

Cores cores_of(pid_t thread) {
  CoreMask mask{};
  Cores cores;
  if (::sched_getaffinity(thread, sizeof mask, mask.data()) != 0) return cores;
  const auto count = static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
  for (unsigned core = 0; cores.size() < count; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

void set_cores(pthread_t thread, const Cores& cores) noexcept {
  CoreMask mask{};
  for (const unsigned core : cores) CPU_SET_S(core, sizeof mask, mask.data());
  ::pthread_setaffinity_np(thread, sizeof mask, mask.data());
}

/// Takes the next number off the line, or gives 0.
std::uint64_t take_stat_field(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  std::uint64_t number = 0;
  line.remove_prefix(std::from_chars(line.begin(), line.end(), number).ptr - line.begin());
  return number;
}

/// The kernel's struct sched_attr, whose header clashes with the C library's.
struct SchedulingAttributes {
  std::uint32_t size, policy;
  std::uint64_t flags;
  std::int32_t nice;
  std::uint32_t priority;
  std::uint64_t runtime_ns, deadline_ns, period_ns;
};

}  // namespace

unsigned current_core() noexcept { return static_cast<unsigned>(std::max(::sched_getcpu(), 0)); }

Cores cores_of_process() { return cores_of(::getpid()); }

Cores cores_of_thread() { return cores_of(0); }

void confine(std::thread& thread, const Cores& cores) noexcept {
  set_cores(thread.native_handle(), cores);
}

void confine_this_thread(const Cores& cores) noexcept { set_cores(::pthread_self(), cores); }

Clock::duration thread_time() noexcept {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

void ask_for_prompt_wakeups() noexcept {
  constexpr unsigned long timer_slack_ns = 1000;
  ::prctl(PR_SET_TIMERSLACK, timer_slack_ns);

  SchedulingAttributes attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  // From Linux 6.12 a waking thread displaces one whose slice is longer. This is the shortest.
  attributes.runtime_ns = 100'000;
  // Threads that this one starts do not inherit the slice. The flag would undo a raised priority
  // too.
  constexpr std::uint64_t reset_on_fork = 1;
  if (attributes.nice >= 0) attributes.flags |= reset_on_fork;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

LoadReading read_load() {
  const Fd file = Fd::open([] { return ::open("/proc/stat", O_RDONLY | O_CLOEXEC); });
  std::string text;
  std::array<char, 4096> block;
  for (ssize_t got = 0; (got = ::read(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), got);
  }
  return parse_load(text);
}

LoadReading parse_load(std::string_view text) {
  const Clock::duration tick = Clock::duration(std::chrono::seconds(1)) / ::sysconf(_SC_CLK_TCK);
  constexpr std::string_view core_label = "cpu";
  constexpr std::string_view runnable_label = "procs_running";
  LoadReading reading;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with(runnable_label)) {
      line.remove_prefix(runnable_label.size());
      reading.runnable = static_cast<unsigned>(take_stat_field(line));
    } else if (line.starts_with(core_label) && !line.starts_with("cpu ")) {
      line.remove_prefix(core_label.size());
      std::array<std::uint64_t, 6> fields{};  // The core, user, nice, system, idle and iowait.
      for (std::uint64_t& field : fields) field = take_stat_field(line);
      reading.idle[static_cast<unsigned>(fields[0])] =
          tick * static_cast<Clock::rep>(fields[4] + fields[5]);
    }
  }
  return reading;
}

}  // namespace tailrace::os

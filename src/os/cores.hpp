#pragma once

// Cores as the kernel numbers them, so each hardware thread is one. Nothing here fails: what the
// system will not say is left empty, and what it will not do is left undone.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tailrace/deadline.hpp>
#include <thread>
#include <vector>

namespace tailrace::os {

/// In rising order.
using Cores = std::vector<unsigned>;

unsigned current_core() noexcept;
/// The affinity mask of the process, which is that of its first thread.
Cores cores_of_process();
Cores cores_of_thread();
void confine(std::thread& thread, const Cores& cores) noexcept;
void confine_this_thread(const Cores& cores) noexcept;

/// The processor time that this thread has used.
Clock::duration thread_time() noexcept;

/// Asks that this thread run soon after it wakes, even on a busy core, and that its timers be
/// exact. It gets no larger share of the core.
void ask_for_prompt_wakeups() noexcept;

struct LoadReading {
  /// For each core of the host that is online, how long it has been idle in all.
  std::map<unsigned, Clock::duration> idle;
  /// The host's threads that are running or waiting for a core, the reader among them.
  unsigned runnable = 0;
};

LoadReading read_load();
/// From the text of /proc/stat.
LoadReading parse_load(std::string_view text);

struct CorePlace {
  /// The same for the hardware threads of one physical core.
  std::uint64_t physical = 0;
  /// What it lies in, from the host down through packages, NUMA nodes and caches.
  std::vector<std::uint64_t> within;
};
using CoreMap = std::map<unsigned, CorePlace>;

/// Asks hwloc, which takes milliseconds; empty if that is not installed. `synthetic` describes a
/// machine to map in place of this one, as in "package:2 core:4 pu:2".
CoreMap load_core_map(const std::string& synthetic = {});

}  // namespace tailrace::os

#pragma once

#include <cstddef>
#include <span>

#include "os/fd.hpp"

/// What keeps the system from holding a process up. A refusal throws Error, with what to change.
namespace tailrace::os {

/// No page of the process is swapped out or dropped from now on. With `fetch`, all that is mapped
/// already, such as its code, is brought in now.
void lock_memory(bool fetch);

/// Puts the calling thread under SCHED_FIFO. What it starts does not inherit that.
/// `highest` is the most that the process will ask for.
void set_realtime_priority(int priority, int highest);

/// The calling thread, when it is woken, lets the running one finish its turn (SCHED_BATCH). A
/// policy that the user chose is left alone.
void wait_for_turns() noexcept;

/// Has the system provide every page of these bytes now, and changes none of them.
void touch_pages(std::span<std::byte> bytes);

std::size_t physical_memory() noexcept;

/// From now on, map_existing_pages() does something in this process.
void map_peers_pages_early() noexcept;
/// Maps the pages that a peer has already touched of its memory file, which lies at `mapped`.
void map_existing_pages(const Fd& memory, std::span<std::byte> mapped) noexcept;

}  // namespace tailrace::os

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <tailrace/deadline.hpp>
#include <thread>

#include "os/fd.hpp"

namespace tailrace::os {

/// Wakes whoever watches it, in any process. It is never reset: each EventSet that watches it sees
/// every ring as an edge, so one sleeper cannot swallow another's wake-up.
class Bell {
 public:
  Bell();
  /// A peer's bell. Throws Error if the descriptor is something that a write could block on.
  explicit Bell(Fd peers);

  const Fd& descriptor() const noexcept { return fd_; }
  void ring() const noexcept;

 private:
  Fd fd_;
};

/// An edge-triggered epoll set. Its own descriptor is readable while an event is pending.
class EventSet {
 public:
  EventSet();

  const Fd& descriptor() const noexcept { return fd_; }
  /// Watching the same descriptor again changes nothing.
  void watch(int fd, std::uint64_t tag = 0, bool for_writing_too = false) const;
  void watch(const Fd& fd, std::uint64_t tag = 0, bool for_writing_too = false) const {
    watch(fd.get(), tag, for_writing_too);
  }
  void unwatch(int fd) const noexcept;
  void unwatch(const Fd& fd) const noexcept { unwatch(fd.get()); }

  /// Takes pending events, and returns their tags. May return none before the deadline.
  std::span<std::uint64_t> wait(Deadline deadline, std::span<std::uint64_t> tags) const noexcept;
  void wait(Deadline deadline) const noexcept;

 private:
  Fd fd_;
};

/// Whether a read, or else a write, would return at once, if only to report an error or the end.
bool is_ready(const Fd& fd, bool for_writing) noexcept;

/// Starts a thread to which no signal is ever delivered.
std::thread start_quiet_thread(const char* name, std::function<void()> body);

}  // namespace tailrace::os

#pragma once

#include "os/fd.hpp"

/// For the program only: the library leaves signals alone.
namespace tailrace::os {

/// Turns SIGINT, SIGTERM and SIGCHLD into events on a descriptor, for the rest of the process's
/// life. Make it before any thread starts.
class SignalWatch {
 public:
  struct Seen {
    bool interrupt = false;  ///< SIGINT or SIGTERM.
    bool child = false;
  };

  SignalWatch();

  const Fd& descriptor() const noexcept { return fd_; }
  /// All that have come since the last call.
  Seen take() const noexcept;

 private:
  Fd fd_;
};

/// Makes a write to a closed pipe, or past `ulimit -f`, an error instead of a fatal signal.
void survive_failed_writes() noexcept;

}  // namespace tailrace::os

#pragma once

#include <array>
#include <csignal>

#include "os/events.hpp"

namespace tailrace::os {

/// While it lives, SIGINT and SIGTERM ring a bell in place of ending the process, whichever thread
/// they reach. Only for code that is a program's whole main(), and one at a time.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  const Bell& bell() const noexcept { return bell_; }
  /// How many have come.
  static int count() noexcept;

 private:
  const Bell bell_;
  std::array<struct sigaction, 2> before_{};
};

}  // namespace tailrace::os

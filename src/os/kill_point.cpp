#include "os/kill_point.hpp"

#ifdef TAILRACE_KILL_POINTS

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>

namespace tailrace::os {

void kill_point(const char* name) noexcept {
  static const char* const wanted = ::secure_getenv("TAILRACE_KILL_AT");
  static std::atomic<long> passes{0};
  if (wanted == nullptr) return;
  const std::size_t length = std::strlen(name);
  if (std::strncmp(wanted, name, length) != 0 || wanted[length] != ':') return;
  if (++passes == std::strtol(wanted + length + 1, nullptr, 10)) ::kill(::getpid(), SIGKILL);
}

}  // namespace tailrace::os

#endif

#include "os/identity.hpp"

#include <fmt/core.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "os/fd.hpp"

namespace tailrace::os {

std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (id == 0) {
    if (::getrandom(&id, sizeof id, 0) < 0 && errno != EINTR) fail("cannot get random bytes");
  }
  return id;
}

std::string process_label() {
  return fmt::format("{:.40}[{}]", program_invocation_short_name, ::getpid());
}

std::string environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace tailrace::os

#include "os/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace tailrace::os {
namespace {

int first_output = STDOUT_FILENO;

}  //  namespace

std::optional<std::size_t> terminal_columns() noexcept {
  constexpr std::size_t customary = 80;
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col == 0 ? customary : size.ws_col;
}

void fill_standard_streams() noexcept {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Read-only, so that writing to the stream still fails.
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

bool output_is_terminal() noexcept { return ::isatty(STDOUT_FILENO) != 0; }

void reserve_standard_output() {
  first_output = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  if (first_output < 0 || ::dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    fail("cannot keep standard output for data");
}

Fd data_output() {
  Fd fd = duplicate(first_output);
  if (!fd) fail("cannot use standard output");
  return fd;
}

}  // namespace tailrace::os

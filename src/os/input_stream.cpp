#include "os/input_stream.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/text.hpp"

namespace tailrace::os {

Readable wait_for_either(int wanted, const Fd& other, Deadline deadline) {
  timespec left{};
  if (!deadline.is_never() && !deadline.is_immediate()) {
    const Clock::duration span = std::max(deadline.time() - Clock::now(), Clock::duration::zero());
    const auto whole = std::chrono::floor<std::chrono::seconds>(span);
    left = {whole.count(), std::chrono::nanoseconds(span - whole).count()};
  }
  std::array<pollfd, 2> asked{{{wanted, POLLIN, 0}, {other.get(), POLLIN, 0}}};
  if (wanted >= 0 &&
      ::ppoll(asked.data(), asked.size(), deadline.is_never() ? nullptr : &left, nullptr) < 0 &&
      errno != EINTR) {
    fail("cannot wait for a descriptor");
  }
  if (wanted < 0 || (asked[0].revents & POLLNVAL) != 0) {
    throw Error(fmt::format("cannot wait for descriptor {}, which is not open", wanted));
  }
  return {asked[0].revents != 0, asked[1].revents != 0};
}

InputStream::InputStream(const std::string& path)
    : name_(path == "-" ? "standard input" : text::printable(path)) {
  fd_ = path == "-" ? duplicate(STDIN_FILENO) : Fd::open([&] {
    return ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
  });
  if (!fd_) {
    const int code = errno;
    throw InputError(SystemError("cannot read " + name_, code).what());
  }
  // A device is in the background, where reading would stop it.
  if (::isatty(fd_.get()) != 0) {
    throw InputError(name_ + " is a terminal; pipe the data in, or give a file");
  }
  // The most that Linux allows anyone by default. A refusal only costs more wake-ups.
  constexpr int pipe_size = 1 << 20;
  if (::fcntl(fd_.get(), F_GETPIPE_SZ) < pipe_size) ::fcntl(fd_.get(), F_SETPIPE_SZ, pipe_size);
}

std::optional<std::size_t> InputStream::read(std::span<std::byte> room) const {
  const ssize_t got = ::read(fd_.get(), room.data(), room.size());
  if (got == 0) return std::nullopt;
  if (got > 0) return static_cast<std::size_t>(got);
  const int code = errno;
  if (code == EAGAIN || code == EINTR) return 0;
  throw InputError(SystemError("cannot read " + name_, code).what());
}

std::size_t InputStream::waiting() const noexcept {
  struct stat status{};
  int bytes = 0;
  const bool queues =
      ::fstat(fd_.get(), &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
  return queues && ::ioctl(fd_.get(), FIONREAD, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

bool InputStream::has_ended() const noexcept {
  pollfd asked{fd_.get(), POLLIN, 0};
  return ::poll(&asked, 1, 0) == 1 && asked.revents == POLLHUP;
}

}  // namespace tailrace::os

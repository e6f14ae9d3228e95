#include "os/fd.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <vector>

namespace tailrace {

namespace detail {
// Inline code in <tailrace/buffer.hpp>, which is of a later layer, reads it.
[[gnu::visibility("default")]] std::uint32_t fork_generation = 0;
}  // namespace detail

namespace os {
namespace {

/// Which descriptors are ours. Never destroyed: an engine may still run while the process exits.
struct OwnedDescriptors {
  std::mutex mutex;
  std::vector<bool> open;
};

OwnedDescriptors& owned();

void close_all_in_child() {
  for (std::size_t number = 0; number < owned().open.size(); ++number) {
    if (owned().open[number]) ::close(static_cast<int>(number));
    owned().open[number] = false;
  }
  ++detail::fork_generation;
  owned().mutex.unlock();
}

OwnedDescriptors& owned() {
  static OwnedDescriptors* const instance = [] {
    ::pthread_atfork([] { owned().mutex.lock(); }, [] { owned().mutex.unlock(); },
                     close_all_in_child);
    return new OwnedDescriptors;
  }();
  return *instance;
}

std::string describe_failure(std::string_view action, int code) {
  std::string text = fmt::format("{}: {}", action, std::generic_category().message(code));
  if (code == EMFILE || code == ETOOMANYREFS) {
    text += fmt::format(" (the limit is {} descriptors; raise it with `ulimit -n`)",
                        descriptor_limit());
  }
  return text;
}

}  // namespace

SystemError::SystemError(std::string_view action, int code)
    : Error(describe_failure(action, code)), code_(code) {}

void fail(std::string_view action) { throw SystemError(action, errno); }

std::uint32_t fork_generation() noexcept { return detail::fork_generation; }

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    close();
    number_ = std::exchange(other.number_, -1);
    generation_ = other.generation_;
  }
  return *this;
}

Fd Fd::open(const std::function<int()>& call) {
  const ForkFence fence;
  return fence.adopt(call());
}

void Fd::close() noexcept {
  const int number = std::exchange(number_, -1);
  if (number < 0 || inherited()) return;
  const int saved = errno;
  const std::lock_guard lock(owned().mutex);
  owned().open[static_cast<std::size_t>(number)] = false;
  ::close(number);
  errno = saved;
}

ForkFence::ForkFence() : lock_(owned().mutex) {}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): needs the fence to be held
Fd ForkFence::adopt(int number) const {
  Fd fd;
  if (number < 0) return fd;
  const auto index = static_cast<std::size_t>(number);
  if (index >= owned().open.size()) owned().open.resize(2 * index + 64);
  owned().open[index] = true;
  fd.number_ = number;
  fd.generation_ = fork_generation();
  return fd;
}

int descriptor_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

Fd duplicate(int fd) {
  return Fd::open([&] { return ::fcntl(fd, F_DUPFD_CLOEXEC, 0); });
}

}  // namespace os
}  // namespace tailrace

#include "os/events.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace tailrace::os {
namespace {

constexpr std::size_t events_at_once = 64;

int wait_for_events(int set, epoll_event* events, int most, Deadline deadline) {
  if (deadline.is_never()) return ::epoll_wait(set, events, most, -1);
  const Clock::duration left =
      deadline.is_immediate() ? Clock::duration::zero() : deadline.time() - Clock::now();
  if (left <= Clock::duration::zero()) return ::epoll_wait(set, events, most, 0);
  const auto whole = std::chrono::floor<std::chrono::seconds>(left);
  const timespec precise{whole.count(), std::chrono::nanoseconds(left - whole).count()};
  const long count = ::syscall(SYS_epoll_pwait2, set, events, most, &precise, nullptr, 0);
  if (count >= 0 || errno == EINTR) return static_cast<int>(count);
  // Linux before 5.11, and some containers, wait only in whole milliseconds.
  const auto coarse = std::chrono::ceil<std::chrono::milliseconds>(
      std::min<Clock::duration>(left, std::chrono::hours(1)));
  return ::epoll_wait(set, events, most, static_cast<int>(coarse.count()));
}

}  // namespace

Bell::Bell() : fd_(Fd::open([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!fd_) fail("cannot create an event descriptor");
}

Bell::Bell(Fd peers) : fd_(std::move(peers)) {
  struct stat status{};
  const bool examined = ::fstat(fd_.get(), &status) == 0;
  if (!examined || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
      (::fcntl(fd_.get(), F_GETFL) & O_NONBLOCK) == 0) {
    throw Error("it sent something else in place of an event descriptor");
  }
}

void Bell::ring() const noexcept { ::eventfd_write(fd_.get(), 1); }

EventSet::EventSet() : fd_(Fd::open([] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  if (!fd_) fail("cannot create an epoll descriptor");
}

void EventSet::watch(int fd, std::uint64_t tag, bool for_writing_too) const {
  epoll_event event{};
  event.events = EPOLLIN | EPOLLRDHUP | EPOLLET | (for_writing_too ? EPOLLOUT : 0U);
  event.data.u64 = tag;
  if (::epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event) != 0 && errno != EEXIST) {
    fail("cannot watch a descriptor");
  }
}

void EventSet::unwatch(int fd) const noexcept {
  ::epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

std::span<std::uint64_t> EventSet::wait(Deadline deadline,
                                        std::span<std::uint64_t> tags) const noexcept {
  std::array<epoll_event, events_at_once> events;
  const auto most = static_cast<int>(std::min(tags.size(), events.size()));
  const int count = std::max(0, wait_for_events(fd_.get(), events.data(), most, deadline));
  for (int i = 0; i < count; ++i) tags[i] = events[i].data.u64;
  return tags.first(count);
}

void EventSet::wait(Deadline deadline) const noexcept {
  std::array<std::uint64_t, events_at_once> tags;
  wait(deadline, tags);
}

bool is_ready(const Fd& fd, bool for_writing) noexcept {
  pollfd asked{fd.get(), static_cast<short>(for_writing ? POLLOUT : POLLIN), 0};
  return ::poll(&asked, 1, 0) == 1;
}

std::thread start_quiet_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  int failure = 0;
  try {
    thread = std::thread(std::move(body));
    ::pthread_setname_np(thread.native_handle(), name);
  } catch (const std::system_error& error) {
    failure = error.code().value();
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (failure != 0) throw SystemError("cannot start a thread (see `ulimit -u`)", failure);
  return thread;
}

}  // namespace tailrace::os

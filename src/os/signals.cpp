#include "os/signals.hpp"

#include <pthread.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace tailrace::os {

SignalWatch::SignalWatch() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int number : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&watched, number);
  ::pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  // If our parent left it ignored, the kernel would discard the children's exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  fd_ = Fd::open([&] { return ::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK); });
  if (!fd_) fail("cannot watch for signals");
}

SignalWatch::Seen SignalWatch::take() const noexcept {
  Seen seen;
  signalfd_siginfo info{};
  while (::read(fd_.get(), &info, sizeof info) > 0) {
    (info.ssi_signo == SIGCHLD ? seen.child : seen.interrupt) = true;
  }
  return seen;
}

void survive_failed_writes() noexcept {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace tailrace::os

#include "os/lifeline.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "os/process.hpp"

namespace tailrace::os {

Fd watch_child(int child) {
  Fd watch = Fd::open([&] { return static_cast<int>(::syscall(SYS_pidfd_open, child, 0)); });
  if (!watch && errno != ESRCH) fail("cannot watch a child process");
  return watch;
}

void arm_lifeline(const Fd& socket, bool armed) noexcept {
  ::fcntl(socket.get(), F_SETSIG, SIGKILL);
  const int flags = ::fcntl(socket.get(), F_GETFL);
  ::fcntl(socket.get(), F_SETFL, armed ? flags | O_ASYNC : flags & ~O_ASYNC);
}

void aim_lifeline(const Fd& socket, int child) noexcept {
  const f_owner_ex owner{F_OWNER_PGRP, child};
  ::fcntl(socket.get(), F_SETOWN_EX, &owner);
}

void cut_lifeline(const Fd& socket) noexcept {
  f_owner_ex owner{};
  if (::fcntl(socket.get(), F_GETOWN_EX, &owner) == 0 && owner.type == F_OWNER_PGRP &&
      owner.pid > 1) {
    ::kill(-owner.pid, SIGKILL);
  }
  ::_exit(1);
}

int spare_descriptors() {
  int spare = descriptor_limit();
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    --spare;
  }
  return error ? 0 : spare;
}

std::vector<std::string> own_command() {
  const Fd file = Fd::open([] { return ::open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC); });
  if (!file) fail("cannot read this program's arguments");
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; (size = ::read(file.get(), piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), static_cast<std::size_t>(size));
  }
  std::vector<std::string> words;
  for (std::size_t at = 0; at < text.size(); at += words.back().size() + 1) {
    words.emplace_back(text.c_str() + at);
  }
  if (words.empty()) words.emplace_back(own_program);
  return words;
}

}  // namespace tailrace::os

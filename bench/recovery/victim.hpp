#pragma once

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <exception>

#include "common/job.hpp"

namespace bench {

/// A child process that takes hold of something, says so on a socket, and waits to be killed.
class Victim {
 public:
  /// The child calls `take_hold`, and keeps what it returns. Make this before any thread.
  template <class TakeHold>
  explicit Victim(const TakeHold& take_hold) {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a socket pair");
    pid_ = fork();
    require(pid_ >= 0, "cannot fork");
    socket_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    if (pid_ != 0) return;
    try {
      [[maybe_unused]] const auto held = take_hold();
      require(write(socket_, "!", 1) == 1, "the parent has gone");
      read_byte();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "the consumer: %s\n", error.what());
    }
    _exit(1);
  }

  Victim(const Victim&) = delete;
  Victim& operator=(const Victim&) = delete;
  ~Victim() {
    kill();
    waitpid(pid_, nullptr, 0);
    close(socket_);
  }

  void await_hold() const { require(read_byte(), "the consumer ended early"); }
  void await_hang_up() const { require(!read_byte(), "the consumer is still talking"); }
  void kill() const { ::kill(pid_, SIGKILL); }

 private:
  bool read_byte() const {
    char byte = 0;
    return read(socket_, &byte, 1) == 1;
  }

  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace bench

#pragma once

// The receiving processes of a run. Each has a socket to the sender, apart from the contender's own
// channel, on which the two can wait for each other without using a core.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <vector>

#include "common/job.hpp"

namespace bench {

class Crew {
 public:
  /// Returns in every process. Make it before any thread or any library's state.
  explicit Crew(std::size_t receivers) {
    for (std::size_t index = 0; index < receivers; ++index) {
      std::array<int, 2> ends{};
      require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a socket pair");
      const pid_t child = fork();
      require(child >= 0, "cannot fork");
      close(ends[child == 0 ? 0 : 1]);
      if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (const int socket : sockets_) close(socket);
        sockets_ = {ends[1]};
        receiver_ = index;
        return;
      }
      sockets_.push_back(ends[0]);
    }
  }

  /// Which receiver this is, or nothing in the sender.
  std::optional<std::size_t> receiver() const { return receiver_; }

  /// A receiver signals the sender, and the sender every receiver.
  void signal() const {
    for (const int socket : sockets_) {
      require(send(socket, "", 1, MSG_NOSIGNAL) == 1, "another process has failed");
    }
  }
  /// Waits for one signal from each of them.
  void await() const {
    for (char letter = 0; const int socket : sockets_) {
      require(read(socket, &letter, 1) == 1, "another process has failed");
    }
  }

  /// The sender waits for every receiver to exit.
  void dismiss() const {
    for (std::size_t left = sockets_.size(); left > 0; --left) {
      int status = -1;
      require(wait(&status) > 0 && status == 0, "a receiver has failed");
    }
  }

 private:
  std::vector<int> sockets_;
  std::optional<std::size_t> receiver_;
};

}  // namespace bench

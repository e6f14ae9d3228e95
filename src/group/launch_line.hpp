#pragma once

// The socket between `tailrace launch` and one of its ranks. One thread at a time.

#include <deque>
#include <optional>
#include <string>

#include "os/socket.hpp"

namespace tailrace::detail {

/// Holds the number of the rank's end.
inline constexpr const char* launch_line_variable = "TAILRACE_GROUP";

struct LaunchNote {
  enum class Kind : std::uint8_t {
    hello,  ///< To a rank: it is `rank` of `number`, in the domain `text`.
    door,   ///< `rank` takes calls at the door `number`. From it, `text` is the domain's path.
    find,   ///< From a rank, which wants that.
    ended,  ///< `rank` has ended, as `text` says; by dying, unless `number` is 0.
  };

  Kind kind = Kind::hello;
  int rank = 0;
  std::uint64_t number = 0;
  std::string text{};
};

class LaunchLine {
 public:
  explicit LaunchLine(os::Fd socket) noexcept : socket_(std::move(socket)) {}

  const os::Fd& socket() const noexcept { return socket_; }
  /// What the socket cannot take waits for flush().
  void send(const LaunchNote& note);
  void flush();
  /// Nothing if none has come, or if the other end has gone. What is not a note is passed over.
  std::optional<LaunchNote> receive();
  bool hung_up() const noexcept { return hung_up_; }

 private:
  os::Fd socket_;
  std::deque<std::string> outgoing_;
  bool hung_up_ = false;
};

}  // namespace tailrace::detail

#pragma once

#include <deque>
#include <optional>
#include <string>

#include "cluster/protocol.hpp"
#include "os/fd.hpp"

namespace tailrace::detail {

/// The variable that tells a device program which inherited descriptor is its line.
inline constexpr const char* line_variable = "TAILRACE_LINE";

/// One end of the socket between a supervisor and a device, from os::socket_pair(). It carries
/// messages of any size. No call blocks, so a paused device cannot hold up its supervisor. One
/// thread at a time.
class Line {
 public:
  explicit Line(os::Fd socket) : socket_(std::move(socket)) {}

  const os::Fd& socket() const noexcept { return socket_; }

  /// Queues the message and flushes. `attachment` must stay open until the queue is empty.
  void send(const Order& order, int attachment = -1);
  void send(const Answer& answer);
  /// Returns false if some is left: call again when the socket is writable. After a hang-up the
  /// queue is discarded.
  bool flush();

  /// The next whole message, if one has come. Throws Error if it is malformed or of another
  /// version.
  std::optional<Order> receive_order();
  std::optional<Answer> receive_answer();
  /// For a line whose messages are of other kinds.
  void send_bytes(const std::string& bytes, int attachment = -1);
  std::optional<std::string> receive_bytes();

  /// The descriptor that came with an order. It is kept until it is taken.
  os::Fd take_attachment() { return std::move(attachment_); }
  /// Whether a receive has met the end of the line.
  bool hung_up() const noexcept { return hung_up_; }

 private:
  struct Piece {
    std::string bytes;
    int attachment = -1;
  };

  std::optional<std::string> receive_pieces();

  os::Fd socket_;
  std::deque<Piece> outgoing_;
  std::string incoming_;
  os::Fd attachment_;
  bool hung_up_ = false;
  bool greeted_ = false;
  bool heard_greeting_ = false;
};

}  // namespace tailrace::detail

#pragma once

// Who is at the other end of a socket, as far as libzmq's events tell. For the pump's thread alone.

#include <map>
#include <set>
#include <tailrace/deadline.hpp>
#include <utility>

#include "channel/zmq/socket.hpp"

namespace tailrace::detail::zmq {

class Peers {
 public:
  Peers(const Socket& socket, const Address& address);

  /// Takes the socket's events, and returns what the user should hear of.
  std::vector<std::string> hear();
  /// libzmq never calls again a peer that broke the protocol, and does not say so. This does both.
  /// Call it only when nothing is left to receive.
  std::vector<std::string> call_again();
  /// When it may have something to do.
  Clock::time_point next_call() const noexcept;
  /// A publisher has received this.
  void note_subscription(std::string_view frame) noexcept;

  /// Those that have shaken hands, and for a publisher subscribed too.
  std::size_t count() const noexcept;
  /// Whether the last of them has gone since the last call, though another may have come.
  bool take_lapse() noexcept { return std::exchange(lapsed_, false); }
  /// Whether any of them may have.
  bool take_loss() noexcept { return std::exchange(lost_one_, false); }

  /// Whether the kernel holds nothing for them, or from them.
  bool all_sent() const noexcept;
  bool all_read() const noexcept { return unread_bytes() == 0; }
  std::size_t unread_bytes() const noexcept;

 private:
  void lose(const Socket::Event& event, std::vector<std::string>& complaints);

  const Socket& socket_;
  const Kind kind_;
  std::set<int> connections_;
  /// A handshake's event names no connection. These have come since all were last accounted for.
  std::set<int> in_doubt_;
  std::size_t greeted_ = 0;
  std::size_t subscriptions_ = 0;
  bool lapsed_ = false;
  bool lost_one_ = false;
  bool broke_off_ = false;   ///< The next connection to go did so in mid-handshake, by itself.
  bool complained_ = false;  ///< Of a mismatch, since the last handshake.

  struct Silence {
    unsigned looks = 0;
    bool was_greeted = false;
  };
  std::map<std::string, Silence> not_called_;
  Clock::time_point next_call_{};
};

}  // namespace tailrace::detail::zmq

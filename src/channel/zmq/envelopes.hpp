#pragma once

// The frames that ZeroMQ's requests and replies have before their bodies. For the pump's thread.
//
// On the library's side, each message of a request channel ends with a docket (docs/wire.md). It
// never crosses: a requester's number travels in the envelope, and a replier's stands for one.

#include <deque>
#include <tailrace/message.hpp>
#include <unordered_map>

#include "channel/zmq/socket.hpp"

namespace tailrace::detail::zmq {

using Prefix = std::vector<std::string>;

class Envelopes {
 public:
  /// What is to be sent: the prefix, and then so many of the message's parts.
  struct Wrapping {
    Prefix prefix{};
    std::size_t parts = 0;
  };
  struct Unwrapping {
    bool wanted = true;
    std::size_t skip = 0;  ///< Frames before the body.
    std::uint64_t number = 0;
  };

  Envelopes(Role role, const Address& address)
      : role_(role), kind_(*address.kind), style_(address.envelope) {}

  Wrapping wrap(const Message& message);
  /// Once for each message that comes.
  Unwrapping unwrap(const std::vector<Frame>& frames);
  /// The body has been taken. Adds any docket to it, and returns any message to send back.
  Prefix accept(const std::vector<Frame>& frames, const Unwrapping& found, Message& body);
  /// The body cannot be taken. Likewise, but `notice` stays empty unless the end must have it.
  Prefix refuse(const std::vector<Frame>& frames, const Unwrapping& found,
                const std::string& reason, Message& notice) const;

  /// Whether a sender that acts as a REQ socket has had every reply.
  bool all_answered() const noexcept { return role_ != Role::sender || unanswered_.empty(); }
  /// Their answers may never come.
  void forget_requests() noexcept { unanswered_.clear(); }

 private:
  bool answers() const noexcept { return role_ == Role::server || kind_ == Kind::rep; }
  Unwrapping unwrap_reply(const std::vector<Frame>& frames);

  const Role role_;
  const Kind kind_;
  const Envelope style_;
  std::deque<std::uint64_t> unanswered_;  ///< Where replies are known only by their order.
  std::unordered_map<std::uint64_t, Prefix> senders_;
  std::uint64_t last_number_ = 0;
};

}  // namespace tailrace::detail::zmq

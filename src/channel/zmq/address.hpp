#pragma once

// "zmq+tcp://HOST:PORT" and "zmq+ipc://PATH", with settings after a '?'. See docs/zeromq.md.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::detail::zmq {

inline bool is_address(std::string_view address) noexcept { return address.starts_with("zmq+"); }

/// What the peers take a socket for.
enum class Kind : std::uint8_t { push, pull, pub, sub, pair, dealer, router, req, rep };

/// Their names, in the same order.
const std::vector<std::string>& kind_names();

/// What comes before the body of a request or a reply.
enum class Envelope : std::uint8_t {
  numbered,  ///< Frames that the server gives back, and an empty one.
  plain,     ///< A requester adds only the empty one.
  none,
};

struct Endpoint {
  std::string text;  ///< As ZeroMQ spells it: "tcp://127.0.0.1:5555".
  bool binds = false;

  /// Why it cannot be used, or "". It looks at nothing but the text.
  std::string fault() const;
};

struct Address {
  std::vector<Endpoint> endpoints{};
  std::optional<Kind> kind{};
  std::vector<std::string> topics{};  ///< With none, a subscriber gets everything.
  std::string identity{};
  std::uint32_t source = 0;
  std::uint32_t queue = 0;  ///< Messages that libzmq keeps for each peer; 0 leaves it to us.
  Envelope envelope = Envelope::numbered;
  bool drops = false;

  /// Throws Error, whose text does not repeat the address.
  static Address parse(std::string_view text);
  /// What parse() reads. There must be an endpoint.
  std::string spell() const;
  /// As in "tcp://*:5555", for errors.
  std::string label() const;
};

}  // namespace tailrace::detail::zmq

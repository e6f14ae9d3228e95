#pragma once

// Every message of a request channel ends with an empty part, its docket, so the headers of the
// others are wholly the user's. docs/wire.md has the fields.

#include <optional>
#include <string_view>
#include <tailrace/error.hpp>
#include <tailrace/message.hpp>

namespace tailrace::detail {

class NodeCore;

struct Docket {
  enum class Kind : std::uint16_t { request, reply, refusal, too_large };

  Kind kind = Kind::request;
  std::uint64_t number = 0;  ///< The client's for the request.

  void close(Message& message) const;
  /// Takes it off. Nothing if the message has none, or nothing else where it must.
  static std::optional<Docket> open(Message& message);
};

/// Throws Error if the message is empty, or is the parent process's.
Result<> check_enclosure(const Message& message, std::string_view what);

/// Its reason, without the status that Result::reason() puts first.
std::string bare_reason(const Result<>& failure);

/// A reason travels in inline parts, so that a server whose pool is full can still give one.
Message reason_as_parts(NodeCore& node, std::string_view reason);
std::string reason_in(const Message& parts);

}  // namespace tailrace::detail

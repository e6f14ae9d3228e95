#pragma once

// What the ranks' Calls say to each other, in the header of a message's first part.

#include <cstdint>
#include <tailrace/message.hpp>

namespace tailrace::detail {

struct CallNote {
  enum class Kind : std::uint16_t {
    call,          ///< `word` is the hash of the function's name, above that of its signature.
    counted_call,  ///< The same, and the caller wants to hear when it has begun.
    begun,         ///< `word` is that call's bytes.
    result,
    failure,    ///< `word` is a Status, and the payloads are its reason.
    exception,  ///< `word` is the thrower's rank above its class; the payloads are type and text.
    idle,       ///< To the rank that leads the finishing. `word` is 1 if it has made a call.
    again,      ///< From that rank.
    finished,   ///< `word` is that rank, though others pass it on.
    goodbye,    ///< The sender has closed without finishing.
  };

  Kind kind = Kind::call;
  std::uint64_t word = 0;
  std::uint16_t slot = 0;  ///< The caller's for this call. It is not reused before the answer.
  std::uint16_t depth = 0;

  static CallNote of(const Message& message) noexcept {
    const Header& header = message[0].header;
    return {static_cast<Kind>(header.flags / flag::first_user), header.frame,
            static_cast<std::uint16_t>(header.index),
            static_cast<std::uint16_t>(header.index >> 16U)};
  }
  /// An empty message is given a part.
  void put_on(Message& message) const {
    if (message.empty()) message.add({}, {});
    Header& header = message[0].header;
    header.flags = static_cast<std::uint32_t>(kind) * flag::first_user;
    header.frame = word;
    header.index = std::uint32_t{depth} << 16U | slot;
  }
};

}  // namespace tailrace::detail

#pragma once

// What nodes say to each other about links, once each has proved that it holds the key.
//
//   guest                 host of the meeting point
//   Beat            <->   at first, and then now and again
//   Enrol            ->
//                    <-   Expect, for each end that it is to be linked with; then Enrolled or
//                    Refuse
//                    <-   OpenDoor, if another guest has to reach it;  Door ->
//                    <-   Introduce, if it is the one to dial
//
//   dialler               dialled
//   Join             ->
//                    <-   Joined, and from then on the rail carries frames; or Unknown

#include <span>
#include <string>
#include <tailrace/filter.hpp>
#include <variant>
#include <vector>

namespace tailrace::detail::net {

/// The first note each way.
struct Identity {
  std::string domain;
  std::uint64_t heartbeat_ns = 0;
};

/// One end of a channel, and what it asks of its links.
struct Party {
  std::uint64_t end = 0;  ///< Random, so a restarted process is never taken for the old one.
  std::string channel;
  std::string node;
  std::uint8_t pattern = 0;
  std::uint32_t receivers = 0;
  std::uint32_t index = 0;
  bool sends = false;
  bool on_loopback = false;  ///< Other hosts could not reach a door of its own.
  std::uint64_t window = 0;
  bool at_least_once = false;
  std::uint8_t overflow = 0;
  bool follows_stalls = false;
  std::uint64_t memory = 0;
  std::uint64_t host = 0;  ///< Equal for subscribers that can lend to each other; else 0.
  Filter filter{};
};

struct Enrol {
  Party party;
};
struct Withdraw {
  std::uint64_t end = 0;
};
struct Expect {
  std::uint64_t end = 0;
  std::uint64_t peer = 0;
};
struct Enrolled {
  std::uint64_t end = 0;
};
struct Refuse {
  std::uint64_t end = 0;
  std::string why;
};
struct OpenDoor {};
struct Door {
  std::vector<std::string> places;  ///< As in "tcp://10.0.0.2:40123", one for each rail.
};
struct Introduce {
  std::uint64_t end = 0;
  std::uint64_t peer = 0;
  std::vector<std::string> places;  ///< None for the meeting point itself.
};
struct Beat {};

struct Join {
  std::uint64_t link = 0;
  std::uint8_t rail = 0;
  bool fresh = false;  ///< Otherwise the link must exist.
  std::uint64_t to = 0;
  Party from;
};
struct Joined {
  Party party;
};
/// No such end or link is here.
struct Unknown {};

/// A note's place in this list is its number on the wire.
using Note = std::variant<Identity, Enrol, Withdraw, Expect, Enrolled, Refuse, OpenDoor, Door,
                          Introduce, Beat, Join, Joined, Unknown>;

inline constexpr std::size_t note_limit = 16384;

std::vector<std::byte> encode(const Note& note);
/// Throws ProtocolError unless the bytes are one note, whose values make sense.
Note decode_note(std::span<const std::byte> bytes);

}  // namespace tailrace::detail::net

#pragma once

// What the host of a meeting point knows: which ends have enrolled, and through which guest. It
// introduces them, and has no part in their links, so they outlive it. Not thread-safe.

#include <functional>
#include <map>
#include <optional>

#include "link/net/notes.hpp"
#include "link/rendezvous.hpp"

namespace tailrace::detail::net {

ChannelShape shape_of(const Party& party);

class Roster {
 public:
  /// The host's own node is a guest like any other, but is reached at the meeting point itself.
  static constexpr std::uint64_t host = 0;
  using Tell = std::function<void(std::uint64_t guest, Note note)>;

  explicit Roster(Tell tell) : tell_(std::move(tell)) {}

  /// Throws ProtocolError for a note that no guest should send.
  void hear(std::uint64_t guest, const Note& note);
  void forget(std::uint64_t guest);
  /// Why the end cannot join those that have enrolled, or "".
  std::string objection(const Party& party) const;

 private:
  struct Entry {
    Party party;
    std::uint64_t guest = 0;
  };
  struct Entrance {
    std::optional<std::vector<std::string>> places;
    std::vector<std::pair<std::uint64_t, std::uint64_t>> waiting;  ///< Diallers and dialled.
  };

  void enrol(std::uint64_t guest, const Party& party);
  void match(const Entry& sender, const Entry& receiver);
  void send_callers(Entrance& entrance);

  Tell tell_;
  std::map<std::uint64_t, Entry> ends_;
  std::map<std::uint64_t, Entrance> doors_;
};

}  // namespace tailrace::detail::net

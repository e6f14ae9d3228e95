#pragma once

// What crosses a wire between a supervisor and its parent in the tree.

#include <variant>

#include "cluster/wires.hpp"

namespace tailrace::detail::tree {

/// What a host says to a broadcast that asks, or all of a subtree's hosts put together.
struct Answer {
  std::uint64_t question = 0;  ///< The broadcast's number.
  std::string complaint{};     ///< Any one of theirs.
  std::uint64_t highest = 0;
  std::uint64_t lowest = ~std::uint64_t{0};

  bool operator==(const Answer&) const = default;
};

/// From a child: first to attach, and then whenever any of it changes.
struct Standing {
  std::uint64_t run = 0;
  Rank rank = 0;
  std::uint64_t own = 0;           ///< It has every broadcast up to this one,
  std::uint64_t acknowledged = 0;  ///< and all below it have every one up to this.
  bool hears_multicast = false;
  std::uint64_t broadcasts_before = 0;
  std::vector<Answer> answers{};  ///< To the open questions that its whole subtree has answered.
  std::vector<Rank> gained{};     ///< Hosts that are now reached through it, or by a new way.
  std::vector<Rank> lost{};
};

/// The first answer to a Standing.
struct Adopted {};

/// Numbered from 1.
struct Broadcast {
  std::uint64_t number = 0;
  std::uint64_t stable = 0;  ///< Every host has all up to this one, so none need keep them.
  std::vector<std::uint64_t> questions{};  ///< Those that are open, this one among them if it asks.
  std::string payload{};
};

/// To the root, numbered from 1 for each host, and kept by that host until it has a Receipt.
struct Report {
  Rank from = 0;
  std::uint64_t number = 0;
  std::string payload{};
};

struct Receipt {
  Rank to = 0;
  std::uint64_t number = 0;
  bool resend = false;  ///< The way to the root has changed, so later ones may have been lost.
};

/// From the root to one host. It is lost if the way there is broken.
struct Letter {
  Rank to = 0;
  std::string payload{};
};

/// The root has given the host up.
struct Expel {
  Rank to = 0;
};

/// For the neighbour itself.
struct Note {
  std::string payload{};
};

/// To the root, from a host that is not in the tree yet, on a wire of its own.
struct Knock {
  std::string payload{};
};

using Frame =
    std::variant<Standing, Adopted, Broadcast, Report, Receipt, Letter, Expel, Note, Knock>;

Wires::Bytes encode(const Frame& frame);
/// Throws Error if the bytes are malformed.
Frame decode(std::string_view bytes);

}  // namespace tailrace::detail::tree

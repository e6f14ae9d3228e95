#pragma once

// What the ranks of a reorg must agree on, and the notes that they send each other.

#include <optional>
#include <string>
#include <tailrace/message.hpp>
#include <tailrace/reorg.hpp>

#include "reorg/spread.hpp"

namespace tailrace::detail::reorg {

/// The most ranks on one side.
inline constexpr std::size_t rank_limit = std::size_t{1} << 20U;
inline constexpr std::uint32_t buffer_limit = 1024;

constexpr std::size_t index_of(Side side) noexcept { return side == Side::sending ? 0 : 1; }
constexpr Side opposite(Side side) noexcept {
  return side == Side::sending ? Side::receiving : Side::sending;
}
constexpr std::string_view to_string(Side side) noexcept {
  return side == Side::sending ? "sending" : "receiving";
}

/// One T for each side.
template <class T>
struct BySide {
  T& operator[](Side side) noexcept { return both[index_of(side)]; }
  const T& operator[](Side side) const noexcept { return both[index_of(side)]; }

  std::array<T, 2> both{};
};
inline constexpr std::array both_sides{Side::sending, Side::receiving};

// A *member* is a rank as its peers address it: its rank in the group that holds both sides or, in
// a pipeline of two groups, a number made of its side and rank.

constexpr int pipeline_member(Side side, std::size_t rank) noexcept {
  return static_cast<int>(2 * rank + index_of(side));
}
constexpr Side side_of_member(int member) noexcept {
  return member % 2 == 0 ? Side::sending : Side::receiving;
}

struct Terms {
  std::string element;
  std::size_t element_size = 0;
  bool static_only = false;
  /// A side of a pipeline learns the other when it connects.
  BySide<std::optional<Spread>> spreads;
  /// A checksum of who is on which side, for a reorg within one group.
  std::uint64_t roster = 0;

  Shape shape() const noexcept;
  /// Why the two cannot work together, or "". The names are of whose terms they are.
  std::string disagreement(const std::string& name, const Terms& other,
                           const std::string& others_name) const;
};

/// As in "128 x 8".
std::string describe(const Shape& shape, std::size_t dimensions);

/// In Header::index.
enum class Note : std::uint32_t {
  hello,
  share,   ///< The sender's whole buffer, lent. The frame is the number of the transfer.
  chunk,   ///< The next window of that transfer, packed.
  credit,  ///< The frame says how many shares and chunks the receiver has done with, in all.
  end,     ///< The sender has put its last.
  bye,     ///< The receiver has done with all before that.
  abort,   ///< The frame is a Status, and the parts say why.
};

/// Two members are connected once each has heard its own number echoed.
struct Hello {
  std::uint64_t number = 0;  ///< New for each connection of a member.
  std::uint64_t echo = 0;    ///< The peer's, as last heard.
  std::string node;
  std::uint32_t buffers = 0;        ///< In its sending set.
  BySide<std::uint64_t> staging{};  ///< For each peer.
  Terms terms;
};

// Neither takes any room in a pool.
Message encode(const Hello& hello);
Message encode_abort(Status status, std::string_view reason);
/// Throws Error if it makes no sense.
Hello decode_hello(const Message& message);
/// The bytes of all its parts.
std::string text_of(const Message& message);

inline Message plain_note(Note note, std::uint64_t frame = 0, Buffer payload = {}) noexcept {
  return {{.frame = frame, .index = static_cast<std::uint32_t>(note)}, std::move(payload)};
}

}  // namespace tailrace::detail::reorg

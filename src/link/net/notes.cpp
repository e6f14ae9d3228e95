#include "link/net/notes.hpp"

#include "link/net/wire.hpp"
#include "link/protocol_error.hpp"
#include "link/terms.hpp"
#include "message/sieve.hpp"
#include "os/text.hpp"

namespace tailrace::detail::net {
namespace {

/// Calls `io` with each field in its order on the wire.
template <class Io, class T>
void each_field(Io& io, T& note) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Party>) {
    io(note.end, note.channel, note.node, note.pattern, note.receivers, note.index, note.sends,
       note.on_loopback, note.window, note.at_least_once, note.overflow, note.follows_stalls,
       note.memory, note.host, note.filter);
  } else if constexpr (std::is_same_v<Plain, Filter> || std::is_same_v<Plain, Join>) {
    auto& [a, b, c, d, e] = note;
    io(a, b, c, d, e);
  } else if constexpr (std::is_same_v<Plain, Introduce>) {
    io(note.end, note.peer, note.places);
  } else if constexpr (std::is_same_v<Plain, Identity> || std::is_same_v<Plain, Expect> ||
                       std::is_same_v<Plain, Refuse>) {
    auto& [a, b] = note;
    io(a, b);
  } else if constexpr (!std::is_empty_v<Plain>) {
    auto& [only] = note;
    io(only);
  }
}

template <class T>
concept Listed = requires(T list) { list.resize(0); };

struct NoteWriter {
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (write(fields), ...);
  }

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      const auto raw = std::as_bytes(std::span(&value, 1));
      for (const std::byte byte : raw) bytes.push_back(byte);
    } else if constexpr (Listed<T>) {
      write(static_cast<std::uint16_t>(value.size()));
      for (const auto& item : value) write(item);
    } else {
      each_field(*this, value);
    }
  }

  std::vector<std::byte> bytes;
};

struct NoteReader {
  template <class... Fields>
  void operator()(Fields&... fields) {
    (read(fields), ...);
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_integral_v<T>) {
      if (left.size() < sizeof value) throw ProtocolError("it sent a short note");
      value = static_cast<T>(
          record_at<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>(left.data()));
      left = left.subspan(sizeof value);
    } else if constexpr (Listed<T>) {
      std::uint16_t count = 0;
      read(count);
      if (count > left.size()) throw ProtocolError("it sent a short note");
      value.resize(count);
      for (auto& item : value) read(item);
    } else {
      each_field(*this, value);
      check(value);
    }
  }

  static void check(Party& party) {
    constexpr std::size_t name_limit = 256;
    if (party.pattern > static_cast<std::uint8_t>(Pattern::pair) ||
        party.overflow > static_cast<std::uint8_t>(Overflow::drop_oldest) ||
        party.channel.size() > name_limit || party.node.size() > name_limit ||
        !filter_fault(party.filter).empty()) {
      throw ProtocolError("it described an end that cannot be");
    }
    party.node = text::printable(party.node);
  }
  static void check(Join& join) {
    if (join.rail >= rail_limit) throw ProtocolError("it has too many rails");
  }
  static void check(const auto& other) {
    if constexpr (requires { other.places; }) {
      if (other.places.size() > rail_limit) throw ProtocolError("it has too many rails");
    }
  }

  std::span<const std::byte> left;
};

template <std::size_t Index = 0>
Note blank_note(std::size_t number) {
  if constexpr (Index == std::variant_size_v<Note>) {
    throw ProtocolError("it sent an unknown note");
  } else {
    return number == Index ? Note(std::in_place_index<Index>) : blank_note<Index + 1>(number);
  }
}

}  // namespace

std::vector<std::byte> encode(const Note& note) {
  NoteWriter writer;
  writer.write(static_cast<std::uint8_t>(note.index()));
  std::visit([&](const auto& fields) { writer.write(fields); }, note);
  return std::move(writer.bytes);
}

Note decode_note(std::span<const std::byte> bytes) {
  NoteReader reader{bytes};
  std::uint8_t number = 0;
  reader.read(number);
  Note note = blank_note(number);
  std::visit([&](auto& fields) { reader.read(fields); }, note);
  if (!reader.left.empty()) throw ProtocolError("it sent an overlong note");
  return note;
}

}  // namespace tailrace::detail::net

#include "cluster/line.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <span>

#include "cluster/codec.hpp"
#include "os/socket.hpp"

namespace tailrace::detail {
namespace {

// A packet is one of these marks, then a piece of the message's bytes.
constexpr char more_follows = '+';
constexpr char last_piece = '.';
constexpr std::size_t piece_bytes = os::packet_byte_limit / 2;

/// Far above any real message: it only keeps a faulty peer from using up our memory.
constexpr std::size_t message_byte_limit = std::size_t{256} << 20U;

/// In every version, the first message starts with a bracket and the version's number.
void check_greeting(const std::string& greeting) {
  const std::string version =
      greeting.empty() ? "" : greeting.substr(1, greeting.find_first_not_of("0123456789", 1) - 1);
  if (version == std::to_string(line_version)) return;
  throw Error(fmt::format(
      "the device program and its supervisor come from different versions of Tailrace (line "
      "version {} here, {} there); build both against the same one",
      line_version, version.empty() ? "unknown" : version));
}

}  // namespace

void Line::send(const Order& order, int attachment) { send_bytes(encode(order), attachment); }

void Line::send(const Answer& answer) { send_bytes(encode(answer)); }

void Line::send_bytes(const std::string& bytes, int attachment) {
  if (!std::exchange(greeted_, true))
    outgoing_.push_back({fmt::format("{}[{}]", last_piece, line_version)});
  for (std::size_t at = 0; at < bytes.size(); at += piece_bytes) {
    const bool last = bytes.size() - at <= piece_bytes;
    outgoing_.push_back({(last ? last_piece : more_follows) + bytes.substr(at, piece_bytes),
                         last ? attachment : -1});
  }
  flush();
}

bool Line::flush() {
  while (!outgoing_.empty()) {
    const Piece& piece = outgoing_.front();
    const std::span<const int> descriptors(&piece.attachment, piece.attachment < 0 ? 0 : 1);
    switch (os::send_packet(socket_, std::as_bytes(std::span(piece.bytes)), descriptors)) {
      case os::Io::done: outgoing_.pop_front(); break;
      case os::Io::hung_up: outgoing_.clear(); break;
      case os::Io::again:
      case os::Io::no_descriptors: return false;
    }
  }
  return true;
}

std::optional<std::string> Line::receive_bytes() {
  std::optional<std::string> bytes = receive_pieces();
  if (!bytes || std::exchange(heard_greeting_, true)) return bytes;
  check_greeting(*bytes);
  return receive_pieces();
}

std::optional<std::string> Line::receive_pieces() {
  os::Packet packet;
  while (!hung_up_) {
    const os::Io result = os::receive_packet(socket_, packet);
    if (result == os::Io::no_descriptors) {
      throw os::SystemError("cannot receive between a device and its supervisor", EMFILE);
    }
    hung_up_ = result == os::Io::hung_up;
    if (result != os::Io::done) break;

    const std::string_view bytes(reinterpret_cast<const char*>(packet.bytes.data()),
                                 packet.bytes.size());
    if ((bytes[0] != more_follows && bytes[0] != last_piece) ||
        incoming_.size() > message_byte_limit) {
      incoming_.clear();
      throw Error("a malformed packet came between a device and its supervisor");
    }
    incoming_ += bytes.substr(1);
    if (bytes[0] == last_piece) {
      // It stays until it is taken, which may be after later orders have been read.
      if (!packet.descriptors.empty()) attachment_ = std::move(packet.descriptors[0]);
      return std::exchange(incoming_, {});
    }
  }
  return std::nullopt;
}

std::optional<Order> Line::receive_order() {
  const std::optional<std::string> text = receive_bytes();
  if (!text) return std::nullopt;
  return decode_order(*text);
}

std::optional<Answer> Line::receive_answer() {
  const std::optional<std::string> text = receive_bytes();
  if (!text) return std::nullopt;
  return decode_answer(*text);
}

}  // namespace tailrace::detail

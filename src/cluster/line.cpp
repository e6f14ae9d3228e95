#include "cluster/line.hpp"

#include <cerrno>
#include <span>

#include "cluster/codec.hpp"
#include "os/socket.hpp"

namespace tailrace::detail {
namespace {

// A packet is one of these marks, then a piece of the message's text.
constexpr char more_follows = '+';
constexpr char last_piece = '.';
constexpr std::size_t piece_bytes = os::packet_byte_limit / 2;

/// Far above any real message: it only keeps a faulty peer from using up our memory.
constexpr std::size_t message_byte_limit = std::size_t{256} << 20U;

}  // namespace

void Line::send(const Order& order, int attachment) { send_text(encode(order), attachment); }

void Line::send(const Answer& answer) { send_text(encode(answer), -1); }

void Line::send_text(const std::string& text, int attachment) {
  for (std::size_t at = 0; at < text.size(); at += piece_bytes) {
    const bool last = text.size() - at <= piece_bytes;
    outgoing_.push_back({(last ? last_piece : more_follows) + text.substr(at, piece_bytes),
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

std::optional<std::string> Line::receive_text() {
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
  const std::optional<std::string> text = receive_text();
  if (!text) return std::nullopt;
  return decode_order(*text);
}

std::optional<Answer> Line::receive_answer() {
  const std::optional<std::string> text = receive_text();
  if (!text) return std::nullopt;
  return decode_answer(*text);
}

}  // namespace tailrace::detail

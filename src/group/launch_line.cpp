#include "group/launch_line.hpp"

#include <cstring>

namespace tailrace::detail {
namespace {

/// A note's text follows this.
struct NoteHead {
  static constexpr std::uint16_t version = 0x7401;

  std::uint16_t magic;
  std::uint16_t kind;
  std::int32_t rank;
  std::uint64_t number;
};

}  // namespace

void LaunchLine::send(const LaunchNote& note) {
  const NoteHead head{NoteHead::version, static_cast<std::uint16_t>(note.kind), note.rank,
                      note.number};
  outgoing_.push_back(std::string(reinterpret_cast<const char*>(&head), sizeof head) + note.text);
  flush();
}

void LaunchLine::flush() {
  for (; !outgoing_.empty(); outgoing_.pop_front()) {
    const os::Io outcome = os::send_packet(socket_, std::as_bytes(std::span(outgoing_.front())));
    if (outcome != os::Io::done && outcome != os::Io::hung_up) return;
  }
}

std::optional<LaunchNote> LaunchLine::receive() {
  for (os::Packet packet;;) {
    const os::Io outcome = os::receive_packet(socket_, packet);
    hung_up_ = hung_up_ || outcome == os::Io::hung_up;
    if (outcome != os::Io::done) return std::nullopt;
    NoteHead head{};
    if (packet.bytes.size() < sizeof head) continue;
    std::memcpy(&head, packet.bytes.data(), sizeof head);
    if (head.magic != NoteHead::version) continue;
    return LaunchNote{static_cast<LaunchNote::Kind>(head.kind), head.rank, head.number,
                      std::string(reinterpret_cast<const char*>(packet.bytes.data()) + sizeof head,
                                  packet.bytes.size() - sizeof head)};
  }
}

}  // namespace tailrace::detail

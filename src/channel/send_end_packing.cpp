// The part of a SendEnd that compresses. It does so with no lock held, once for all receivers.

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"
#include "message/packing.hpp"

namespace tailrace::detail {
namespace {

/// Packs parts of a message in place, and puts them back as they were unless the message has gone.
class PackedParts {
 public:
  explicit PackedParts(Message& message) : message_(message) {}
  PackedParts(const PackedParts&) = delete;
  PackedParts& operator=(const PackedParts&) = delete;
  ~PackedParts() {
    if (message_.empty()) return;
    for (auto& [index, original] : originals_) {
      if (original.empty()) continue;
      Part& part = message_[index];
      part.payload = std::move(original);
      part.header.encoding = Encoding::none;
      part.header.flags &= ~flag::packed;
    }
  }

  void choose(std::size_t index) { originals_.emplace_back(index, Buffer()); }
  bool none_chosen() const noexcept { return originals_.empty(); }

  void pack_chosen(NodeCore& node, Compression compression) {
    for (auto& [index, original] : originals_) {
      Part& part = message_[index];
      Buffer room = find_room(node, compression.codec, part.payload.size());
      if (room.empty() || pack(part, compression, room) != Shrunk::yes) continue;
      original = std::move(room);
    }
  }

  /// For a node with a heap pool: the least that its shared pool must have for another try.
  std::size_t room_to_copy(const NodeCore& node) const {
    std::size_t room = 0;
    const auto add = [&](const Buffer& payload) {
      room += payload.size() > inline_limit ? payload.size() : 0;
    };
    for (const Part& part : message_) {
      if (node.owns(part.payload)) add(part.payload);
    }
    // The copy of a packed part does not outlast this try.
    for (const auto& [index, original] : originals_) {
      const Buffer& payload = message_[index].payload;
      if (!original.empty() && !node.owns(payload)) add(payload);
    }
    return room;
  }

 private:
  /// It never waits: the memory might be the caller's own, and come back only after this send.
  static Buffer find_room(NodeCore& node, Encoding codec, std::size_t size) {
    const std::size_t wanted = room_to_pack(codec, size);
    const auto spare = [&] { return node.memory() - node.pool().allocated(); };
    if (spare() < wanted) node.collect_returns();
    const std::size_t room = std::min(wanted, spare());
    if (room < wanted && codec != Encoding::zstd) return {};
    return std::move(*node.allocate(room, Deadline::immediate()));
  }

  Message& message_;
  std::vector<std::pair<std::size_t, Buffer>> originals_;
};

}  // namespace

/// Locked. Whether compressing now would probably be for nothing. A message that has just been
/// turned away is known by its payload; any other is taken to shrink as the last one did.
bool SendEnd::expects_no_room(const Message& message, const void* payload) {
  if (at_least_once_) tend_locked();
  if (!turned_away_ || payload != turned_away_payload_) {
    router_.note_turned_away(message, Demand::of(message), packing_ratio_);
    turned_away_payload_ = nullptr;
  }
  turned_away_ = !router_.has_room_again(false, false);
  update_descriptor();
  return turned_away_;
}

Result<> SendEnd::send_packed(Message& message, Deadline deadline) {
  PackedParts parts(message);
  const void* payload = nullptr;
  std::unique_lock lock(lock_);
  if (closed_ || ending_) return Status::closed;
  for (std::size_t index = 0; index < message.size(); ++index) {
    const Part& part = message[index];
    if (!is_packable(part) || !router_.wants(part.header)) continue;
    parts.choose(index);
    payload = BufferAccess::data(part.payload);
  }
  if (!parts.none_chosen() && deadline.is_immediate() && expects_no_room(message, payload)) {
    ++stats_.stalls;
    last_frame_ = message[0].header.frame;
    return must_complain() ? next_complaint() : Result<>(Status::would_block);
  }
  const auto uncopied = uncopied_;
  lock.unlock();
  if (parts.none_chosen()) return send_as_it_is(message, deadline);

  const std::size_t before = message.payload_bytes();
  if (deadline.is_immediate() && uncopied.payload == payload && uncopied.bytes == before &&
      node_->shared_spare() < uncopied.room) {
    return {Status::would_block, "the shared pool still has no room for a copy of the message"};
  }
  parts.pack_chosen(*node_, compression_);
  const std::size_t after = message.payload_bytes();
  Result<> sent = send_as_it_is(message, deadline);
  // A lack of memory comes with a reason, and a lack of credit with none.
  const bool lacks_memory = sent.status() == Status::would_block && !node_->pool().shared() &&
                            sent.reason() != to_string(Status::would_block);
  lock.lock();
  uncopied_ = {};
  if (lacks_memory) uncopied_ = {payload, before, parts.room_to_copy(*node_)};
  packing_ratio_ = static_cast<double>(after) / static_cast<double>(before);
  turned_away_payload_ = sent ? nullptr : payload;
  stats_.bytes += sent ? before - after : 0;
  stats_.bytes_saved += sent ? before - after : 0;
  lock.unlock();
  return sent;
}

}  // namespace tailrace::detail

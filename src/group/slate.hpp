#pragma once

// One cache line that two ranks of a group share, for messages and roll calls of up to 8 bytes. A
// reply goes back in the line that brought the question, so each crosses between the cores once,
// where a link's slot crosses twice. A slate only ever spares a frame: what does not fit, or finds
// no room, goes by the link. Each word has one writer, and any value in it is harmless, so either
// rank may die at any instruction. The mesh's lock guards each end.
//
// A slate wakes nobody. [nudge] A rank that will wait without watching it says so, and then looks
// once more; its partner writes, and then looks at that, and sends a nudge by the link. All four
// accesses are in one order, so at least one of them sees the other.

#include <array>
#include <atomic>

#include "group/frames.hpp"

namespace tailrace::detail {

class Slate {
 public:
  static constexpr std::size_t most_bytes = 8;
  static constexpr int most_root = 127;
  using Bytes = std::array<std::byte, most_bytes>;

  /// Up to most_bytes.
  static void copy(std::byte* to, const std::byte* from, std::size_t length) noexcept {
    if (length >= most_bytes) {
      std::memcpy(to, from, most_bytes);
    } else if (length == 4) {
      std::memcpy(to, from, 4);
    } else {
      for (std::size_t at = 0; at < length; ++at) to[at] = from[at];
    }
  }

  struct Entry {
    bool is_roll;
    std::uint8_t size;
    std::uint8_t root;
    /// A roll call's signature; or, for a message, how many its sender had sent before it.
    std::uint16_t mark;
    std::uint32_t index;  ///< A collective's number, or a tag.
    alignas(8) Bytes bytes;
  };

 private:
  struct Half {
    /// From the top: 12 bits about each entry, then how many it has read and written, modulo 16.
    std::atomic<std::uint32_t> control;
    std::array<std::uint16_t, 2> marks;
    std::array<std::uint32_t, 2> indices;
    std::array<Bytes, 2> bytes;
  };
  struct alignas(128) Wishes {
    std::atomic<std::uint64_t> awaits_below;  ///< Collectives that need a nudge.
    std::atomic<std::uint32_t> watching;      ///< No receive needs one.
    std::atomic<std::uint32_t> present;
  };
  struct Shared {
    std::array<Half, 2> halves;
    std::array<Wishes, 2> wishes;
  };
  static_assert(sizeof(Half) == 32 && sizeof(Shared) == 384);

 public:
  static constexpr std::size_t size = sizeof(Shared);

  /// The `maker` has zeroed the memory, and lends it to the other.
  Slate(Buffer memory, bool maker) noexcept
      : memory_(std::move(memory)),
        own_(shared().halves[maker ? 0 : 1]),
        other_(shared().halves[maker ? 1 : 0]),
        own_wishes_(shared().wishes[maker ? 0 : 1]),
        others_wishes_(shared().wishes[maker ? 1 : 0]) {
    if (!maker) own_wishes_.present = 1;
  }

  /// Returns false if there is no room. Otherwise ask whether it needs a nudge.
  bool write(const Entry& entry) noexcept {
    if (room_ == 0 && !find_room()) return false;
    const unsigned at = written_ % 2;
    own_.marks[at] = entry.mark;
    own_.indices[at] = entry.index;
    own_.bytes[at] = entry.bytes;
    const unsigned shape = (entry.is_roll ? 1U : 0U) | entry.size << 1U | entry.root << 5U;
    shapes_ = (shapes_ & ~(0xfffU << (8 + 12 * at))) | shape << (8 + 12 * at);
    written_ = (written_ + 1) % 16;
    --room_;
    publish();
    return true;
  }
  bool partner_watches() const noexcept { return others_wishes_.watching.load() != 0; }  // [nudge]
  bool partner_awaits(std::uint64_t collective) const noexcept {
    return collective < others_wishes_.awaits_below.load();  // [nudge]
  }

  bool has_entry() noexcept {
    heard_ = other_.control.load();  // [control] [nudge]
    return heard_ % 16 != read_;
  }
  /// After has_entry().
  Entry peek() const noexcept {
    const unsigned at = read_ % 2;
    const unsigned shape = heard_ >> (8 + 12 * at);
    return {(shape & 1U) != 0,
            static_cast<std::uint8_t>(std::min<std::size_t>(shape >> 1U & 15U, most_bytes)),
            static_cast<std::uint8_t>(shape >> 5U & 127U),
            other_.marks[at],
            other_.indices[at],
            other_.bytes[at]};
  }
  /// The partner learns of it with this rank's next entry.
  void pass() noexcept {
    read_ = (read_ + 1) % 16;
    if (proven_) room_ = room_by(heard_);
  }

  // After asking for nudges, look once more.

  void await(std::uint64_t collective) noexcept {
    if (collective >= awaits_below_) own_wishes_.awaits_below = awaits_below_ = collective + 1;
  }
  void watch(bool watching) noexcept {
    if (std::exchange(watching_, watching) != watching) own_wishes_.watching = watching ? 1 : 0;
  }

  unsigned misses = 0;  ///< Times in a row that spinning on it was, or would have been, in vain.

 private:
  Shared& shared() const noexcept { return *reinterpret_cast<Shared*>(bytes_of(memory_).data()); }
  unsigned room_by(std::uint32_t control) const noexcept {
    return 2 - std::min(2U, (written_ - (control >> 4U)) % 16);
  }
  void publish() noexcept {
    read_told_ = read_;
    own_.control.store(shapes_ | read_ << 4U | written_);  // [control] [nudge]
  }
  bool find_room() noexcept {
    // Only a word that comes back shows that the link lent the memory, and did not copy it.
    if (!proven_ && others_wishes_.present == 0) return false;
    if (!std::exchange(proven_, true)) own_wishes_.present = 1;
    room_ = room_by(other_.control.load());  // [control]
    // Or two that are both full would stay so.
    if (room_ == 0 && read_told_ != read_) publish();
    return room_ != 0;
  }

  const Buffer memory_;
  Half& own_;
  const Half& other_;
  Wishes& own_wishes_;
  const Wishes& others_wishes_;
  unsigned written_ = 0, read_ = 0, read_told_ = 0, room_ = 0;
  std::uint32_t shapes_ = 0, heard_ = 0;
  std::uint64_t awaits_below_ = 0;
  bool watching_ = false;
  bool proven_ = false;
};

}  // namespace tailrace::detail

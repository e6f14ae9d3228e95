#pragma once

// Parts to slots and back. A peer can rewrite a slot at any moment, so each field is copied out
// once, and then checked.

#include <algorithm>
#include <bit>
#include <cstring>
#include <tailrace/error.hpp>

#include "link/local/layout.hpp"
#include "link/protocol_error.hpp"
#include "memory/small_block.hpp"
#include "memory/small_copy.hpp"
#include "message/access.hpp"
#include "message/packing.hpp"

namespace tailrace::detail {

/// Consecutive slots of a ring, or of the overflow area.
class SlotRun {
 public:
  template <std::size_t Count>
  SlotRun(std::array<Slot, Count>& slots, std::uint64_t first)
      : slots_(slots.data()), mask_(Count - 1), first_(first) {}
  explicit SlotRun(Slot* slots) : slots_(slots), mask_(~std::size_t{0}), first_(0) {}
  Slot& operator[](std::size_t index) const noexcept { return slots_[(first_ + index) & mask_]; }

 private:
  Slot* slots_;
  std::size_t mask_;
  std::uint64_t first_;
};

/// How many slots ahead the ends of a stream fetch, to hide the trip between their cores.
inline constexpr std::size_t prefetch_distance = 16;

inline void prefetch_for_reading(const Slot& slot) noexcept {
  __builtin_prefetch(&slot);
  __builtin_prefetch(&slot.body.back());
}

inline void prefetch_line_for_writing(const void* address) noexcept {
#if defined(__x86_64__)
  // The builtin gives a plain prefetch unless the compiler is told of a newer processor.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const std::byte*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

inline void prefetch_for_writing(const Slot& slot) noexcept {
  prefetch_line_for_writing(&slot.body.front());
  prefetch_line_for_writing(&slot.body.back());
}

template <class T>
T snapshot(const void* shared) noexcept {
  T copy;
  std::memcpy(&copy, shared, sizeof copy);
  asm("" : "+m"(copy));  // Or the compiler may read the shared bytes again after the checks.
  return copy;
}

/// The fields that say how to read a slot, in one load.
struct SlotShape {
  explicit SlotShape(const Slot& slot) noexcept {
    static_assert(offsetof(Slot, head) + offsetof(SlotHead, more) == 24 && sizeof(SlotHead) == 30);
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(&word, reinterpret_cast<const std::byte*>(&slot) + 24, sizeof word);
    asm("" : "+r"(word));  // As in snapshot().
  }
  std::uint16_t more() const noexcept { return static_cast<std::uint16_t>(word); }
  SlotForm form() const noexcept { return static_cast<SlotForm>(word >> 16U & 3U); }
  std::uint8_t encoding() const noexcept { return word >> 18U & 3U; }
  bool has(std::uint8_t bit) const noexcept { return (word >> 20U & bit) != 0; }
  std::size_t length() const noexcept { return word >> 24U & 0xffU; }
  std::uint32_t type() const noexcept { return static_cast<std::uint32_t>(word >> 32U); }

  bool is_inline_part() const noexcept {
    return form() == SlotForm::inlined && length() <= inline_limit &&
           encoding() <= static_cast<std::uint8_t>(Encoding::lz4);
  }

  /// Whether the slot is a whole message of one inline part, which is not encoded.
  bool is_plain() const noexcept { return (word & 0xfffffU) == 0 && length() <= inline_limit; }

  std::uint64_t word = 0;
};

/// `length` is that of an inline payload, and `more` the number of slots that follow.
inline void write_head(Slot& slot, const Header& header, bool writable, SlotForm form,
                       std::size_t length, std::size_t more) noexcept {
  slot.head.kind = header.kind;
  slot.head.source = header.source;
  slot.head.frame = header.frame;
  slot.head.index = header.index;
  slot.head.flags = header.flags;
  const std::uint64_t bits =
      (header.last ? slot_bit::last : 0U) | (writable ? slot_bit::writable : 0U);
  const std::uint64_t shape =
      more | static_cast<std::uint64_t>(form) << 16U |
      std::min<std::uint64_t>(static_cast<std::uint64_t>(header.encoding), 3) << 18U | bits << 20U |
      length << 24U | std::uint64_t{header.type} << 32U;
  std::memcpy(reinterpret_cast<std::byte*>(&slot) + 24, &shape, sizeof shape);
}

[[gnu::always_inline]] inline void write_inline_part(Slot& slot, const Part& part,
                                                     std::size_t more) noexcept {
  const std::size_t size = part.payload.size();
  const bool writable = part.payload.writable();
  copy_small(slot.body.data(), BufferAccess::data(part.payload), size);
  write_head(slot, part.header, writable, SlotForm::inlined, size, more);
}

/// Writes a message's slots, all but their sequence numbers. `lend(part)` takes the payload of a
/// part that is too large to go inline, and returns its SlotLoan.
template <class Lend>
void write_slots(SlotRun run, Message& message, std::size_t slots, Lend lend) {
  std::size_t at = 0;
  for (Part& part : message) {
    Slot& slot = run[at++];
    if (part.payload.size() <= inline_limit) {
      write_inline_part(slot, part, slots - at);
    } else {
      const bool writable = part.payload.writable();
      if (is_packed(part.header)) {
        const std::size_t room = room_to_unpack(part.header.encoding, part.payload.view());
        std::memcpy(slot.body.data() + sizeof(SlotLoan), &room, sizeof room);
      }
      const SlotLoan loan = lend(part);
      std::memcpy(slot.body.data(), &loan, sizeof loan);
      write_head(slot, part.header, writable, SlotForm::lent, 0, slots - at);
    }
    if (part.header.user.empty()) continue;
    Slot& extra = run[at++];
    const auto user = part.header.user.view();
    copy_small(extra.body.data(), user.data(), user.size());
    write_head(extra, part.header, false, SlotForm::user, user.size(), slots - at);
  }
}

inline void read_header(SlotShape shape, const Slot& slot, Header& header) noexcept {
  header.source = slot.head.source;
  header.frame = slot.head.frame;
  header.index = slot.head.index;
  header.last = shape.has(slot_bit::last);
  header.kind = slot.head.kind;
  header.flags = slot.head.flags;
  header.encoding = static_cast<Encoding>(shape.encoding());
  header.type = shape.type();
}

/// Fills an empty part from a slot whose shape is_inline_part().
[[gnu::always_inline]] inline void read_inline_part(SlotShape shape, const Slot& slot,
                                                    SmallBlock& block, Part& part) noexcept {
  copy_small(block.fill(part.payload, shape.length(), shape.has(slot_bit::writable)),
             slot.body.data(), shape.length());
  read_header(shape, slot, part.header);
}

/// Fills an empty part from a slot. `borrow(loan, writable)` returns the payload of a lent one.
template <class Borrow>
void read_part(SlotShape shape, const Slot& slot, Part& part, Borrow& borrow) {
  if (shape.is_inline_part()) {
    return read_inline_part(shape, slot, *SmallBlock::Cache::take(), part);
  }
  if (shape.encoding() > static_cast<std::uint8_t>(Encoding::lz4)) {
    throw ProtocolError("it sent a part with an unknown encoding");
  }
  if (shape.form() != SlotForm::lent) throw ProtocolError("it sent a malformed part");
  read_header(shape, slot, part.header);
  part.payload = borrow(snapshot<SlotLoan>(slot.body.data()), shape.has(slot_bit::writable));
}

/// Where the slots of one message are.
struct MessageSlots {
  SlotRun run;
  std::size_t count;
  std::size_t in_ring;

  static MessageSlots at(LinkPage& page, std::uint64_t position) {
    const SlotRun run(page.ring, position);
    const SlotShape shape(run[0]);
    const std::size_t count = std::size_t{shape.more()} + 1;
    if (shape.form() == SlotForm::overflow) return {SlotRun(page.overflow, 0), count, 1};
    if (count > LinkPage::longest_in_ring) throw ProtocolError("it sent an overlong message");
    return {run, count, count};
  }

  /// What the sender says that its packed parts need.
  std::size_t room_wanted() const noexcept {
    std::size_t room = 0;
    for (std::size_t at = 0; at < count; ++at) {
      const Slot& slot = run[at];
      const SlotShape shape(slot);
      if ((slot.head.flags & flag::packed) == 0 || shape.encoding() == 0) continue;
      if (shape.is_inline_part()) {
        room += room_to_unpack(static_cast<Encoding>(shape.encoding()),
                               {slot.body.data(), shape.length()});
      } else if (shape.form() == SlotForm::lent) {
        room += snapshot<std::size_t>(slot.body.data() + sizeof(SlotLoan));
      }
    }
    return room;
  }
};

/// Private memory for a message's slots, which its sender may be writing over.
class SlotCopy {
 public:
  /// Valid until the next call.
  MessageSlots of(const MessageSlots& shared) {
    if (shared.count > slots_.size()) slots_ = std::vector<Slot>(shared.count);
    for (std::size_t at = 0; at < shared.count; ++at) {
      std::memcpy(static_cast<void*>(&slots_[at]), &shared.run[at], sizeof(Slot));
    }
    return {SlotRun(slots_.data()), shared.count, shared.in_ring};
  }

 private:
  std::vector<Slot> slots_;
};

template <class Borrow>
void read_slots(const MessageSlots& slots, Message& message, Borrow& borrow) {
  for (std::size_t at = 0; at < slots.count; ++at) {
    const Slot& slot = slots.run[at];
    const SlotShape shape(slot);
    if (shape.form() == SlotForm::user && !message.empty() && shape.length() <= UserBytes::limit) {
      message[message.size() - 1].header.user = UserBytes({slot.body.data(), shape.length()});
      continue;
    }
    if (message.size() == Message::part_limit) throw ProtocolError("it sent too many parts");
    Part part;
    read_part(shape, slot, part, borrow);
    message.add(std::move(part.header), std::move(part.payload));
  }
}

}  // namespace tailrace::detail

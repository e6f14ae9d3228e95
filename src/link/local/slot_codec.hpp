#pragma once

// Parts to slots and back. A peer can rewrite a slot at any moment, so each field is copied out
// once, and then checked.

#include <cstring>
#include <tailrace/error.hpp>

#include "link/local/layout.hpp"
#include "memory/small_block.hpp"
#include "message/access.hpp"

namespace tailrace::detail {

/// A peer sent something that no correct one would.
class ProtocolError : public Error {
 public:
  using Error::Error;
};

/// Consecutive slots of a ring, or of the overflow area.
class SlotRun {
 public:
  template <std::size_t Count>
  SlotRun(std::array<Slot, Count>& slots, std::uint64_t first)
      : slots_(slots.data()), mask_(Count - 1), first_(first) {}
  Slot& operator[](std::size_t index) const noexcept { return slots_[(first_ + index) & mask_]; }

 private:
  Slot* slots_;
  std::size_t mask_;
  std::uint64_t first_;
};

template <class T>
T snapshot(const void* shared) noexcept {
  T copy;
  std::memcpy(&copy, shared, sizeof copy);
  asm("" : "+m"(copy));  // Or the compiler may read the shared bytes again after the checks.
  return copy;
}

/// Copies up to inline_limit bytes without a call, and without touching any beyond them.
inline void copy_small(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  if (size >= 32) {
    std::memcpy(to, from, 32);
    if (size > 64) std::memcpy(to + 32, from + 32, 32);
    std::memcpy(to + size - 32, from + size - 32, 32);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

/// Writes a message's slots, all but their sequence numbers. `lend(part)` takes the payload of a
/// part that is too large to go inline, and returns its SlotLoan.
template <class Lend>
void write_slots(SlotRun run, Message& message, std::size_t slots, Lend lend) {
  std::size_t at = 0;
  for (Part& part : message) {
    const Header& header = part.header;
    const std::size_t size = part.payload.size();
    const bool inlined = size <= inline_limit;
    const auto bits = static_cast<std::uint8_t>(
        (header.last ? slot_bit::last : 0U) | (part.payload.writable() ? slot_bit::writable : 0U));
    Slot& slot = run[at++];
    if (inlined) {
      copy_small(slot.body.data(), BufferAccess::data(part.payload), size);
    } else {
      const SlotLoan loan = lend(part);
      std::memcpy(slot.body.data(), &loan, sizeof loan);
    }
    slot.head = {header.source,
                 header.frame,
                 header.index,
                 header.flags,
                 header.kind,
                 static_cast<std::uint16_t>(slots - at),
                 inlined ? SlotForm::inlined : SlotForm::lent,
                 static_cast<std::uint8_t>(header.encoding),
                 bits,
                 static_cast<std::uint8_t>(inlined ? size : 0)};
    if (header.user.empty()) continue;
    Slot& extra = run[at++];
    const auto user = header.user.view();
    extra.head.form = SlotForm::user;
    extra.head.length = static_cast<std::uint8_t>(user.size());
    copy_small(extra.body.data(), user.data(), user.size());
  }
}

/// Fills an empty part from a slot. `borrow(loan, writable)` returns the payload of a lent one.
template <class Borrow>
void read_part(const SlotHead& head, const Slot& slot, Part& part, Borrow& borrow) {
  if (head.encoding > static_cast<std::uint8_t>(Encoding::lz4)) {
    throw ProtocolError("it sent a part with an unknown encoding");
  }
  part.header.source = head.source;
  part.header.frame = head.frame;
  part.header.index = head.index;
  part.header.last = (head.bits & slot_bit::last) != 0;
  part.header.kind = head.kind;
  part.header.flags = head.flags;
  part.header.encoding = static_cast<Encoding>(head.encoding);
  const bool writable = (head.bits & slot_bit::writable) != 0;
  if (head.form == SlotForm::inlined && head.length <= inline_limit) {
    copy_small(SmallBlock::fill(part.payload, head.length, writable), slot.body.data(),
               head.length);
  } else if (head.form == SlotForm::lent) {
    part.payload = borrow(snapshot<SlotLoan>(slot.body.data()), writable);
  } else {
    throw ProtocolError("it sent a malformed part");
  }
}

/// Where the slots of one message are.
struct MessageSlots {
  SlotRun run;
  std::size_t count;
  std::size_t in_ring;

  static MessageSlots at(LinkPage& page, std::uint64_t position) {
    const SlotRun run(page.ring, position);
    const auto head = snapshot<SlotHead>(&run[0].head);
    const std::size_t count = std::size_t{head.more} + 1;
    if (head.form == SlotForm::overflow) return {SlotRun(page.overflow, 0), count, 1};
    if (count > LinkPage::longest_in_ring) throw ProtocolError("it sent an overlong message");
    return {run, count, count};
  }
};

template <class Borrow>
void read_slots(const MessageSlots& slots, Message& message, Borrow& borrow) {
  for (std::size_t at = 0; at < slots.count; ++at) {
    const Slot& slot = slots.run[at];
    const auto head = snapshot<SlotHead>(&slot.head);
    if (head.form == SlotForm::user && !message.empty() && head.length <= UserBytes::limit) {
      message[message.size() - 1].header.user = UserBytes({slot.body.data(), head.length});
      continue;
    }
    if (message.size() == Message::part_limit) throw ProtocolError("it sent too many parts");
    Part part;
    read_part(head, slot, part, borrow);
    message.add(std::move(part.header), std::move(part.payload));
  }
}

}  // namespace tailrace::detail

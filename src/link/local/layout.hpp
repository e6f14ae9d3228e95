#pragma once

// The memory that the two ends of a local link share. It holds no pointer, starts as zeros, and is
// valid after every single store, so either end may die at any instruction.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "link/number_ring.hpp"
#include "os/mapping.hpp"

namespace tailrace::detail {

enum class SlotForm : std::uint8_t {
  inlined,   ///< The payload is the slot's body.
  lent,      ///< The body starts with a SlotLoan. A packed part's room_to_unpack() follows.
  user,      ///< The body is the user bytes of the part before.
  overflow,  ///< The whole message is in the overflow area.
};

namespace slot_bit {
inline constexpr std::uint8_t last = 1U << 0U;
inline constexpr std::uint8_t writable = 1U << 1U;
}  // namespace slot_bit

struct SlotHead {
  std::uint16_t kind;
  std::uint32_t source;
  std::uint64_t frame;
  std::uint32_t index;
  std::uint32_t flags;
  std::uint16_t more;  ///< In a message's first slot: how many follow.
  SlotForm form : 2;
  std::uint8_t encoding : 2;
  std::uint8_t bits : 4;
  std::uint8_t length;  ///< Of the body, if it is bytes.
  std::uint32_t type;
} __attribute__((packed, aligned(2)));

struct SlotLoan {
  std::uint32_t grant;  ///< Names a segment and its leases, sent earlier on the socket.
  std::uint32_t loan;   ///< What to give back.
  std::uint64_t offset;
  std::uint64_t size;
};

/// Wide enough to tell one lap of the ring from the one before, which is all that a slot can hold.
using Sequence = std::uint16_t;

struct alignas(line_pair) Slot {
  /// Its position in the stream plus one. A message's first slot gets this last of all.
  std::atomic<Sequence> sequence;
  SlotHead head;
  std::array<std::byte, inline_limit> body;
};

static_assert(sizeof(Slot) == 128 && offsetof(Slot, body) == 32);
static_assert(offsetof(Slot, body) + sizeof(SlotLoan) <= 64, "a loan crosses as one cache line");

struct LinkPage {
  static constexpr std::size_t ring_slots = 4096;
  /// A message of more slots than this goes through the overflow area, one such at a time.
  static constexpr std::size_t longest_in_ring = ring_slots / 4;
  static constexpr std::size_t overflow_slots = 2 * Message::part_limit;

  FlowState flow;

  alignas(line_pair) WakeFlag return_wanted;
  /// Not 0 while the owners of all that is on loan can_wait(). Relaxed: it only steers a timer.
  std::atomic<std::uint32_t> returns_can_wait;

  // The receiver writes these, seldom.
  alignas(line_pair) std::atomic<std::uint32_t> closed_in_order;
  /// It could afford this many descriptors in all, counting those that it has been sent.
  std::atomic<std::uint64_t> descriptor_budget;

  alignas(os::page_size) std::array<Slot, ring_slots> ring;
  NumberRing returns;
  NumberRing acknowledgements;
  std::array<Slot, overflow_slots> overflow;  // Costs nothing until it is touched.

  Slot& slot(std::uint64_t position) noexcept {
    Slot* found = &ring[position % ring_slots];
    asm("" : "+r"(found));  // Or GCC keeps the terms of the address in a register each.
    return *found;
  }
};

static_assert(offsetof(LinkPage, ring) == os::page_size && sizeof(LinkPage) == 9'441'280);

/// Maps a link's memory, for as long as the pointer or any alias of it lives.
inline std::shared_ptr<LinkPage> map_link_page(const os::Fd& memory) {
  if (os::sealed_size(memory) != sizeof(LinkPage)) throw Error("its ring has the wrong size");
  const auto mapping =
      std::make_shared<os::Mapping>(os::Mapping::shared(memory, sizeof(LinkPage), true));
  return {mapping, reinterpret_cast<LinkPage*>(mapping->data())};
}

}  // namespace tailrace::detail

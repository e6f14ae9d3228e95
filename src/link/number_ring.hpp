#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "link/flow.hpp"
#include "message/receipt.hpp"

namespace tailrace::detail {

/// Carries 24-bit numbers back to a sender: returned loans, or acknowledged messages. One writer,
/// one reader, and each keeps its own position. The sender never has more than `capacity` out, so
/// the writer never has to wait or even look.
class NumberRing {
 public:
  static constexpr std::uint32_t capacity = 65536;
  static constexpr std::uint32_t number_mask = 0xffffff;

  void push(std::uint32_t& position, std::uint64_t number) noexcept {
    // [number] Releases the writer's last use of whatever the number stands for.
    entries_[position % capacity].store(lap_tag(position) | (number & number_mask),
                                        std::memory_order_release);
    ++position;
  }

  std::optional<std::uint32_t> pop(std::uint32_t& position) const noexcept {
    const std::uint32_t entry = entries_[position % capacity].load(std::memory_order_acquire);
    if ((entry & ~number_mask) != lap_tag(position)) return std::nullopt;  // [number]
    ++position;
    return entry & number_mask;
  }

  const void* address_of(std::uint32_t position) const noexcept {
    return &entries_[position % capacity];
  }

  /// Bounded, so that a faulty writer cannot keep the reader here for ever.
  template <class Visit>
  void drain(std::uint32_t& position, Visit visit) const {
    for (std::uint32_t count = 0; count < capacity; ++count) {
      const auto number = pop(position);
      if (!number) return;
      visit(*number);
    }
  }

 private:
  static std::uint32_t lap_tag(std::uint32_t position) noexcept {
    return (position / capacity + 1) << 24U;
  }

  std::array<std::atomic<std::uint32_t>, capacity> entries_;
};

static_assert(OutLink::unacknowledged_limit <= NumberRing::capacity);

/// The receiver's side of an at-least-once link. Thread-safe, and it outlives the link.
class Acknowledger : public std::enable_shared_from_this<Acknowledger> {
 public:
  /// `ring` shares ownership of the memory that `wanted` is in too.
  Acknowledger(std::shared_ptr<NumberRing> ring, WakeFlag& wanted,
               std::shared_ptr<const os::Bell> senders_bell)
      : ring_(std::move(ring)), wanted_(wanted), bell_(std::move(senders_bell)) {}

  /// Gives the message a receipt that acknowledges `number`.
  void attach(Message& message, std::uint64_t number);
  /// Receipts that go after this acknowledge nothing.
  void close() noexcept;

 private:
  class Numbered;
  void acknowledge(std::uint64_t number) noexcept;

  os::SpinLock lock_;
  std::shared_ptr<NumberRing> ring_;
  WakeFlag& wanted_;
  std::shared_ptr<const os::Bell> bell_;
  std::uint32_t position_ = 0;
};

}  // namespace tailrace::detail

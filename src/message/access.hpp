#pragma once

#include <tailrace/message.hpp>
#include <vector>

#include "memory/block.hpp"
#include "message/receipt.hpp"

namespace tailrace::detail {

/// What only some messages need. It is recycled with its capacity.
struct MessageTail {
  std::vector<Part> parts;  ///< All of them, if there are two or more.
  Receipts receipts;
  MessageTail* next_spare = nullptr;
};

/// The library's way into a Message.
struct MessageAccess {
  /// Gives an empty message its one part, to be filled in place.
  static Part& start(Message& message) noexcept {
    message.size_ = 1;
    return message.only_;
  }
  /// Whether the message is one part and nothing else: no user bytes and no receipts.
  static bool is_plain(const Message& message) noexcept {
    return message.size_ == 1 && message.tail_ == nullptr && message.only_.header.user.empty();
  }
  /// The part of a message that has just one.
  static Part& only(Message& message) noexcept { return message.only_; }
  /// Empties a plain message, and hands over its count of its payload's handles.
  static Block* detach(Message& message) noexcept {
    message.size_ = 0;
    return BufferAccess::detach(message.only_.payload);
  }
  static void clear(Message& message) noexcept {
    message.size_ = 0;
    if (message.tail_ != nullptr) Message::discard(std::exchange(message.tail_, nullptr));
    if (Block* block = BufferAccess::detach(message.only_.payload)) release(block);
    if (!message.only_.header.user.empty()) message.only_.header.user = {};
  }
  static void make_read_only(Message& message) noexcept {
    for (Part& part : message) BufferAccess::make_read_only(part.payload);
  }

  static bool has_receipts(const Message& message) noexcept {
    return message.tail_ != nullptr && !message.tail_->receipts.empty();
  }
  static Receipts& receipts(Message& message) { return tail(message).receipts; }

  static MessageTail& tail(Message& message);
};

}  // namespace tailrace::detail

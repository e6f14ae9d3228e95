#pragma once

// The commonest small message, which a link copies and then gets rid of without a call.

#include "memory/small_block.hpp"
#include "message/access.hpp"

namespace tailrace::detail {

/// Whether it is one part, with no user bytes or receipts, whose payload is the only handle to a
/// small block that this thread has room to keep.
[[gnu::always_inline]] inline bool is_recyclable(Message& message) noexcept {
  const Part& part = MessageAccess::only(message);
  return MessageAccess::is_plain(message) &&
         SmallBlock::is_last_handle(BufferAccess::block(part.payload)) &&
         SmallBlock::Cache::has_room();
}

/// Empties such a message.
[[gnu::always_inline]] inline void recycle(Message& message) noexcept {
  SmallBlock::Cache::keep(SmallBlock::of(MessageAccess::detach(message)));
}

}  // namespace tailrace::detail

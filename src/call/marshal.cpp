#include <tailrace/detail/marshal.hpp>

#include "call/crew.hpp"
#include "channel/node_core.hpp"
#include "message/access.hpp"
#include "progress/blocking.hpp"

namespace tailrace::detail {

Packer::Packer(NodeCore& node, std::size_t plain_size) : node_(node) {
  Buffer& payload = MessageAccess::start(message).payload;
  if (plain_size <= inline_limit) {
    plain_ = SmallBlock::Cache::take()->fill(payload, plain_size, true);
  } else if (payload = allocate(plain_size); outcome) {
    plain_ = payload.bytes().data();
  }
}

Buffer Packer::allocate(std::size_t size) {
  if (!outcome) return {};
  Result<Buffer> buffer = node_.allocate(size, Deadline::immediate());
  if (buffer.status() == Status::would_block && !Engine::on_any_thread()) {
    const Blocking blocking;  // The memory may be that of calls which have yet to run here.
    // Closing waits for a function, and has no bell in the pool with which to end its wait.
    const auto nap = std::chrono::milliseconds(100);
    do {
      buffer = node_.allocate(size, CallCrew::on_duty() ? Deadline(nap) : Deadline::never());
    } while (buffer.status() == Status::timeout && !CallCrew::dismissed());
    if (buffer.status() == Status::timeout) buffer = Result<>(Status::closed);
  }
  if (!buffer) outcome = std::move(static_cast<Result<>&>(buffer));
  return std::move(*buffer);
}

void Packer::add_copy(std::span<const std::byte> bytes) {
  Buffer copy = allocate(bytes.size());
  if (!copy.empty()) std::memcpy(copy.bytes().data(), bytes.data(), bytes.size());
  if (copy.size() > inline_limit) node_.count_copy(copy.size());
  add(std::move(copy));
}

void Packer::add(Buffer&& payload) {
  payload.view();  // Throws if it is the parent process's.
  if (outcome) message.add({}, std::move(payload));
}

Buffer& Unpacker::next() {
  if (parts_used_ == message_.size()) refuse();
  return message_[parts_used_++].payload;
}

void Unpacker::refuse() {
  throw Error("a remote call's message does not hold what the function's signature says");
}

}  // namespace tailrace::detail

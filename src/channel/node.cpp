#include <fmt/core.h>

#include <exception>

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"
#include "os/text.hpp"

namespace tailrace {
namespace {

using detail::ChannelAccess;
using detail::ChannelShape;
using detail::Pattern;

void check_usable(const std::shared_ptr<detail::NodeCore>& core) {
  if (!core) throw Error("this node has been moved from");
  if (core->inherited()) {
    throw Error("this node belongs to the parent process: make a new one after fork()");
  }
}

std::shared_ptr<detail::NodeCore> usable(std::shared_ptr<detail::NodeCore> core) {
  check_usable(core);
  return core;
}

ChannelShape by_frame_shape(std::uint32_t index, std::uint32_t receivers) {
  if (receivers == 0 || receivers > detail::frame_slots) {
    throw Error(fmt::format("a by-frame channel has 1 to {} receivers, not {}", detail::frame_slots,
                            receivers));
  }
  if (index >= receivers) {
    throw Error(
        fmt::format("there is no receiver {} among {}: they count from 0", index, receivers));
  }
  return {Pattern::by_frame, receivers, index};
}

void check_compression(Compression compression) {
  if (const std::string why = detail::compression_fault(compression); !why.empty())
    throw Error(why);
}

Sender open_sender(const std::shared_ptr<detail::NodeCore>& core, std::string_view address,
                   ChannelShape shape, const SenderOptions& options) {
  check_compression(options.compression);
  return ChannelAccess::wrap(
      detail::SendEnd::open(usable(core), {.address = std::string(address),
                                           .shape = shape,
                                           .window = options.window,
                                           .compression = options.compression}));
}

Receiver open_receiver(const std::shared_ptr<detail::NodeCore>& core, std::string_view address,
                       ChannelShape shape, const ReceiverOptions& options) {
  if (options.overflow != Overflow::block && shape.pattern != Pattern::publish) {
    throw Error("only a subscriber can have an overflow policy");
  }
  if (const std::string why = detail::filter_fault(options.filter); !why.empty()) throw Error(why);
  if (shape.pattern != Pattern::publish && !detail::Sieve(options.filter).passes_all()) {
    throw Error("only a subscriber can have a filter");
  }
  const auto end = detail::ReceiveEnd::create(usable(core), options.senders);
  Receiver receiver = ChannelAccess::wrap(end);
  end->set_unpacking(options.decompress, options.decoded_limit);
  end->listen({.address = std::string(address),
               .shape = shape,
               .overflow = options.overflow,
               .filter = options.filter});
  return receiver;
}

[[gnu::noinline]] Result<Buffer> allocate_in_general(detail::NodeCore* core, std::size_t size,
                                                     Deadline deadline) {
  if (core == nullptr) return Result<>(Status::closed);
  Result<Buffer> buffer = core->allocate(size, deadline);
  // A caller that polls is held back for as long as it keeps failing.
  if (buffer.status() == Status::would_block)
    detail::StallNotice(core->stalls(), true).before_sleep();
  return buffer;
}

}  // namespace

const std::shared_ptr<detail::NodeCore>& detail::ChannelAccess::core(const Node& node) {
  check_usable(node.core_);
  return node.core_;
}

Node::Node(const NodeOptions& options)
    : core_(std::make_shared<detail::NodeCore>(options, std::make_shared<detail::Engine>())) {}

Node& Node::operator=(Node&& other) noexcept {
  Node old(std::move(other));
  core_.swap(old.core_);
  return *this;
}

Node::~Node() {
  if (core_ && core_->inherited()) detail::abandon(core_);
  if (core_) core_->close(std::uncaught_exceptions() == 0);
}

Result<Buffer> Node::allocate(std::size_t size, Deadline deadline) {
  using Spares = detail::SmallBlock::Cache;
  if (size <= inline_limit && core_ && core_->is_open() && Spares::has_spare()) [[likely]] {
    return Spares::take_spare()->open(size);
  }
  return allocate_in_general(core_.get(), size, deadline);
}

Result<> Node::compress(Part& part, Compression compression, Deadline deadline) {
  check_compression(compression);
  if (!core_) return Status::closed;
  if (compression.codec == Encoding::none || !detail::is_packable(part)) return {};
  const std::size_t size = part.payload.size();
  const std::size_t wanted = detail::room_to_pack(compression.codec, size);
  // The part's own memory comes back only afterwards, so there is no use in waiting for that.
  const std::size_t most =
      core_->memory() - (core_->owns(part.payload) ? detail::pool_room(size) : 0);
  Result<Buffer> room = allocate(std::min(wanted, most), deadline);
  if (!room) return std::move(static_cast<Result<>&>(room));
  if (detail::pack(part, compression, *room) != detail::Shrunk::no_room || wanted <= most)
    return {};
  return {Status::too_large,
          fmt::format("compressing {} may take {} more, and the `memory` of {} is {}",
                      text::bytes(size), text::bytes(wanted), text::quoted(core_->host().name),
                      text::bytes(core_->memory()))};
}

Result<> Node::decompress(Part& part, Deadline deadline) {
  if (!core_ || core_->inherited()) return Status::closed;
  if (!detail::is_packed(part.header)) return {};
  detail::Unpacking unpacking(*core_, {&part, 1}, 0);
  if (Result<> room = unpacking.wait_for_room(deadline); !room) return room;
  return unpacking.run({&part, 1});
}

Sender Node::push(std::string_view address, const SenderOptions& options) {
  return open_sender(core_, address, {Pattern::push}, options);
}

Receiver Node::pull(std::string_view address, const ReceiverOptions& options) {
  return open_receiver(core_, address, {Pattern::push}, options);
}

Sender Node::publish(std::string_view address, const SenderOptions& options) {
  return open_sender(core_, address, {Pattern::publish}, options);
}

Receiver Node::subscribe(std::string_view address, const ReceiverOptions& options) {
  return open_receiver(core_, address, {Pattern::publish}, options);
}

Sender Node::push_by_frame(std::string_view address, std::uint32_t receivers,
                           const SenderOptions& options) {
  return open_sender(core_, address, by_frame_shape(0, receivers), options);
}

Receiver Node::pull_by_frame(std::string_view address, std::uint32_t index, std::uint32_t receivers,
                             const ReceiverOptions& options) {
  return open_receiver(core_, address, by_frame_shape(index, receivers), options);
}

void Node::close() noexcept {
  if (core_ && !core_->inherited()) core_->close(true);
}

NodeStats Node::stats() const { return core_ ? core_->stats() : NodeStats{}; }

}  // namespace tailrace

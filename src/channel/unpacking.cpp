#include "channel/unpacking.hpp"

#include <fmt/core.h>

#include <limits>

#include "channel/node_core.hpp"
#include "message/blocks.hpp"
#include "message/codec.hpp"
#include "message/packing.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

/// Throws InputError if the payload cannot hold what it declares.
std::size_t credible_size(const Part& part) {
  const Encoding encoding = part.header.encoding;
  if (encoding > Encoding::lz4) throw InputError("its encoding is unknown");
  const std::size_t size =
      codec::checked_size(encoding, part.payload.view(), std::numeric_limits<std::size_t>::max());
  const auto bounds = codec::size_bounds(encoding, part.payload.view());
  if (bounds && size >= bounds->least && size <= bounds->most) return size;
  throw InputError(
      fmt::format("the {} payload is corrupt: {}", codec::name(encoding),
                  bounds ? fmt::format("it declares {} bytes, and its blocks hold from {} to {}",
                                       size, bounds->least, bounds->most)
                         : "its frame does not end where it does"));
}

Result<> refusal_of(const Header& header, const InputError& error) {
  return {Status::refused,
          fmt::format("frame {}, source {}: {}", header.frame, header.source, error.what())};
}

}  // namespace

Unpacking::Unpacking(NodeCore& node, std::span<const Part> parts, std::size_t limit) : node_(node) {
  verdict_ = measure(parts, limit);
}

Result<> Unpacking::measure(std::span<const Part> parts, std::size_t limit) {
  std::size_t decoded = 0;
  std::size_t held = 0;  // What the message itself keeps from the pool until it has been decoded.
  for (const Part& part : parts) {
    held += node_.owns(part.payload) ? pool_room(part.payload.size()) : 0;
    if (!is_packed(part.header)) {
      bytes_ += part.payload.size();
      continue;
    }
    try {
      sizes_.push_back(credible_size(part));
    } catch (const InputError& error) {
      return refusal_of(part.header, error);
    }
    needed_ += pool_room(sizes_.back());
    decoded += std::min(sizes_.back(), std::numeric_limits<std::size_t>::max() - decoded);
  }
  bytes_ += decoded;
  const auto too_large = [&](const std::string& why) {
    return Result<>(Status::too_large,
                    fmt::format("a message of frame {} decodes to {}, {}", parts[0].header.frame,
                                text::bytes(decoded), why));
  };
  if (limit != 0 && decoded > limit) return too_large("and the limit is " + text::bytes(limit));
  if (needed_ == 0 || needed_ + held <= node_.memory()) return {};
  return too_large(fmt::format("which {}cannot fit in the pool of {}, whose `memory` is {}",
                               needed_ > node_.memory() ? "" : "beside the message itself ",
                               text::quoted(node_.host().name), text::bytes(node_.memory())));
}

Result<> Unpacking::reserve(bool arm) {
  if (!lacks_room()) return {};
  try {
    room_ = node_.host().ledger->reuse(node_.pool(), needed_);
    if (!room_.empty()) return {};
    node_.host().ledger->collect(arm);
    room_ = node_.pool().allocate(needed_, arm ? Pool::Effort::grow_or_ring : Pool::Effort::grow);
  } catch (const Error& error) {
    return {Status::exhausted, error.what()};
  }
  return room_.empty() ? Status::would_block : Status::ok;
}

Result<> Unpacking::wait_for_room(Deadline deadline) {
  if (!lacks_room()) return {};
  Result<Buffer> room = node_.allocate(needed_, deadline);
  room_ = std::move(*room);
  return std::move(static_cast<Result<>&>(room));
}

Result<> Unpacking::run(std::span<Part> parts) {
  if (refused()) return std::move(verdict_);
  auto size = sizes_.begin();
  for (Part& part : parts) {
    if (!is_packed(part.header)) continue;
    Buffer plain;
    if (*size <= inline_limit) {
      SmallBlock::Cache::take()->fill(plain, *size, true);
    } else {
      plain = room_.split(pool_room(*size));
      plain.truncate(*size);
    }
    ++size;
    try {
      unpack(part, std::move(plain));
    } catch (const InputError& error) {
      return refusal_of(part.header, error);
    }
  }
  return {};
}

RoomWatch::RoomWatch(NodeCore& node, const Task& task)
    : task_(task),
      waiting_(*node.host().ledger),
      bells_{os::duplicate(node.pool().bell().descriptor()),
             os::duplicate(node.host().ledger->bell().descriptor())} {
  try {
    for (const os::Fd& bell : bells_) task_.watch(bell);
  } catch (const Error&) {
    deaf_ = true;
  }
}

RoomWatch::~RoomWatch() {
  for (const os::Fd& bell : bells_) task_.unwatch(bell);
}

void RoomWatch::renew() const {
  if (deaf_) task_.schedule(std::chrono::milliseconds(5));
}

}  // namespace tailrace::detail

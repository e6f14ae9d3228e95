#include <fmt/core.h>

#include <algorithm>
#include <tailrace/error.hpp>

#include "memory/small_block.hpp"
#include "message/access.hpp"

namespace tailrace {
namespace {

using TailCache = detail::ThreadCache<detail::MessageTail, 64>;

}  // namespace

UserBytes::UserBytes(std::span<const std::byte> bytes) {
  static_assert(limit <= inline_limit);
  if (bytes.size() > limit) {
    throw Error(fmt::format("a header holds at most {} user bytes, not {}: send them as a part",
                            limit, bytes.size()));
  }
  if (bytes.empty()) return;
  detail::SmallBlock* small = detail::SmallBlock::make();
  std::copy(bytes.begin(), bytes.end(), small->bytes.begin());
  small->used = bytes.size();
  block_ = &small->block;
}

std::span<const std::byte> UserBytes::view() const noexcept {
  if (block_ == nullptr) return {};
  const detail::SmallBlock* small = detail::SmallBlock::of(block_);
  return {small->bytes.data(), small->used};
}

void UserBytes::retain() const noexcept { block_->retain(); }

detail::MessageTail& detail::MessageAccess::tail(Message& message) {
  if (message.tail_ == nullptr) message.tail_ = TailCache::take();
  return *message.tail_;
}

void Message::add(Header header, Buffer payload) {
  Part part{std::move(header), std::move(payload)};
  if (size_ == 0) {
    only_ = std::move(part);
  } else {
    std::vector<Part>& parts = detail::MessageAccess::tail(*this).parts;
    if (size_ == 1) {
      parts.reserve(8);
      parts.push_back(std::move(only_));
    }
    parts.push_back(std::move(part));
  }
  ++size_;
}

void Message::append(Message other) {
  for (Part& part : other) add(std::move(part.header), std::move(part.payload));
  if (other.tail_ == nullptr) return;
  for (auto& receipt : other.tail_->receipts) {
    detail::MessageAccess::receipts(*this).push_back(std::move(receipt));
  }
}

Message Message::share() {
  Message twin;
  for (Part& part : *this) twin.add(part.header, part.payload.share());
  if (detail::MessageAccess::has_receipts(*this)) {
    detail::MessageAccess::receipts(twin) = tail_->receipts;
  }
  return twin;
}

std::vector<std::uint32_t> Message::missing_sources() const {
  std::vector<std::uint32_t> sources;
  for (const Part& part : *this) {
    if ((part.header.flags & flag::missing) != 0) sources.push_back(part.header.source);
  }
  return sources;
}

Part* Message::many() const noexcept { return tail_->parts.data(); }

void Message::discard(detail::MessageTail* tail) noexcept {
  constexpr std::size_t largest_kept = 1024;
  tail->parts.clear();
  tail->receipts.clear();
  if (tail->parts.capacity() > largest_kept) {
    delete tail;
  } else {
    TailCache::give(tail);
  }
}

}  // namespace tailrace

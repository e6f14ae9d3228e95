#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tailrace/growing_buffer.hpp>

#include "channel/end.hpp"
#include "channel/node_core.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace tailrace {
namespace {

/// A buffer that has passed this size will have left the caches before anyone reads it.
constexpr std::size_t beyond_caches = std::size_t{32} << 20U;

/// Copies without first fetching each line that it overwrites, which halves the traffic to memory.
/// memcpy() does so only for one huge copy: it cannot know that a small one is a part of one.
void copy_past_caches(std::byte* to, std::span<const std::byte> from) noexcept {
  std::size_t at = 0;
#if defined(__x86_64__)
  constexpr std::size_t line = 64;
  at = std::min(from.size(), -reinterpret_cast<std::uintptr_t>(to) % line);
  std::memcpy(to, from.data(), at);
  for (; from.size() - at >= line; at += line) {
    const auto* source = reinterpret_cast<const __m128i*>(from.data() + at);
    auto* target = reinterpret_cast<__m128i*>(to + at);
    _mm_stream_si128(target, _mm_loadu_si128(source));
    _mm_stream_si128(target + 1, _mm_loadu_si128(source + 1));
    _mm_stream_si128(target + 2, _mm_loadu_si128(source + 2));
    _mm_stream_si128(target + 3, _mm_loadu_si128(source + 3));
  }
  _mm_sfence();  // Or the store that hands the buffer to another thread could overtake these.
#endif
  std::memcpy(to + at, from.data() + at, from.size() - at);
}

}  // namespace

GrowingBuffer::GrowingBuffer(Node& node) : node_(detail::ChannelAccess::core(node)) {}

GrowingBuffer::GrowingBuffer(GrowingBuffer&& other) noexcept { swap(other); }

GrowingBuffer& GrowingBuffer::operator=(GrowingBuffer&& other) noexcept {
  GrowingBuffer(std::move(other)).swap(*this);
  return *this;
}

GrowingBuffer::~GrowingBuffer() {
  finish();
  if (node_ && node_->inherited()) detail::abandon(node_);
}

void GrowingBuffer::swap(GrowingBuffer& other) noexcept {
  std::swap(begin_, other.begin_);
  std::swap(end_, other.end_);
  std::swap(limit_, other.limit_);
  std::swap(generation_, other.generation_);
  std::swap(charged_, other.charged_);
  node_.swap(other.node_);
}

Result<> GrowingBuffer::make_room(std::size_t size, Deadline deadline) {
  if (has_room(size)) return {};
  if (!node_) return Status::closed;
  const std::size_t used = this->size();
  const std::size_t total = used + std::min(size, std::numeric_limits<std::size_t>::max() - used);
  Result<> grown = node_->grow(charged_, total, deadline);
  // As in Node::allocate(), a caller that polls is held back for as long as it keeps failing.
  if (grown.status() == Status::would_block) {
    detail::StallNotice(node_->stalls(), true).before_sleep();
  }
  if (!grown) return grown;
  begin_ = detail::BufferAccess::data(charged_);
  end_ = begin_ + used;
  limit_ = begin_ + charged_.size();
  return {};
}

Result<> GrowingBuffer::append_in_general(std::span<const std::byte> bytes, Deadline deadline) {
  if (Result<> made = make_room(bytes.size(), deadline); !made || bytes.empty()) return made;
  if (size() >= beyond_caches) {
    copy_past_caches(end_, bytes);
  } else {
    std::memcpy(end_, bytes.data(), bytes.size());
  }
  end_ += bytes.size();
  return {};
}

Result<std::span<std::byte>> GrowingBuffer::room(std::size_t size, Deadline deadline) {
  if (Result<> made = make_room(size, deadline); !made) return made;
  return std::span<std::byte>(end_, limit_);
}

void GrowingBuffer::refuse_advance(std::size_t size) const {
  if (generation_ != detail::fork_generation) {
    throw Error("this buffer belongs to the parent process: it cannot be used after fork()");
  }
  throw Error(fmt::format("cannot advance by {} bytes, with room for {}: call room() first", size,
                          limit_ - end_));
}

Buffer GrowingBuffer::finish() noexcept {
  const std::size_t used = size();
  begin_ = end_ = limit_ = nullptr;
  if (!charged_.empty() && !node_->inherited()) node_->stop_growing(charged_, used);
  Buffer finished = std::move(charged_);
  return used == 0 ? Buffer() : std::move(finished);
}

}  // namespace tailrace

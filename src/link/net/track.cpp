#include "link/net/track.hpp"

#include <algorithm>

namespace tailrace::detail::net {
namespace {

constexpr std::size_t head_room(const FrameHead& head) {
  return head.type == FrameType::chunk ? read_ahead : sizeof head;
}

}  // namespace

void Track::add_head(const FrameHead& head, std::span<const std::byte> little) {
  const auto frame = std::span(heads_).subspan(heads_used_, head_room(head) + little.size());
  heads_used_ += frame.size();
  std::memset(frame.data(), 0, frame.size());
  std::memcpy(frame.data(), &head, sizeof head);
  std::copy(little.begin(), little.end(), frame.begin() + sizeof head);
  add_frame(frame);
}

void Track::add_frame(std::span<const std::byte> frame) {
  pieces_.push_back(frame);
  ++frames_added_;
}

bool Track::write() {
  while (next_piece_ < pieces_.size()) {
    std::size_t count = 0;
    try {
      if (!write_failed_) count = rail_->write(std::span(pieces_).subspan(next_piece_));
    } catch (const Error&) {
      write_failed_ = true;
    }
    if (count == 0) return false;
    bytes_written_ += count;
    for (; count != 0 && count >= pieces_[next_piece_].size(); ++next_piece_) {
      count -= pieces_[next_piece_].size();
    }
    if (count != 0) pieces_[next_piece_] = pieces_[next_piece_].subspan(count);
  }
  pieces_.clear();
  held_.clear();
  next_piece_ = heads_used_ = 0;
  return true;
}

bool Track::read_head() {
  while (!has_head_) {
    if (fetched_ >= sizeof head_) {
      head_ = record_at<FrameHead>(ahead_.data());
      has_head_ = fetched_ >= head_room(head_);
      if (has_head_) break;
    }
    const std::size_t count = rail_->read(std::span(ahead_).subspan(fetched_));
    if (count == 0) return false;
    fetched_ += count;
    bytes_read_ += count;
  }
  return true;
}

void Track::keep_content() {
  content.clear();
  content.extend(head_.length);
  aim(content.span());
}

void Track::land_content(const Buffer& body, std::size_t offset) {
  BufferAccess::block(body)->retain();
  body_ = BufferAccess::adopt(BufferAccess::block(body), BufferAccess::data(body) + offset,
                              head_.length, true);
  aim(body_.bytes());
}

void Track::discard_content() {
  content.clear();
  content.extend(std::min<std::size_t>(head_.length, full_parcel));
  discarding_ = true;
  aim(content.span());
}

void Track::aim(std::span<std::byte> target) {
  const std::size_t start = head_room(head_);
  const std::size_t early = std::min<std::size_t>(head_.length, fetched_ - start);
  std::copy_n(ahead_.begin() + start, early, target.begin());
  fetched_ -= start + early;
  std::memmove(ahead_.data(), ahead_.data() + start + early, fetched_);
  target_ = discarding_ ? target : target.subspan(early);
  unread_ = head_.length - early;
  has_target_ = true;
}

bool Track::read_content() {
  while (unread_ != 0) {
    const std::size_t count = rail_->read(target_.first(std::min(target_.size(), unread_)));
    if (count == 0) return false;
    if (!discarding_) target_ = target_.subspan(count);
    unread_ -= count;
    bytes_read_ += count;
  }
  return true;
}

void Track::next_frame() {
  has_head_ = has_target_ = discarding_ = false;
  body_ = {};
  ++frames_read_;
}

}  // namespace tailrace::detail::net

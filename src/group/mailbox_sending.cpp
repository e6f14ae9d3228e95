// The sender's half of a Mailbox.

#include <fmt/core.h>

#include "group/mailbox.hpp"

namespace tailrace::detail {
namespace {

/// The user's memory goes in pieces of this size, so that the two copies overlap and stay in cache.
constexpr std::size_t send_piece = std::size_t{128} << 10U;

}  // namespace

Sending::Sending(Mailbox& mailbox, int to, int tag, std::span<const std::byte> given, Buffer own,
                 SendMode mode) noexcept
    : GroupRequest(mailbox.team_.mesh),
      buffer(std::move(own)),
      mailbox_(mailbox),
      to_(to),
      tag_(tag),
      bytes_(given),
      size_(given.size() + buffer.size()),
      pooled_(!buffer.empty()),
      mode_(mode) {}

void Sending::begin() {
  if (mailbox_.closed_) return end(Status::closed);
  if (mailbox_.team_.absent(to_)) return end(mailbox_.team_.absence(to_));
  Mailbox::Lane& lane = mailbox_.lanes_[to_];
  if (lane.queue.empty() && lane.messages_out < Mailbox::message_credit) {
    start();
  } else {
    lane.queue.push_back(this);
  }
  if (!done) enlist();
}

void Sending::enlist() {
  if (number_ == 0) mailbox_.sends_.emplace(number_ = ++mailbox_.last_number_, this);
}

void Sending::start() {
  Mailbox::Lane& lane = mailbox_.lanes_[to_];
  const Team& team = mailbox_.team_;
  ++lane.messages_out;
  ++lane.sent;
  Message message;
  Part& part = team.start(message, GroupFrame::eager, tag_);
  bool whole = mode_ != SendMode::synchronous &&
               (size_ <= inline_limit || lane.bytes_out < Mailbox::byte_credit);
  if (whole && pooled_) {
    part.payload = std::move(buffer);
  } else if (whole) {
    Result<Buffer> copy = Result<>(Status::too_large);
    if (size_ <= 2 * send_piece) copy = mesh_.node()->allocate(size_, Deadline::immediate());
    whole = static_cast<bool>(copy);
    if (whole) copy_bytes(bytes_of(*copy).data(), bytes_);
    part.payload = std::move(*copy);
  }
  if (whole) {
    stage_ = Stage::whole;
    lane.bytes_out += Mailbox::charge(size_);
    sent_ = size_;
    return post(message);
  }
  stage_ = Stage::announced;
  enlist();
  const Announcement announcement{size_, pooled_ ? 0U : 1U};
  team.tell(to_, GroupFrame::announce, tag_, number_,
            {reinterpret_cast<const char*>(&announcement), sizeof announcement});
}

/// Sends the next piece of a message that has been matched.
void Sending::run(MeshLock& /*lock*/) {
  Message message;
  Part& part = mailbox_.team_.start(message, GroupFrame::piece, 0, number_);
  if (pooled_) {
    part.payload = std::move(buffer);
  } else {
    const std::size_t size = std::min({send_piece, size_ - sent_, mesh_.node()->memory()});
    Result<Buffer> piece = mesh_.node()->allocate(size, Deadline::immediate());
    if (piece.status() == Status::would_block) return mesh_.retry(*this);
    if (!piece) return fail(copy_of(piece));
    copy_bytes(bytes_of(*piece).data(), bytes_.subspan(sent_, size));
    part.payload = std::move(*piece);
  }
  sent_ += part.payload.size();
  post(message);
}

void Sending::post(Message& message) {
  const int to = mailbox_.team_.members[to_];
  in_backlog_ = !mesh_.post(to, message, this);
  if (!in_backlog_) gone(to, message, {});
}

void Sending::gone(int /*to*/, Message& message, Result<> result) {
  in_backlog_ = false;
  if (!result) {
    if (pooled_) buffer = std::move(message[0].payload);
    return fail(std::move(result));
  }
  if (sent_ < size_) return mesh_.schedule(*this);
  end({});
}

void Sending::give_up(MeshLock& /*lock*/, Status why, bool forced) {
  // A receiver that has begun to be sent the bytes is waiting for the rest.
  if (forced || stage_ != Stage::matched) fail(why);
}

void Sending::fail(Result<> why) {
  Mailbox::Lane& lane = mailbox_.lanes_[to_];
  if (std::exchange(in_backlog_, false)) {
    Message message = mesh_.recall(mailbox_.team_.members[to_], *this);
    if (pooled_ && !message.empty()) buffer = std::move(message[0].payload);
  }
  mesh_.unschedule(*this);
  if (stage_ == Stage::queued) {
    lane.queue.remove(this);
  } else if (stage_ == Stage::whole) {
    --lane.messages_out;
    --lane.sent;
    lane.bytes_out -= Mailbox::charge(size_);
    mailbox_.pump(to_);
  } else {
    mailbox_.team_.tell(to_, GroupFrame::withdraw, 0, number_);
  }
  end(std::move(why));
}

void Sending::end(Result<> result) {
  if (number_ != 0) mailbox_.sends_.erase(number_);
  if (!result && mode_ == SendMode::buffered && mailbox_.undelivered_++ == 0) {
    mailbox_.first_failure_ = copy_of(result);
  }
  finish(std::move(result));
}

bool Mailbox::send_inline(int to, int tag, std::span<const std::byte> bytes) {
  constexpr std::uint16_t slate_after = 16;
  if (lanes_[to].sent >= slate_after && bytes.size() <= Slate::most_bytes && !lanes_[to].slated) {
    lanes_[to].slated = true;
    team_.offer_slate(to);
  }
  Message message;
  fill_small(team_.start(message, GroupFrame::eager, tag).payload, bytes);
  return team_.mesh.post_at_once(team_.members[to], message);
}

void Mailbox::pump(int to) {
  Lane& lane = lanes_[to];
  if (closed_ || team_.absent(to)) return;
  while (!lane.queue.empty() && lane.messages_out < message_credit) {
    Sending& next = *lane.queue.front();
    lane.queue.pop_front();
    next.start();
  }
}

Result<> Mailbox::take_failures() {
  if (undelivered_ == 0) return {};
  return {first_failure_.status(),
          fmt::format("{} of the buffered sends could not be delivered: {}",
                      std::exchange(undelivered_, 0), bare_reason(first_failure_))};
}

}  // namespace tailrace::detail

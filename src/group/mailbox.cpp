// The receiver's half of a Mailbox, and what happens when ranks go.

#include "group/mailbox.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::detail {

Receiving::Receiving(Mailbox& mailbox, int from, int tag, Into into,
                     std::span<std::byte> memory) noexcept
    : GroupRequest(mailbox.team_.mesh),
      mailbox_(mailbox),
      from_(from),
      tag_(tag),
      into_(into),
      memory_(memory) {}

void Receiving::begin() {
  order_ = ++mailbox_.last_number_;
  mailbox_.place(*this);
}

void Mailbox::place(Receiving& receive) {
  if (unexpected_ != 0 && match_unexpected(receive)) return;
  if (closed_ || team_.absentees() != 0) {
    if (Result<> clear = obstacle(receive); !clear) return receive.finish(std::move(clear));
  }
  if (receive.from_ != any_rank) {
    team_.mesh.watch(team_.members[receive.from_]);
  } else if (!team_.mesh.hears_of_every_end() && !std::exchange(watches_all_, true)) {
    for (const int member : team_.members) team_.mesh.watch(member);
  }
  // Only one whose message was withdrawn comes before others.
  auto after = posted_.end();
  while (after != posted_.begin() && after[-1]->order_ > receive.order_) --after;
  posted_.insert(after, &receive);
  if (receive.from_ != any_rank) return stop_watching(receive.from_);
  for (const int other : team_.slated) stop_watching(other);
}

void Mailbox::stop_watching(int from) const {
  if (Slate* const slate = team_.slates[from].get()) {
    slate->watch(false);
    team_.look_again(*slate);
  }
}

bool Mailbox::match_unexpected(Receiving& receive) {
  const bool any = receive.from_ == any_rank;
  int best = -1;
  std::list<Unexpected>::iterator oldest;
  for (int from = any ? 0 : receive.from_; from < (any ? team_.size() : receive.from_ + 1);
       ++from) {
    auto& waiting = lanes_[from].unexpected;
    const auto found = std::find_if(waiting.begin(), waiting.end(), [&](const Unexpected& early) {
      return receive.wants(from, static_cast<int>(early.part.header.index));
    });
    if (found == waiting.end() || (best >= 0 && oldest->order < found->order)) continue;
    best = from;
    oldest = found;
  }
  if (best < 0) return false;
  if (receive.meet(best, oldest->part, oldest->order)) forget(best, oldest);
  return true;
}

void Mailbox::forget(int from, std::list<Unexpected>::iterator message) {
  message->part.payload = {};
  spare_.splice(spare_.begin(), lanes_[from].unexpected, message);
  --unexpected_;
}

/// Why there is no use in waiting, if so.
Result<> Mailbox::obstacle(const Receiving& receive) {
  if (closed_) return Status::closed;
  if (receive.from_ != any_rank) {
    return team_.absent(receive.from_) ? team_.absence(receive.from_) : Result<>();
  }
  if (!unreported_.empty()) {
    const int lost = unreported_.front();
    unreported_.pop_front();
    return team_.absence(lost);
  }
  if (team_.absentees() < std::max(1, team_.size() - 1)) return {};
  return {Status::peer_lost, "no rank is left to receive from: " +
                                 bare_reason(team_.absence(team_.rank == 0 ? 1 : 0))};
}

bool Receiving::meet(int from, Part& part, std::uint64_t arrival) {
  const bool whole = frame_of(part.header) == GroupFrame::eager;
  Announcement announced{part.payload.size(), 0};
  if (!whole) std::memcpy(&announced, bytes_of(part.payload).data(), sizeof announced);
  envelope_ = {from, static_cast<int>(part.header.index), announced.size};
  in_pieces_ = announced.in_pieces != 0;
  if (into_ == Into::nothing) {
    finish();
    return false;
  }
  const std::size_t room = into_ == Into::memory ? memory_.size() : mesh_.node()->memory();
  if (announced.size > room && (into_ == Into::memory || in_pieces_)) {
    finish(
        {Status::too_large,
         fmt::format("the message from rank {} with tag {} has {} bytes, and there is room for {}",
                     from, envelope_.tag, announced.size, room)});
    return false;
  }
  if (whole) {
    mailbox_.owe(from, Mailbox::charge(announced.size));
    take_piece(part.payload);
    finish();
  } else if (mailbox_.team_.absent(from)) {
    finish(mailbox_.team_.absence(from));
  } else if (only_whole_) {
    finish({Status::would_block,
            fmt::format("a callback cannot wait for the bytes of the message from rank {} with tag "
                        "{}: use async_receive",
                        from, envelope_.tag)});
    return false;
  } else {
    send_ = part.header.frame;
    arrival_ = arrival;
    mailbox_.transfers_.push_back(this);
    ask();
  }
  return true;
}

void Receiving::ask() {
  if (into_ == Into::buffer && in_pieces_) {
    Result<Buffer> room = mesh_.node()->allocate(envelope_.size, Deadline::immediate());
    if (room.status() == Status::would_block) return mesh_.retry(*this);
    if (!room) return end_transfer(copy_of(room));
    buffer_ = std::move(*room);
  }
  claim();
}

void Receiving::claim() {
  asked_ = true;
  mailbox_.owe(envelope_.rank, 0);
  mailbox_.team_.tell(envelope_.rank, GroupFrame::matched, 0, send_);
}

inline void Receiving::take_piece(Buffer& piece) {
  const std::size_t at = std::exchange(received_, received_ + piece.size());
  if (into_ == Into::buffer && !in_pieces_) {
    buffer_ = std::move(piece);
  } else {
    copy_bytes((into_ == Into::memory ? memory_ : bytes_of(buffer_)).data() + at, bytes_of(piece));
  }
}

void Receiving::end_transfer(Result<> result) {
  std::erase(mailbox_.transfers_, this);
  mesh_.unschedule(*this);
  // Its sender must not be left waiting.
  if (!asked_) claim();
  if (!result) buffer_ = {};
  finish(std::move(result));
}

void Receiving::give_up(MeshLock& /*lock*/, Status why, bool forced) {
  if (send_ == 0) {
    std::erase(mailbox_.posted_, this);
    finish(why);
  } else if (!asked_) {
    mailbox_.put_back(*this);
    finish({why, fmt::format("the pool has no room for the {} bytes from rank {} with tag {}",
                             envelope_.size, envelope_.rank, envelope_.tag)});
  } else if (forced) {
    end_transfer({why, fmt::format("the message from rank {} with tag {} was given up after {} of "
                                   "its {} bytes, and is lost",
                                   envelope_.rank, envelope_.tag, received_, envelope_.size)});
  }
}

void Receiving::await_rest(MeshLock& lock, Deadline deadline) {
  for (std::size_t before = ~received_; !done && asked_ && before != received_;) {
    before = received_;
    mesh_.wait(lock, Mesh::linger_limit, [&] { return done || !asked_ || before != received_; });
  }
  if (!done) give_up(lock, asked_ ? Status::timeout : expiry_of(deadline), true);
}

void Mailbox::owe(int to, std::size_t bytes) {
  Lane& lane = lanes_[to];
  lane.bytes_owed += bytes;
  if (++lane.messages_owed < message_credit / 4 && lane.bytes_owed < byte_credit / 4) return;
  team_.tell(to, GroupFrame::credit,
             static_cast<std::uint32_t>(std::exchange(lane.messages_owed, 0)),
             std::exchange(lane.bytes_owed, 0));
}

inline bool Mailbox::match_posted(int from, Part& part, std::uint64_t arrival) {
  for (auto posted = posted_.begin(); posted != posted_.end();) {
    Receiving& receive = **posted;
    if (!receive.wants(from, static_cast<int>(part.header.index))) {
      ++posted;
      continue;
    }
    posted = posted_.erase(posted);
    if (receive.meet(from, part, arrival)) return true;
  }
  return false;
}

inline void Mailbox::offer(int from, Part& part) {
  ++lanes_[from].received;
  const std::uint64_t arrival = ++last_number_;
  if (match_posted(from, part, arrival)) return;
  if (spare_.empty()) spare_.emplace_back();
  spare_.front() = {std::move(part), arrival};
  auto& waiting = lanes_[from].unexpected;
  waiting.splice(waiting.end(), spare_, spare_.begin());
  ++unexpected_;
}

/// Undoes the match of a receive that has not asked for the bytes.
void Mailbox::put_back(Receiving& receive) {
  std::erase(transfers_, &receive);
  team_.mesh.unschedule(receive);
  const Envelope& envelope = receive.envelope_;
  Part part{{.frame = receive.send_,
             .index = static_cast<std::uint32_t>(envelope.tag),
             .kind = static_cast<std::uint16_t>(GroupFrame::announce)}};
  const Announcement announced{envelope.size, receive.in_pieces_ ? 1U : 0U};
  fill_small(part.payload, std::as_bytes(std::span(&announced, 1)));
  if (match_posted(envelope.rank, part, receive.arrival_)) return;
  auto& waiting = lanes_[envelope.rank].unexpected;
  const auto later = std::find_if(waiting.begin(), waiting.end(), [&](const Unexpected& early) {
    return early.order > receive.arrival_;
  });
  waiting.insert(later, {std::move(part), receive.arrival_});
  ++unexpected_;
}

Receiving* Mailbox::transfer(int from, std::uint64_t send) const noexcept {
  const auto found = std::find_if(transfers_.begin(), transfers_.end(), [&](const Receiving* one) {
    return one->send_ == send && one->envelope_.rank == from;
  });
  return found == transfers_.end() ? nullptr : *found;
}

void Mailbox::arrive(int from, Part& part) {
  if (closed_) return;
  const GroupFrame frame = frame_of(part.header);
  const std::uint64_t number = part.header.frame;
  if (frame == GroupFrame::eager || (frame == GroupFrame::announce && number != 0 &&
                                     part.payload.size() == sizeof(Announcement))) {
    offer(from, part);
  } else if (frame == GroupFrame::piece) {
    Receiving* const receive = transfer(from, number);
    if (receive == nullptr) return;
    if (!receive->asked_ || part.payload.size() > receive->envelope_.size - receive->received_) {
      return receive->end_transfer(
          {Status::refused, fmt::format("rank {} sent more than it was asked for", from)});
    }
    receive->take_piece(part.payload);
    if (receive->received_ == receive->envelope_.size) receive->end_transfer({});
  } else if (frame == GroupFrame::matched) {
    const auto send = sends_.find(number);
    if (send == sends_.end() || send->second->to_ != from ||
        send->second->stage_ != Sending::Stage::announced) {
      return;
    }
    send->second->stage_ = Sending::Stage::matched;
    team_.mesh.schedule(*send->second);
  } else if (frame == GroupFrame::credit) {
    Lane& lane = lanes_[from];
    lane.messages_out -= std::min<std::uint64_t>(lane.messages_out, part.header.index);
    lane.bytes_out -= std::min(lane.bytes_out, number);
    pump(from);
  } else if (frame == GroupFrame::withdraw) {
    withdraw(from, number);
  }
}

void Mailbox::withdraw(int from, std::uint64_t send) {
  if (Receiving* const receive = transfer(from, send)) {
    std::erase(transfers_, receive);
    team_.mesh.unschedule(*receive);
    receive->send_ = receive->received_ = 0;
    if (!std::exchange(receive->asked_, false)) owe(from, 0);
    receive->buffer_ = {};
    return place(*receive);
  }
  auto& waiting = lanes_[from].unexpected;
  const auto found = std::find_if(waiting.begin(), waiting.end(), [&](const Unexpected& early) {
    return frame_of(early.part.header) == GroupFrame::announce && early.part.header.frame == send;
  });
  if (found == waiting.end()) return;
  forget(from, found);
  owe(from, 0);
}

/// Ends what can no longer succeed.
void Mailbox::review() {
  const auto trouble = [&](int rank) {
    if (closed_) return Result<>(Status::closed);
    return team_.absent(rank) ? team_.absence(rank) : Result<>();
  };
  for (auto next = sends_.begin(); next != sends_.end();) {
    Sending& send = *(next++)->second;
    if (Result<> clear = trouble(send.to_); !clear) send.fail(std::move(clear));
  }
  for (Receiving* receive : std::vector(transfers_)) {
    if (Result<> clear = trouble(receive->envelope_.rank); !clear) {
      receive->end_transfer(std::move(clear));
    }
  }
  for (Receiving* receive : std::exchange(posted_, {})) {
    Result<> clear = obstacle(*receive);
    clear ? posted_.push_back(receive) : receive->finish(std::move(clear));
  }
}

void Mailbox::rank_absent(int rank, bool died) {
  if (died && !std::exchange(lanes_[rank].mourned, true)) unreported_.push_back(rank);
  review();
}

void Mailbox::close() {
  closed_ = true;
  review();
  for (Lane& lane : lanes_) lane.unexpected.clear();
  unexpected_ = 0;
}

}  // namespace tailrace::detail

#include "device/strays.hpp"

#include <algorithm>
#include <numeric>

#include "device/windows.hpp"

namespace tailrace::detail {

Strays::Strays(Assembler& main, Clock::duration timeout, std::size_t limit)
    : main_(main), timeout_(timeout), limit_(limit), members_(main.sources().size()) {}

bool Strays::take(Message& message, bool may_repeat) {
  const Part* const part = std::find_if(message.begin(), message.end(), [](const Part& each) {
    return (each.header.flags & (flag::missing | flag::late)) == 0;
  });
  const auto index = part == message.end() ? std::nullopt : main_.index_of(part->header.source);
  if (!index) return false;
  follow(*index, part->header.frame);
  if (!members_[*index].aside || !aside_) return false;

  Assembler& aside = *aside_;
  aside.add(std::move(message), may_repeat,
            [&](std::uint64_t frame) { timers_.emplace_back(Clock::now() + timeout_, frame); });
  while (!timers_.empty() &&
         (!aside.is_open(timers_.front().second) || aside.held_bytes() > limit_)) {
    if (aside.is_open(timers_.front().second)) aside.close(timers_.front().second);
    timers_.pop_front();
  }
  aside.hand_over(main_);
  return true;
}

void Strays::follow(std::size_t index, std::uint64_t frame) {
  Member& member = members_[index];
  const std::uint64_t from = member.heard ? member.frame : latest_.value_or(frame);
  if (frames_between(from, frame) > least_leap) {
    const bool joins_strays =
        members_aside_ != 0 && is_near(index, true, frame, frames_between(from, frame) / 2);
    member.aside || joins_strays ? jump(index, from, frame) : note_leap(index, from, frame);
  } else if (member.aside && latest_ && from <= *latest_ && *latest_ <= frame) {
    place(index, false);  // It was only ahead, or behind.
  }
  member.heard = true;
  member.frame = frame;
  if (!member.aside) latest_ = frame;
  if (leap_) member.heard_at = Clock::now();
}

void Strays::note_leap(std::size_t index, std::uint64_t from, std::uint64_t to) {
  const Clock::time_point now = Clock::now();
  if (!leap_ || leap_->member == index || now - leap_->at > 4 * timeout_ ||
      frames_between(from, to) / 2 > frames_between(leap_->from, leap_->to)) {
    leap_ = {index, from, to, now};
  }
}

void Strays::hear(const Notice& notice) {
  const std::optional<std::size_t> index = main_.index_of(notice.source);
  if (notice.kind == Notice::Kind::jump) {
    if (!index) return;
    members_[*index].named = true;
    if (notice.last < notice.first) {
      main_.retract_gaps(*index, notice.last);
      if (aside_) aside_->retract_gaps(*index, notice.last);
    }
    jump(*index, notice.first, notice.last);
  } else if (index && members_[*index].aside && aside_) {
    aside_->hear(notice);
    aside_->hand_over(main_);
  } else {
    main_.hear(notice);
  }
}

bool Strays::is_near(std::size_t index, bool aside, std::uint64_t frame,
                     std::uint64_t reach) const {
  return std::ranges::any_of(members_, [&](const Member& other) {
    return &other != &members_[index] && other.heard && other.aside == aside &&
           frames_between(other.frame, frame) <= reach;
  });
}

void Strays::jump(std::size_t index, std::uint64_t from, std::uint64_t to) {
  Member& member = members_[index];
  const std::uint64_t reach = frames_between(from, to) / 2;
  const bool returns = member.left_at && frames_between(*member.left_at, to) <= reach;
  const bool aside = !returns && !is_near(index, false, to, reach);
  if (aside && !member.aside) member.left_at = from;
  member.heard = true;
  member.frame = to;
  place(index, aside);
}

void Strays::place(std::size_t index, bool aside) {
  Member& member = members_[index];
  if (member.aside == aside) return;
  if (members_aside_ == 0) {
    while (close_one()) continue;
    timers_.clear();
    aside_.emplace(main_.sources());
  }
  if (!aside_) return;
  member.aside = aside;
  if (!aside) member.left_at.reset();
  members_aside_ = aside ? members_aside_ + 1 : members_aside_ - 1;
  (aside ? *aside_ : main_).set_absent(main_.sources()[index], false);
  give_up_at_ = std::min(give_up_at_, Clock::now() + timeout_);
  if (2 * members_aside_ > members_.size()) change_places();
}

void Strays::change_places() {
  if (!aside_) return;
  main_.hand_over(*aside_);
  std::swap(main_, *aside_);
  for (Member& member : members_) {
    member.aside = !member.aside;
    member.left_at.reset();
  }
  members_aside_ = members_.size() - members_aside_;
  timers_.clear();
  const Clock::time_point due = Clock::now() + timeout_;
  for (const std::uint64_t frame : aside_->open_frames()) timers_.emplace_back(due, frame);
  latest_.reset();
  leap_.reset();
  changed_places_ = true;
}

bool Strays::suspect(std::uint64_t frame, bool pressed) {
  if (!leap_) return false;
  const Leap leap = *leap_;
  const Clock::time_point now = Clock::now();
  if (now - suspected_at_ < std::min<Clock::duration>(timeout_ / 8, std::chrono::milliseconds(1)))
    return false;
  suspected_at_ = now;

  const std::uint64_t middle = std::midpoint(leap.from, leap.to);
  const Clock::time_point since = pressed ? leap.at : leap.at + timeout_;
  std::vector<std::size_t> leapt;
  std::vector<std::size_t> stayed;
  bool all_leapt = true;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const Member& member = members_[index];
    if (!member.heard || member.aside) continue;
    const bool has_leapt = (member.frame > middle) == (leap.to > middle);
    all_leapt = all_leapt && has_leapt;
    if (has_leapt || member.heard_at > since) (has_leapt ? leapt : stayed).push_back(index);
  }
  if (all_leapt || leapt.empty()) leap_.reset();
  if (leapt.empty() || stayed.empty()) return false;
  std::vector<std::uint32_t> awaited;
  main_.awaited(frame, awaited);
  if ((frame > middle) != (leap.to > middle) &&
      !std::ranges::binary_search(awaited, main_.sources()[leap.member])) {
    return false;
  }

  leap_.reset();
  if (leapt.size() > stayed.size()) leapt.swap(stayed);
  const std::uint64_t others = members_[stayed.front()].frame;
  for (const std::uint64_t open : main_.open_frames()) {
    if ((open > middle) != (others > middle)) main_.close(open);
  }
  if (others <= middle) main_.forget_from(middle + 1);
  for (const std::size_t index : leapt) {
    Member& member = members_[index];
    if (!std::exchange(member.named, true)) {
      findings_.push_back({main_.sources()[index], member.frame, others});
    }
    place(index, true);
  }
  give_up_at_ = now;
  check(now);
  return true;
}

Clock::time_point Strays::next_check() const noexcept {
  return timers_.empty() ? give_up_at_ : std::min(give_up_at_, timers_.front().first);
}

void Strays::check(Clock::time_point now) {
  const bool gives_up = now >= give_up_at_;
  if (gives_up) give_up_at_ = Clock::time_point::max();
  if (!aside_) return;
  for (std::size_t index = 0; gives_up && index < members_.size(); ++index) {
    (members_[index].aside ? main_ : *aside_).set_absent(main_.sources()[index], true);
  }
  for (; !timers_.empty() && timers_.front().first <= now; timers_.pop_front()) {
    if (aside_->is_open(timers_.front().second)) aside_->close(timers_.front().second);
  }
  aside_->hand_over(main_);
}

bool Strays::close_one() {
  if (!aside_ || aside_->empty()) return false;
  aside_->close(aside_->lowest());
  aside_->hand_over(main_);
  return true;
}

}  // namespace tailrace::detail

// A venue's ends, and what they hear at the meeting point. Their links are in venue_links.cpp.

#include "link/net/venue.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.hpp"

namespace tailrace::detail::net {

Venue::Venue(Surroundings surroundings, std::vector<Route> routes, std::shared_ptr<LinkMaker> maker)
    : surroundings_(std::move(surroundings)),
      routes_(std::move(routes)),
      maker_(std::move(maker)) {}

std::shared_ptr<Venue> Venue::create(Surroundings surroundings, std::vector<Route> routes,
                                     std::shared_ptr<LinkMaker> maker) {
  auto venue =
      std::make_shared<Venue>(std::move(surroundings), std::move(routes), std::move(maker));
  venue->surroundings_.task =
      std::make_shared<const Task>(venue->surroundings_.manners->engine, venue, &Venue::service);
  if (venue->directed()) venue->doorway_.emplace(venue->surroundings_);
  return venue;
}

void Venue::add(Party party, EndInfo info) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t end = party.end;
  if (directed()) {
    members_[end] = {std::move(party), std::move(info)};
    return;
  }
  surroundings_.task->schedule();
  if (!meeting_) meeting_.emplace(surroundings_, routes_, doorway_.emplace(surroundings_));
  meeting_->try_to_host();
  if (const std::string why = meeting_->objection(party); !why.empty()) throw Error(why);
  enrol(members_[end] = {std::move(party), std::move(info)});
}

void Venue::remove(std::uint64_t end) noexcept {
  const std::lock_guard lock(mutex_);
  const auto member = members_.find(end);
  if (member == members_.end() || member->second.retired_until) return;
  members_.erase(member);
  if (meeting_) meeting_->say(Withdraw{end});
  surroundings_.task->schedule();
}

void Venue::retire(std::uint64_t end, Clock::time_point deadline) noexcept {
  const std::lock_guard lock(mutex_);
  const auto member = members_.find(end);
  if (member == members_.end() || member->second.retired_until) return;
  member->second.retired_until = deadline;
  tend_members();
  surroundings_.task->schedule();
}

void Venue::enrol(Member& member) {
  member.enrol_again_at.reset();
  meeting_->say(Enrol{member.party});
}

void Venue::enrol_later(Member& member) const {
  if (directed()) return;
  const auto wait = std::chrono::nanoseconds(surroundings_.manners->identity.heartbeat_ns) / 2;
  if (!member.enrol_again_at) member.enrol_again_at = Clock::now() + wait;
  surroundings_.task->schedule(wait);
}

void Venue::complain(Member& member, const std::string& why) {
  if (std::exchange(member.last_complaint, why) == why) return;
  member.info.complain(Status::refused,
                       fmt::format("cannot join {}: {}", member.info.address, why));
}

void Venue::service() {
  const std::lock_guard lock(mutex_);
  if (!doorway_) return;
  if (meeting_) hear(meeting_->service());
  doorway_->service([&](std::unique_ptr<Talk> talk, const Note& note) {
    if (const auto* const join = std::get_if<Join>(&note)) return answer(std::move(talk), *join);
    if (meeting_) meeting_->admit(std::move(talk), note);
  });
  finish_answers();
  for (auto tie = ties_.begin(); tie != ties_.end();) {
    tie = tend(tie->first.first, tie->second) ? std::next(tie) : ties_.erase(tie);
  }
  tend_members();
  if (members_.empty() && ties_.empty() && meeting_ && !meeting_->has_guests()) shut();
  serviced_.notify_all();
}

void Venue::hear(const Meeting::News& news) {
  for (auto& [end, member] : members_) {
    if (news.began && !(member.retired_until && member.enrolled)) enrol(member);
    if (!news.complaint.empty()) complain(member, news.complaint);
    if (news.unreachable && member.retired_until && !member.enrolled)
      member.retired_until = Clock::now();
  }
  for (const Note& note : news.notes) hear(note);
}

void Venue::hear(const Note& note) {
  if (std::holds_alternative<OpenDoor>(note)) {
    if (door_.empty()) door_ = doorway_->listen_towards(routes_);
    return meeting_->say(Door{door_});
  }
  const auto end_of = [](const auto& any) -> std::uint64_t {
    if constexpr (requires { any.end; }) return any.end;
    return 0;
  };
  const auto found = members_.find(std::visit(end_of, note));
  if (found == members_.end()) return;
  Member& member = found->second;
  if (const auto* const expect = std::get_if<Expect>(&note)) {
    const auto tie = tie_between(expect->end, expect->peer);
    const bool linked = tie != ties_.end() && tie->second.session;
    if (!linked && !(member.retired_until && member.enrolled)) member.expected.insert(expect->peer);
  } else if (const auto* const introduction = std::get_if<Introduce>(&note)) {
    introduce(member, *introduction);
  } else if (const auto* const refusal = std::get_if<Refuse>(&note)) {
    complain(member, text::printable(refusal->why));
    if (member.retired_until) member.retired_until = Clock::now();
    enrol_later(member);
  } else {
    member.enrolled = true;
  }
}

void Venue::tend_members() {
  const Clock::time_point now = Clock::now();
  for (auto entry = members_.begin(); entry != members_.end();) {
    Member& member = entry->second;
    if (member.retired_until &&
        (now >= *member.retired_until || (member.enrolled && member.expected.empty()))) {
      meeting_->say(Withdraw{entry->first});
      entry = members_.erase(entry);
      continue;
    }
    if (member.enrol_again_at && now >= *member.enrol_again_at) enrol(member);
    for (const auto& time : {member.retired_until, member.enrol_again_at}) {
      if (time) surroundings_.task->schedule(*time - now);
    }
    ++entry;
  }
}

bool Venue::owes_anything() {
  return !members_.empty() || std::any_of(ties_.begin(), ties_.end(), [](const auto& tie) {
    const auto& session = tie.second.session;
    return session && !session->over() && !session->suspended();
  });
}

bool Venue::unused() {
  const std::lock_guard lock(mutex_);
  return members_.empty() && ties_.empty() && !meeting_;
}

void Venue::close(Clock::time_point deadline) noexcept {
  std::unique_lock lock(mutex_);
  serviced_.wait_until(lock, deadline, [&] { return !owes_anything(); });
  shut();
}

void Venue::shut() {
  for (auto& [link, tie] : ties_) {
    if (tie.session) tie.session->abandon();
  }
  ties_.clear();
  answers_.clear();
  members_.clear();
  meeting_.reset();
  doorway_.reset();
  door_.clear();
}

}  // namespace tailrace::detail::net

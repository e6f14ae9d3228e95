#include "link/net/meeting.hpp"

#include "link/net/session.hpp"

namespace tailrace::detail::net {

Meeting::Meeting(const Surroundings& surroundings, const std::vector<Route>& routes,
                 Doorway& doorway)
    : surroundings_(surroundings),
      routes_(routes),
      doorway_(doorway),
      dial_(surroundings, routes) {}

void Meeting::try_to_host() {
  if (roster_ || to_host_.talk || !doorway_.listen_at(routes_)) return;
  dial_.hang_up();
  roster_.emplace([this](std::uint64_t guest, Note note) {
    if (guest != Roster::host) return guests_.at(guest).talk->say(note);
    news_.notes.push_back(std::move(note));
    surroundings_.task->schedule();
  });
  news_.began = true;
}

void Meeting::say(const Note& note) {
  if (roster_) roster_->hear(Roster::host, note);
  if (to_host_.talk) to_host_.talk->say(note);
}

void Meeting::admit(std::unique_ptr<Talk> talk, const Note& first) {
  if (!roster_ || !std::holds_alternative<Beat>(first)) return;
  talk->say(Beat{});
  guests_[++last_guest_].talk = std::move(talk);
  surroundings_.task->schedule();
}

/// Returns false once the line has ended.
template <class Hear>
bool Meeting::keep_up(Line& line, Hear hear) {
  // Little hangs on these heartbeats, so they are fewer than a link's.
  constexpr int slower = 4;
  constexpr unsigned notes_a_pass = 1024;
  try {
    for (unsigned count = 0; std::optional<Note> note = line.talk->hear(); line.quiet_beats = 0) {
      hear(std::move(*note));
      if (++count < notes_a_pass) continue;
      surroundings_.task->schedule();
      break;
    }
  } catch (const Error&) {
    return false;
  }
  const Clock::time_point now = Clock::now();
  if (now >= line.next_beat) {
    if (++line.quiet_beats > Session::silence) return false;
    line.talk->say(Beat{});
    line.next_beat = now + slower * line.talk->heartbeat();
  }
  soonest_beat_ = std::min(soonest_beat_, line.next_beat);
  return true;
}

Meeting::News Meeting::service() {
  soonest_beat_ = Clock::time_point::max();
  for (auto guest = guests_.begin(); guest != guests_.end();) {
    if (keep_up(guest->second, [&](const Note& note) { roster_->hear(guest->first, note); })) {
      ++guest;
      continue;
    }
    roster_->forget(guest->first);
    guest = guests_.erase(guest);
  }
  if (to_host_.talk &&
      !keep_up(to_host_, [&](Note note) { news_.notes.push_back(std::move(note)); })) {
    to_host_ = {};
  }
  if (!roster_ && !to_host_.talk) seek_host();
  if (soonest_beat_ != Clock::time_point::max())
    surroundings_.task->schedule(soonest_beat_ - Clock::now());
  return std::exchange(news_, {});
}

void Meeting::seek_host() {
  std::string complaint;
  if (dial_.due()) {
    try {
      try_to_host();
    } catch (const Error& error) {
      complaint = error.what();
    }
    if (roster_) return;
    if (Talk* const talk = dial_.call()) talk->say(Beat{});
  }
  if (dial_.hear()) {
    to_host_.talk = dial_.succeed();
    news_.began = met_before_ = true;
    return surroundings_.task->schedule();
  }
  if (const auto failure = dial_.failure()) {
    const std::string& place = dial_.target().place;
    // With several places to try, a stranger at one of them matters only if all the others fail.
    if (failure->mismatch) mismatch_ = place + ": " + failure->why;
    if (failure->unanswered && !met_before_ && routes_[dial_.target().rail].here()) {
      mismatch_ = place + ": the port is taken by something that does not answer";
    }
    if (dial_.rounds_failed() != 0) {
      news_.unreachable = !failure->refused || !routes_[0].here() || dial_.rounds_failed() > 1;
      if (complaint.empty()) complaint = std::exchange(mismatch_, "");
    }
  }
  if (!complaint.empty()) news_.complaint = complaint;
}

}  // namespace tailrace::detail::net

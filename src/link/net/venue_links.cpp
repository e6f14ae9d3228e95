// A venue's links: dialling them, answering for them, and finding them new rails.

#include <algorithm>

#include "link/net/link_maker.hpp"
#include "link/net/venue.hpp"
#include "os/identity.hpp"

namespace tailrace::detail::net {

Venue::Ties::iterator Venue::tie_between(std::uint64_t end, std::uint64_t peer) {
  return std::find_if(ties_.begin(), ties_.end(), [&](const auto& entry) {
    const Tie& tie = entry.second;
    return tie.own.end == end && tie.peer == peer && !(tie.session && tie.session->over());
  });
}

void Venue::introduce(Member& member, const Introduce& introduction) {
  const std::uint64_t peer = introduction.peer;
  if (member.shunned.contains(peer) || (member.retired_until && !member.expected.contains(peer)) ||
      tie_between(member.party.end, peer) != ties_.end()) {
    return;
  }
  try {
    auto routes =
        introduction.places.empty() ? routes_ : routes_to(surroundings_.kinds, introduction.places);
    Tie& tie = ties_[{os::random_id(), member.party.end}] = {
        .own = member.party, .peer = peer, .routes = std::move(routes)};
    tie.dials.emplace_back(surroundings_, tie.routes);
  } catch (const Error& error) {
    complain(member, error.what());
  }
}

/// Returns false if the end has gone, or if the two disagree.
bool Venue::establish(std::uint64_t link, Tie& tie, const Party& peer, Clock::duration heartbeat) {
  const auto found = members_.find(tie.own.end);
  if (found == members_.end() || peer.end != tie.peer || peer.sends == tie.own.sends ||
      cut_off_.contains(peer.node) || peer.channel != tie.own.channel ||
      !shape_of(tie.own).disagreement(shape_of(peer)).empty()) {
    return false;
  }
  Member& member = found->second;
  const SessionTerms terms{.id = link,
                           .address = member.info.address,
                           .peer = peer.node,
                           .heartbeat = heartbeat,
                           .bell = member.info.bell,
                           .keeper = surroundings_.task};
  tie.session = maker_->make(terms, tie.own, peer, member.retired_until ? nullptr : &member.info);
  member.expected.erase(peer.end);
  member.failed_calls = 0;
  member.last_complaint.clear();
  return true;
}

Venue::Tie* Venue::tie_for(const Join& join, Clock::duration heartbeat) {
  if (const auto known = ties_.find({join.link, join.to}); known != ties_.end()) {
    Tie& tie = known->second;
    return tie.session && !tie.session->over() && tie.peer == join.from.end ? &tie : nullptr;
  }
  const auto member = members_.find(join.to);
  if (!join.fresh || member == members_.end() || member->second.shunned.contains(join.from.end) ||
      (member->second.retired_until && member->second.enrolled &&
       !member->second.expected.contains(join.from.end))) {
    return nullptr;
  }
  if (const auto old = tie_between(join.to, join.from.end); old != ties_.end()) {
    // Either the peer has given the old link up, or both are dialling, and the sender's call wins.
    if (!old->second.session && old->second.own.sends) return nullptr;
    if (old->second.session) old->second.session->abandon();
    ties_.erase(old);
  }
  Tie tie{.own = member->second.party, .peer = join.from.end};
  if (!establish(join.link, tie, join.from, heartbeat)) return nullptr;
  return &ties_.emplace(std::pair(join.link, join.to), std::move(tie)).first->second;
}

void Venue::answer(std::unique_ptr<Talk> talk, const Join& join) {
  const Tie* const tie = tie_for(join, talk->heartbeat());
  talk->say(tie != nullptr ? Note(Joined{tie->own}) : Unknown{});
  answers_.push_back({std::move(talk), tie != nullptr ? tie->session : nullptr, join.rail});
}

void Venue::finish_answers() {
  answers_.remove_if([&](Answer& answer) {
    try {
      if (!answer.talk->flush()) {
        surroundings_.task->schedule(Talk::patience);
        return Clock::now() - answer.talk->begun > 2 * Talk::patience;
      }
      if (const auto session = answer.session.lock())
        session->add_rail(answer.rail, answer.talk->release());
    } catch (const Error&) {
      return true;  // The caller tries again.
    }
    return true;
  });
}

/// Returns false if there is to be no link. The meeting point then says whether to try again.
bool Venue::call_first(std::uint64_t link, Tie& tie) {
  const auto member = members_.find(tie.own.end);
  if (member == members_.end()) return false;
  Dial& dial = tie.dials.front();
  if (Talk* const talk = dial.due() ? dial.call() : nullptr) {
    talk->say(Join{link, static_cast<std::uint8_t>(dial.target().rail), true, tie.peer, tie.own});
  }
  if (const std::optional<Note> reply = dial.hear()) {
    const auto* const joined = std::get_if<Joined>(&*reply);
    if (joined != nullptr) {
      const Dial::Target target = dial.target();
      const auto talk = dial.succeed();
      if (!establish(link, tie, joined->party, talk->heartbeat())) {
        if (tie.missed) tie.missed("it disagrees about the channel");
        return false;
      }
      tie.answered.insert(target.place);
      tie.dials.clear();
      for (std::size_t rail = 0; rail < tie.routes.size(); ++rail) {
        tie.dials.emplace_back(surroundings_, tie.routes, rail).prefer(target.place);
      }
      tie.session->add_rail(target.rail, talk->release());
      return true;
    }
    dial.fail({.why = "the other end is no longer there", .refused = true});
  }
  const auto failure = dial.failure();
  if (!failure || dial.rounds_failed() == 0) return true;
  if (tie.missed) {
    tie.missed(dial.target().place + ": " + failure->why);
    return false;
  }
  // An end that has just gone cannot be reached either, but it is not introduced again.
  constexpr unsigned telling = 3;
  if (!failure->refused && ++member->second.failed_calls >= telling) {
    complain(member->second,
             "another end cannot be reached at " + dial.target().place + ": " + failure->why);
  }
  member->second.expected.erase(tie.peer);
  enrol_later(member->second);
  return false;
}

void Venue::call_again(std::uint64_t link, Tie& tie, Dial& dial) {
  const std::size_t rail = dial.target().rail;
  // A call that is under way is finished even so, since the peer may have answered it already.
  if (Talk* const talk = tie.session->wants_rail(rail) && dial.due() ? dial.call() : nullptr) {
    talk->say(Join{link, static_cast<std::uint8_t>(rail), false, tie.peer, tie.own});
  }
  const bool was_the_peers = tie.answered.contains(dial.target().place);
  if (const std::optional<Note> reply = dial.hear()) {
    if (std::holds_alternative<Joined>(*reply)) {
      tie.answered.insert(dial.target().place);
      return tie.session->add_rail(rail, dial.succeed()->release());
    }
    // Whoever is there now does not know the link: the peer has been restarted, or has given it up.
    if (was_the_peers) tie.session->note_stranger();
    dial.fail({.why = "it does not know the link"});
  }
  if (const auto failure = dial.failure(); failure && failure->refused && was_the_peers)
    tie.session->note_refusal();
}

/// Returns false once the tie is of no more use.
bool Venue::tend(std::uint64_t link, Tie& tie) {
  if (!tie.session && !call_first(link, tie)) return false;
  if (!tie.session) return true;
  for (Dial& dial : tie.dials) call_again(link, tie, dial);
  if (!tie.session->over()) return true;
  if (tie.missed && !tie.session->answered()) tie.missed("it hung up without answering");
  if (const auto member = members_.find(tie.own.end); member != members_.end()) {
    if (!tie.session->fault().empty()) member->second.shunned.insert(tie.peer);
    if (tie.session->lost()) enrol_later(member->second);
  }
  return false;
}

}  // namespace tailrace::detail::net

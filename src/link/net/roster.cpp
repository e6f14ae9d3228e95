#include "link/net/roster.hpp"

#include <fmt/core.h>

#include "link/protocol_error.hpp"

namespace tailrace::detail::net {

ChannelShape shape_of(const Party& party) {
  return {static_cast<Pattern>(party.pattern), party.receivers, party.index, party.sends};
}

void Roster::hear(std::uint64_t guest, const Note& note) {
  if (const auto* const enrolment = std::get_if<Enrol>(&note)) {
    enrol(guest, enrolment->party);
  } else if (const auto* const withdrawal = std::get_if<Withdraw>(&note)) {
    ends_.erase(withdrawal->end);
  } else if (const auto* const door = std::get_if<Door>(&note)) {
    doors_[guest].places = door->places;
    send_callers(doors_[guest]);
  } else if (!std::holds_alternative<Beat>(note)) {
    throw ProtocolError("it sent a note out of turn");
  }
}

void Roster::forget(std::uint64_t guest) {
  std::erase_if(ends_, [&](const auto& entry) { return entry.second.guest == guest; });
  doors_.erase(guest);
}

std::string Roster::objection(const Party& party) const {
  constexpr std::size_t end_limit = 65536;
  if (ends_.size() >= end_limit)
    return fmt::format("a meeting point has at most {} ends", end_limit);
  std::vector<ChannelShape> others;
  for (const auto& [id, other] : ends_) {
    if (id == party.end || other.party.channel != party.channel) continue;
    if (std::string why = shape_of(party).disagreement(shape_of(other.party)); !why.empty())
      return why;
    others.push_back(shape_of(other.party));
  }
  return shape_of(party).crowding(others);
}

void Roster::enrol(std::uint64_t guest, const Party& party) {
  if (std::string why = objection(party); !why.empty())
    return tell_(guest, Refuse{party.end, std::move(why)});
  const Entry& entry = ends_[party.end] = {party, guest};
  for (const auto& [id, other] : ends_) {
    if (other.party.channel != party.channel || !shape_of(party).links_with(shape_of(other.party)))
      continue;
    party.sends ? match(entry, other) : match(other, entry);
  }
  tell_(guest, Enrolled{party.end});
}

void Roster::match(const Entry& sender, const Entry& receiver) {
  tell_(sender.guest, Expect{sender.party.end, receiver.party.end});
  const bool to_sender =
      receiver.guest != host &&
      (sender.guest == host || (receiver.party.on_loopback && !sender.party.on_loopback));
  const Entry& dialler = to_sender ? receiver : sender;
  const Entry& dialled = to_sender ? sender : receiver;
  if (dialled.guest == host)
    return tell_(dialler.guest, Introduce{dialler.party.end, dialled.party.end, {}});
  const auto [door, is_new] = doors_.try_emplace(dialled.guest);
  if (is_new) tell_(dialled.guest, OpenDoor{});
  door->second.waiting.emplace_back(dialler.party.end, dialled.party.end);
  if (door->second.places) send_callers(door->second);
}

void Roster::send_callers(Entrance& entrance) {
  for (const auto& [end, peer] : std::exchange(entrance.waiting, {})) {
    const auto dialler = ends_.find(end);
    if (dialler == ends_.end()) continue;
    if (entrance.places->empty()) {
      tell_(
          dialler->second.guest,
          Refuse{end,
                 "another end has no place to listen at, and nor is it at the channel's address"});
    } else {
      tell_(dialler->second.guest, Introduce{end, peer, *entrance.places});
    }
  }
}

}  // namespace tailrace::detail::net

#include "cluster/directory.hpp"

#include "cluster/fields.hpp"

namespace tailrace::detail {
namespace {

/// A question that comes sooner after the last waits for the same answer.
constexpr auto ask_again_after = std::chrono::milliseconds(400);

struct Summons {
  std::string receiver;
  std::vector<std::string> senders;
};

/// A sender that was summoned is being restarted.
struct Excuse {
  std::string receiver;
  std::string sender;
};

using DirectoryNote = std::variant<Lookup, Found, Away, Summons, Excuse>;

void pass_on(Tree& tree, WireId wire, const DirectoryNote& note) {
  tree.send_note(wire, fields::pack(note));
}

}  // namespace

void ProcessDirectory::note_up(const std::string& name) {
  Entry& entry = entries_[name];
  entry.up = true;
  if (!entry.waiting.empty()) tell_(name, OpenDoor{});
}

void ProcessDirectory::note_down(const std::string& name) {
  Entry& entry = entries_[name];
  entry.up = false;
  entry.door = {};
  for (const Asker& asker : entry.waiting) answer(asker, Away{name});
}

bool ProcessDirectory::hear(const std::string& name, const Answer& answer, Clock::time_point now) {
  if (const auto* const lookup = std::get_if<Lookup>(&answer)) {
    look_up(*lookup, name, now);
  } else if (const auto* const opened = std::get_if<DoorOpened>(&answer)) {
    settle({name, opened->door});
  } else if (const auto* const wanted = std::get_if<Summon>(&answer)) {
    summon(name, wanted->senders);
  } else {
    return false;
  }
  return true;
}

void ProcessDirectory::hear(WireId wire, std::string_view note, Clock::time_point now) {
  const auto heard = fields::unpack<DirectoryNote>(note);
  if (const auto* const lookup = std::get_if<Lookup>(&heard)) {
    look_up(*lookup, wire, now);
  } else if (const auto* const found = std::get_if<Found>(&heard)) {
    settle(*found);
  } else if (const auto* const away = std::get_if<Away>(&heard)) {
    for (const Asker& asker : entries_[away->name].waiting) {
      if (asker != Asker(wire)) answer(asker, *away);
    }
  } else if (const auto* const summons = std::get_if<Summons>(&heard)) {
    summon(summons->receiver, summons->senders);
  } else {
    excuse(std::get<Excuse>(heard).receiver, std::get<Excuse>(heard).sender);
  }
}

void ProcessDirectory::look_up(const Lookup& lookup, const Asker& asker, Clock::time_point now) {
  const std::optional<Rank> host = host_of_(lookup.name);
  if (!host) return;
  const bool here = host == tree_.rank();
  Entry& entry = entries_[lookup.name];
  if (!here && entry.door.id == lookup.stale) entry.door = {};
  if (entry.door.id != 0) return answer(asker, Found{lookup.name, entry.door});

  // While the tree heals, the way there may lead back to the asker.
  const WireId way = here ? 0 : tree_.towards(*host);
  if (!here && asker == Asker(way)) return;
  entry.waiting.insert(asker);
  if (here && !entry.up) return answer(asker, Away{lookup.name});
  if (entry.asked && now - *entry.asked < ask_again_after) return;
  entry.asked = now;
  here ? tell_(lookup.name, OpenDoor{}) : pass_on(tree_, way, lookup);
}

void ProcessDirectory::settle(const Found& found) {
  Entry& entry = entries_[found.name];
  entry.door = found.door;
  entry.asked.reset();
  for (const Asker& asker : std::exchange(entry.waiting, {})) answer(asker, found);
}

/// The order is Found or Away.
void ProcessDirectory::answer(const Asker& asker, const Order& order) {
  if (const auto* const name = std::get_if<std::string>(&asker)) return tell_(*name, order);
  const auto* const found = std::get_if<Found>(&order);
  pass_on(tree_, std::get<WireId>(asker),
          found != nullptr ? DirectoryNote(*found) : std::get<Away>(order));
}

void ProcessDirectory::summon(const std::string& receiver,
                              const std::vector<std::string>& senders) {
  std::map<WireId, std::vector<std::string>> elsewhere;
  for (const std::string& sender : senders) {
    const std::optional<Rank> host = host_of_(sender);
    if (host == tree_.rank()) {
      entries_[sender].up ? tell_(sender, Summoned{receiver}) : excuse(receiver, sender);
    } else if (host) {
      elsewhere[tree_.towards(*host)].push_back(sender);
    }
  }
  for (auto& [wire, names] : elsewhere) pass_on(tree_, wire, Summons{receiver, std::move(names)});
}

void ProcessDirectory::excuse(const std::string& receiver, const std::string& sender) {
  const std::optional<Rank> host = host_of_(receiver);
  if (host == tree_.rank()) return tell_(receiver, Away{sender});
  if (host) pass_on(tree_, tree_.towards(*host), Excuse{receiver, sender});
}

}  // namespace tailrace::detail

#include "run/root/broker.hpp"

#include <fmt/core.h>

namespace tailrace::runner {

using detail::Hire;
using detail::RankEnd;

void Broker::decree(const detail::SideNote& note) {
  herald_.decree(detail::PackedNote{pack_note(note)});
}

void Broker::hear(Rank from, const detail::PackedNote& packed) {
  detail::SideNote note = detail::unpack_note(packed.bytes);
  if (auto* const hire = std::get_if<Hire>(&note)) {
    place(from, std::move(*hire));
  } else if (const auto* const output = std::get_if<detail::WorkerOutput>(&note)) {
    const std::string host = in_cluster_ ? "[" + census_.hosts.at(from).name + "] " : "";
    console_.quote(host + output->name + ": ", output->lines, output->to_errors);
  } else if (const auto* const end = std::get_if<RankEnd>(&note)) {
    note_end(*end);
  } else if (const auto* const door = std::get_if<detail::RankDoor>(&note)) {
    if (grouped_.insert(door->device).second) {
      for (const auto& [id, earlier] : ends_) {
        if (id.device == door->device) decree(earlier);
      }
    }
    decree(note);
  } else if (const auto worker = workers_.find(ticket_of(note)); worker != workers_.end()) {
    decree(note);
    if (!std::holds_alternative<detail::WorkerGone>(note)) return;
    --loads_[worker->second.worker];
    workers_.erase(worker);
  }
}

void Broker::place(Rank from, Hire hire) {
  if (hire.host == Hire::anywhere) {
    hire.host = from;
    for (const auto& [rank, host] : census_.hosts) {
      if (!host.lost && loads_[rank] < loads_[hire.host]) hire.host = rank;
    }
  }
  const auto host = census_.hosts.find(hire.host);
  if (host == census_.hosts.end()) {
    return decree(refusal_of(hire, fmt::format("the run has no host of rank {}", hire.host)));
  }
  if (host->second.lost) {
    return decree(refusal_of(hire, fmt::format("the host of rank {} has been lost", hire.host)));
  }
  workers_[hire.ticket] = {from, hire.host};
  ++loads_[hire.host];
  decree(hire);
}

void Broker::note_end(ReplicaId id, Stage stage) {
  const Record& replica = census_[id];
  if (id.replica >= replica.spec->replicas) return;
  const char* how = stage == Stage::finished ? "has finished" : "has died";
  if (stage == Stage::lost) how = "was lost with its host";
  note_end(
      {id.device, id.replica, stage != Stage::finished, fmt::format("({}) {}", replica.name, how)});
}

/// A death is still news after a rank has left, since its links may not have said so.
void Broker::note_end(const RankEnd& end) {
  const auto [known, first] = ends_.try_emplace({end.device, end.replica}, end);
  if (!first && (known->second.died || !end.died)) return;
  known->second = end;
  if (grouped_.contains(end.device)) decree(end);
}

void Broker::lose(Rank host) {
  for (const auto& [id, record] : census_.records()) {
    if (record.rank == host && !record.ended()) note_end(id, Stage::lost);
  }
  std::erase_if(workers_, [&](const auto& entry) {
    const auto& [ticket, place] = entry;
    if (place.worker == host) {
      decree(detail::WorkerGone{.ticket = ticket, .how = "was lost with its host", .lost = true});
    } else if (place.master == host) {
      decree(detail::WorkerDismissal{ticket, true});
    }
    return place.worker == host;
  });
}

}  // namespace tailrace::runner

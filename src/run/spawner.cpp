#include "run/spawner.hpp"

#include <fmt/core.h>

#include "os/exec.hpp"
#include "workers/pair.hpp"

namespace tailrace::runner {

using detail::Hire;
using detail::SideNote;

Spawner::Spawner(const Topology& topology, const RunState& state, const Site& site,
                 detail::Tree& tree, Replicas& replicas)
    : topology_(topology),
      state_(state),
      site_(site),
      tree_(tree),
      replicas_(replicas),
      domain_(site.domain),
      nursery_(domain_, [this](const SideNote& note) { hear_worker(note); }) {}

Spawner::~Spawner() {
  for (const auto& [ticket, master] : masters_) detail::WorkerPair::clear(domain_, ticket);
}

void Spawner::report(const SideNote& note) {
  tree_.report(pack<Report>(detail::PackedNote{pack_note(note)}));
}

void Spawner::hear(Replica& replica, const detail::PackedNote& packed) {
  SideNote note = detail::unpack_note(packed.bytes);
  const auto [device, index] = replica.id();
  if (auto* const wanted = std::get_if<Hire>(&note)) {
    hire(replica, std::move(*wanted));
  } else if (const auto* const door = std::get_if<detail::RankDoor>(&note)) {
    report(detail::RankDoor{device, index, door->door});
  } else if (const auto* const end = std::get_if<detail::RankEnd>(&note)) {
    report(detail::RankEnd{device, index, end->died, end->how});
  } else if (masters_.contains(ticket_of(note))) {
    tell_worker(note);
  }
}

void Spawner::hire(Replica& master, Hire hire) {
  hire.device = master.id().device;
  masters_[hire.ticket] = &master;
  if (hire.host == Hire::here || hire.host == tree_.rank() ||
      (hire.host == Hire::anywhere && !site_.in_cluster())) {
    direct_.insert(hire.ticket);
    start(std::move(hire));
  } else if (site_.in_cluster() && site_.reach.key.empty()) {
    tell_master(refusal_of(hire,
                           "a run with no key starts no program on another host, since any user "
                           "could join it; name a key in TAILRACE_KEY_FILE"));
  } else {
    report(hire);
  }
}

void Spawner::obey(const detail::PackedNote& packed) {
  SideNote note = detail::unpack_note(packed.bytes);
  const auto* const door = std::get_if<detail::RankDoor>(&note);
  const auto* const end = std::get_if<detail::RankEnd>(&note);
  if (door != nullptr || end != nullptr) {
    const std::uint32_t device = door != nullptr ? door->device : end->device;
    for (Replica& replica : replicas_) {
      if (replica.id().device == device) replica.tell(packed);
    }
  } else if (site_.in_cluster() && site_.reach.key.empty()) {
    return;
  } else if (auto* const wanted = std::get_if<Hire>(&note)) {
    if (wanted->host == tree_.rank()) start(std::move(*wanted));
  } else if (std::holds_alternative<detail::Ready>(note) ||
             std::holds_alternative<detail::WorkerGone>(note)) {
    tell_master(note);
  } else {
    nursery_.hear(note);
  }
}

void Spawner::start(Hire hire) {
  try {
    const DeviceSpec& master = topology_.devices.at(hire.device);
    std::string program = master.program;
    if (hire.command.empty()) {
      if (!master.program_fault.empty()) throw Error(master.program_fault);
      hire.command = master.command;
    } else {
      // As a device's `command` is found.
      const std::string& word = hire.command[0];
      const bool relative = word.find('/') != std::string::npos && !word.starts_with('/');
      program = os::find_program(relative ? topology_.base + "/" + word : word);
    }
    auto& pipes = logs_.emplace(hire.ticket, Log{hire.name}).first->second.printout.pipes;
    for (const os::Pipe& pipe : pipes) nursery_.events().watch(pipe.out, hire.ticket);
    nursery_.start(hire, program, site_.reach_in(state_),
                   {std::move(pipes[0].in), std::move(pipes[1].in)});
  } catch (const Error& error) {
    hear_worker(refusal_of(hire, error.what()));
  }
}

void Spawner::tell_worker(const SideNote& note) {
  direct_.contains(ticket_of(note)) ? nursery_.hear(note) : report(note);
}

void Spawner::hear_worker(const SideNote& note) {
  const Ticket ticket = ticket_of(note);
  const bool direct = direct_.contains(ticket);
  if (std::holds_alternative<detail::WorkerGone>(note)) {
    // Enough for all that a pipe can hold, and bounded in case a child of the worker writes on.
    constexpr int most_turns = 100;
    for (int turn = 0; turn < most_turns && pass_on_output(ticket, true); ++turn) {
    }
    logs_.erase(ticket);
    direct_.erase(ticket);
  }
  direct ? tell_master(note) : report(note);
}

void Spawner::tell_master(const SideNote& note) {
  const auto master = masters_.find(ticket_of(note));
  if (master == masters_.end()) return;
  master->second->tell(detail::PackedNote{pack_note(note)});
  if (std::holds_alternative<detail::WorkerGone>(note)) masters_.erase(master);
}

void Spawner::note_down(const Replica& replica) {
  std::erase_if(masters_, [&](const auto& entry) {
    if (entry.second != &replica) return false;
    tell_worker(detail::WorkerDismissal{entry.first, true});
    detail::WorkerPair::clear(domain_, entry.first);
    return true;
  });
}

/// Returns whether there may be more.
bool Spawner::pass_on_output(Ticket ticket, bool all) {
  const auto log = logs_.find(ticket);
  std::vector<Printed> printed;
  const bool more = log != logs_.end() && log->second.printout.read({}, all, printed);
  for (Printed& lines : printed) {
    report(detail::WorkerOutput{log->second.name, lines.to_errors, std::move(lines.lines)});
  }
  return more;
}

Clock::time_point Spawner::tick() {
  nursery_.tick([&](Ticket ticket) { printing_.insert(ticket); });
  const auto may_print = [&] { return tree_.bytes_unconfirmed() < Printout::most_unconfirmed; };
  std::erase_if(printing_,
                [&](Ticket ticket) { return may_print() && !pass_on_output(ticket, false); });
  return !printing_.empty() && may_print() ? Clock::now() : nursery_.next_limit();
}

}  // namespace tailrace::runner

#pragma once

// One host's part in its devices' side notes (see workers/notes.hpp), and the workers that run on
// it. A worker that is wanted on its master's own host is started without the root; any other goes
// by the root's Broker, which places it and passes on all that is said of it.
//
// Anybody on the machine can join a run that has no key, or pose as its root. So there a program is
// started only for this host's own devices, whose lines nobody else has.

#include <set>

#include "cluster/tree.hpp"
#include "run/plan.hpp"
#include "run/replica.hpp"
#include "workers/nursery.hpp"

namespace tailrace::runner {

class Spawner {
 public:
  /// All of these must outlive it.
  Spawner(const Topology& topology, const RunState& state, const Site& site, detail::Tree& tree,
          Replicas& replicas);
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner();

  /// When it is readable, call tick().
  const os::Fd& descriptor() const noexcept { return nursery_.events().descriptor(); }

  /// Both throw Error if the note is malformed.
  void hear(Replica& replica, const detail::PackedNote& packed);
  void obey(const detail::PackedNote& packed);
  /// Its process has ended, and so must its workers.
  void note_down(const Replica& replica);
  /// Does all that is due, and returns when more will be.
  Clock::time_point tick();

 private:
  using Ticket = detail::WorkerTicket;

  struct Log {
    std::string name;
    Printout printout{};
  };

  void report(const detail::SideNote& note);
  void hire(Replica& master, detail::Hire hire);
  void start(detail::Hire hire);
  void tell_worker(const detail::SideNote& note);
  void hear_worker(const detail::SideNote& note);
  void tell_master(const detail::SideNote& note);
  bool pass_on_output(Ticket ticket, bool all);

  const Topology& topology_;
  const RunState& state_;
  const Site& site_;
  detail::Tree& tree_;
  Replicas& replicas_;
  const os::DomainDirectory domain_;
  std::map<Ticket, Replica*> masters_;  ///< Of this host, wherever their workers are.
  std::set<Ticket> direct_;             ///< Workers that the root knows nothing of.
  std::map<Ticket, Log> logs_;
  std::set<Ticket> printing_;  ///< Those that may have written something.
  detail::Nursery nursery_;
};

}  // namespace tailrace::runner

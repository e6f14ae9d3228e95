#pragma once

// The replicas of this host. It starts and restarts them, passes the root's decrees on to them as
// orders, and reports what they say. No call waits for a device.

#include <map>
#include <set>

#include "cluster/directory.hpp"
#include "run/plan.hpp"
#include "run/replica.hpp"
#include "run/spawner.hpp"

namespace tailrace::runner {

class Crew {
 public:
  /// Each replica's descriptors are watched under its index among replicas(), and `thread_ended`
  /// is null unless they are threads. `state` is changed by the caller, before each obey().
  Crew(const Topology& topology, const RunState& state, Site site, detail::Tree& tree,
       const os::EventSet& events, std::shared_ptr<const os::Bell> thread_ended);

  Replicas& replicas() noexcept { return replicas_; }
  detail::ProcessDirectory& directory() noexcept { return directory_; }
  const Spawner& spawner() const noexcept { return spawner_; }

  /// In crew_orders.cpp.
  void obey(const Decree& decree);

  void note_readable(std::size_t index) { readable_.insert(index); }
  /// Some process or thread may have ended.
  void reap();
  /// Does all that is due, and returns when more will be.
  Clock::time_point tick();

  std::vector<Tally> tallies(bool with_sockets) const;

 private:
  /// A decree that some replicas have yet to answer.
  struct Errand {
    Decree decree;
    std::set<const Replica*> owing{};
    std::string refusal{};
    Clock::time_point due = Clock::time_point::max();
  };

  void report(const Report& report) { tree_.report(pack(report)); }
  void hire(std::uint32_t device, std::uint32_t from_replica);
  Clock::time_point advance(std::size_t index, int& launches_left);
  void launch(std::size_t index);
  bool listen_to(Replica& replica);
  bool pass_on_printout(Replica& replica, bool all);
  void hear(Replica& replica, const detail::Answer& answer);
  void judge(Replica& replica, const Death& death);

  // In crew_orders.cpp.
  void tell(std::uint32_t device, const detail::Order& order);
  void tell_senders(std::uint32_t device, const detail::Order& order);
  void tell_receivers(std::uint32_t device, const detail::Order& order);
  void wind_up(Ending ending);
  void reshare(const Reshare& decree);
  void begin_errand(const Decree& decree, std::uint64_t number, const detail::Order& order);
  Clock::time_point finish_errands();

  const Topology& topology_;
  const RunState& state_;
  const Site site_;
  detail::Tree& tree_;
  const os::EventSet& events_;
  const std::shared_ptr<const os::Bell> thread_ended_;
  Replicas replicas_;
  std::map<std::string, Replica*> by_name_;
  detail::ProcessDirectory directory_;
  Spawner spawner_{topology_, state_, site_, tree_, replicas_};
  std::set<std::size_t> readable_;  ///< Replicas whose lines may have something to read or send.
  std::set<std::size_t> printing_;  ///< Likewise for their printouts.
  std::map<std::uint64_t, Errand> errands_;
  Clock::time_point kill_at_ = Clock::time_point::max();
};

}  // namespace tailrace::runner

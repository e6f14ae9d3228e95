#pragma once

#include <memory>

#include "cluster/holder.hpp"
#include "os/signals.hpp"
#include "run/courier.hpp"
#include "run/crew.hpp"
#include "run/desk.hpp"
#include "run/muster.hpp"
#include "run/root/director.hpp"
#include "run/tap_server.hpp"

namespace tailrace::runner {

/// One host's part in a run. It has one thread, which sleeps on one set of descriptors and never
/// waits for a device or another host. An engine beside it drives the wires, and holds the
/// persistent buffers. The root's supervisor has the run's director too.
class Supervisor {
 public:
  /// Claims the domain and starts nothing. Throws InputError if another run has the domain.
  Supervisor(const Topology& topology, const RunOptions& options, Membership membership);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { holder_->leave(); }

  /// For the root: runs until every replica has ended. The result refers to this object.
  Outcome direct();
  /// For the root: tells the other hosts to exit with that status, and waits until they know.
  void dismiss(int exit_status);
  /// For the others: runs until then, and returns it.
  int follow();

 private:
  template <class Done>
  void run_until(Done done, Deadline deadline = Deadline::never());
  void wait(Clock::time_point until);
  Clock::time_point act();
  bool hear_news();
  void hear(const detail::Tree::News& news);
  void obey(const Decree& decree);
  void interrupt();
  void join_multicast();
  Clock::time_point send_tallies();
  void wait_for_subtree();

  Membership member_;
  const Charter& charter_ = member_.welcome.charter;
  RunState& state_ = member_.welcome.state;
  const Site site_;
  os::SignalWatch signals_;
  os::EventSet events_;
  std::shared_ptr<const os::Bell> thread_ended_;  // Null unless the replicas are threads.
  Console console_;
  std::unique_ptr<detail::Multicast> multicast_;
  bool tried_multicast_ = false;
  detail::Tree tree_;
  Desk desk_;
  std::shared_ptr<detail::Holder> holder_;
  Crew crew_;
  TapServer taps_;
  std::optional<Courier> courier_;
  std::optional<Director> director_;
  std::optional<Clock::time_point> first_interrupt_;
  Clock::time_point tallies_due_{};
  std::optional<int> exit_status_;
  bool stranded_ = false;
};

}  // namespace tailrace::runner

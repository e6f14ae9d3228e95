#pragma once

#include <memory>
#include <set>

#include "cluster/holder.hpp"
#include "os/events.hpp"
#include "os/signals.hpp"
#include "run/outcome.hpp"
#include "run/progress_line.hpp"
#include "run/shutdown.hpp"
#include "run/start_up.hpp"
#include "run/status_server.hpp"
#include "run/tap_server.hpp"

namespace tailrace::runner {

/// Runs a topology's replicas until all have ended. It has one thread, which sleeps on one set of
/// descriptors and never waits for a device. An engine beside it holds the persistent buffers.
class Supervisor {
 public:
  /// Claims the domain and starts nothing. Throws InputError if another run has the domain.
  Supervisor(const Topology& topology, const Placement& placement,
             std::chrono::nanoseconds drain_timeout);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { holder_->leave(); }

  /// The result refers to this object.
  Outcome run();

 private:
  Clock::time_point act();
  void wait(Clock::time_point until);
  void launch(std::size_t index);
  bool listen_to(Replica& replica);
  void hear(const Replica& replica, const detail::Answer& answer);
  void reap();
  void judge(Replica& replica, const Death& death);
  void blame(const Replica& replica, const detail::MessageId& message);
  void retire(Replica& replica, Stage last, bool streams_ended);

  const Topology& topology_;
  os::SignalWatch signals_;
  os::EventSet events_;
  std::shared_ptr<const os::Bell> thread_ended_;  // Null unless the replicas are threads.
  Console console_;
  Mistakes mistakes_;
  Replicas replicas_;
  StatusServer status_;
  std::shared_ptr<detail::Holder> holder_;
  TapServer taps_;
  StartUp start_up_;
  Shutdown shutdown_;
  ProgressLine progress_line_;
  PoisonLedger poisons_;
  std::set<std::size_t> readable_;  // Replicas whose lines may have something to read or send.
  bool bad_input_ = false;
  bool failed_ = false;
};

}  // namespace tailrace::runner

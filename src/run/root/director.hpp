#pragma once

#include "run/restart.hpp"
#include "run/root/broker.hpp"
#include "run/root/editions.hpp"
#include "run/root/outcome.hpp"
#include "run/root/progress_line.hpp"
#include "run/root/reception.hpp"
#include "run/root/requests.hpp"
#include "run/watch/web_feed.hpp"

namespace tailrace::runner {

/// The root's judgement: it hears every host's reports, writes the run's log, and decides what each
/// means for the run. It touches no replica itself, not even those of its own host.
class Director {
 public:
  /// `own_tallies` gives those of the root's host, which does not report them unasked.
  Director(const Topology& topology, const RunOptions& options, const Membership& root,
           detail::Tree& tree, Console& console, std::function<std::vector<Tally>()> own_tallies);

  /// A report, a knock or the loss of a host.
  void hear(const detail::Tree::News& news);
  /// Does all that is due, and returns when more will be.
  Clock::time_point tick();

  bool done() const noexcept { return census_.all_reached(Stage::finished) && !awaits_hosts(); }
  /// The result refers to this object.
  Outcome outcome();

 private:
  void hear(Rank from, Report report);
  void hear(const Record& replica, const detail::Answer& answer);
  void hear(const Crashed& crashed);
  void hear(const Ended& ended);
  /// The text starts with the replica's name.
  void say(const Record& replica, const std::string& text);
  std::string label(const Record& replica) const;

  // In director_hosts.cpp.
  void admit(detail::WireId wire, const Application& application);
  bool awaits_hosts() const noexcept;
  Clock::time_point watch_muster();
  void lose(Rank host);
  void judge_loss(std::uint32_t device);

  const Topology& topology_;
  const Membership& root_;
  Console& console_;
  const Clock::time_point began_ = Clock::now();
  const Clock::time_point muster_ends_;
  Mistakes mistakes_;
  Census census_;
  Herald herald_;
  Reception reception_;
  const std::function<void()> refresh_;
  Watch watch_;
  StartUp start_up_;
  Shutdown shutdown_;
  Scaler scaler_;
  PoisonLedger poisons_;
  Runs runs_;
  Requests requests_;
  Editions editions_;
  ProgressLine progress_line_;
  Broker broker_{census_, herald_, console_, root_.in_cluster};
  std::optional<WebFeed> web_;
  Departures departures_;  ///< Not yet decreed.
  bool gave_up_on_hosts_ = false;
  bool said_waiting_ = false;
  bool said_running_ = false;
  bool bad_input_ = false;
  bool failed_ = false;
};

}  // namespace tailrace::runner

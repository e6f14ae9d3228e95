#pragma once

// Starts and stops numbered runs, by the steps of RunStage.
//
// Nothing marks a run on the links. A run ends because the topology is emptied of it: the devices
// drain in order of depth, each when all above it have had everything taken, and the next run
// starts only when all have closed. A death may put messages back on their way, so after one the
// start or the stop begins again, once every replica is running.

#include <optional>
#include <set>

#include "run/console.hpp"
#include "run/root/outcome.hpp"
#include "run/root/scaler.hpp"

namespace tailrace::runner {

class Runs {
 public:
  /// With the run's number, and why it failed or "".
  using Then = std::function<void(std::uint64_t run, const std::string& failure)>;

  Runs(const Topology& topology, const Census& census, Herald& herald, const StartUp& start_up,
       Scaler& scaler, PoisonLedger& poisons, Watch& watch, Console& console)
      : topology_(topology),
        census_(census),
        herald_(herald),
        start_up_(start_up),
        scaler_(scaler),
        poisons_(poisons),
        watch_(watch),
        console_(console) {}

  /// With 0, the next number. Both throw InputError if that cannot be done now.
  void start(std::uint64_t number, Then then);
  void stop(Then then);
  /// What a start or a stop is waiting for.
  std::string describe_wait() const;

  void note_ran_out(ReplicaId id, std::uint64_t run);
  /// It has crashed, ended or been lost.
  void note_death(ReplicaId id);
  /// Takes the next step, if it may be taken.
  void tick();

  /// All the runs, once the devices have ended.
  std::vector<RunRecord> conclude();

 private:
  using RunStage = detail::RunStage;

  struct Step {
    RunStage stage = RunStage::start;
    std::uint32_t depth = TakeStep::every_depth;
  };

  void check_usable() const;
  std::uint64_t lowest_free() const;
  void begin();
  bool all_ran_out() const;
  void take(Step step);
  void finish_step(Step step, const std::string& refusal);
  Step after(Step step) const;
  void record();
  void end_run();

  const Topology& topology_;
  const Census& census_;
  Herald& herald_;
  const StartUp& start_up_;
  Scaler& scaler_;
  PoisonLedger& poisons_;
  Watch& watch_;
  Console& console_;

  std::optional<std::uint64_t> wanted_;  ///< A start that has yet to begin.
  std::optional<detail::RunInfo> run_;
  std::optional<Step> next_;              ///< Unset while a run just goes on, and between runs.
  std::optional<std::uint64_t> awaited_;  ///< The errand of next_, once that is ordered.
  bool upset_ = false;
  bool stop_wanted_ = false;
  std::string refusal_;
  std::set<ReplicaId> ran_out_;
  Then started_;
  std::vector<Then> stopped_;
  std::uint64_t last_ = 0;
  Clock::time_point began_{};
  Totals before_;
  OverloadLaps overload_;
  std::vector<RunRecord> records_;
  bool said_ready_ = false;
};

}  // namespace tailrace::runner

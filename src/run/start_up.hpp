#pragma once

#include <cstdint>
#include <vector>

#include "run/plan.hpp"
#include "run/replica.hpp"

namespace tailrace::runner {

/// Takes replicas from Configure to Start: at first all in step, and after a restart one alone.
class StartUp {
 public:
  StartUp(const Topology& topology, Replicas& replicas, Mistakes& mistakes);

  /// Takes note of what a replica declares, announces or refuses before the run has started.
  /// Returns true if it was a complaint about the topology, which is now among the mistakes.
  bool hear(const Replica& replica, const detail::Answer& answer);

  /// Gives each replica the next order, if the others are ready for it. Returns false if the
  /// topology has turned out to be wrong.
  bool advance();

  bool configured() const noexcept { return allowed_ >= Stage::connecting; }
  /// Whether data may be flowing.
  bool started() const noexcept { return allowed_ == Stage::starting; }

 private:
  bool all_reached(Stage stage) const;

  const Topology& topology_;
  Replicas& replicas_;
  Mistakes& mistakes_;
  Stage allowed_ = Stage::configuring;
  std::vector<Declaration> declarations_;
  std::vector<bool> selective_;  ///< As is_in_diamond() takes it.
  std::vector<detail::Start> starts_;
};

}  // namespace tailrace::runner

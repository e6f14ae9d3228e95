#pragma once

#include <vector>

#include "run/plan.hpp"
#include "run/root/herald.hpp"

namespace tailrace::runner {

/// Takes all replicas from Configure to Start in step. After a restart, one goes through alone.
class StartUp {
 public:
  StartUp(const Topology& topology, const Census& census, Herald& herald, Mistakes& mistakes);

  /// Takes note of what a replica declares, announces or refuses before the run has started.
  /// Returns true if it was a complaint about the topology, which is now among the mistakes.
  bool hear(const Record& replica, const detail::Answer& answer);

  /// Lets the replicas go on, if all are ready to. Returns false if the topology has turned out to
  /// be wrong. `root_address` is as in RunState.
  bool advance(const std::string& root_address);

  const Declaration& declaration(std::uint32_t device) const { return declarations_.at(device); }

 private:
  std::vector<Brief> briefs(bool with_starts);

  const Topology& topology_;
  const Census& census_;
  Herald& herald_;
  Mistakes& mistakes_;
  std::vector<Declaration> declarations_;
  DeviceSet selective_;  ///< As is_in_diamond() takes it.
};

}  // namespace tailrace::runner

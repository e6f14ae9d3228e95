#pragma once

// How a supervisor finds the others of its run, before it starts anything. Every host calls the
// root, whose address comes from the launcher or from --join, and is told its rank, its ancestors
// in the tree, and the state of the run.

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/launcher.hpp"
#include "cluster/tcp_wires.hpp"
#include "run/control.hpp"
#include "run/run_options.hpp"

namespace tailrace::runner {

/// A supervisor's place in its run.
struct Membership {
  std::shared_ptr<detail::Engine> engine;
  std::shared_ptr<detail::TcpWires> wires;
  std::string key;
  Application own;
  Welcome welcome;  ///< The root makes its own.
  bool launched = false;
  bool in_cluster = false;
  /// The root's, with --join: where a host that comes later would reach it.
  std::string joined_at{};
};

/// The run cannot start, and the root has said why.
class Dismissal : public InputError {
 public:
  Dismissal() : InputError("") {}
};

/// `launcher` may be null, and is done with on return. `topology` is null if this host could not
/// load it, for the reason `fault`; the others are then told, and this throws Dismissal. Throws
/// InputError or Error if the host cannot join.
Membership muster(const RunOptions& options, std::unique_ptr<detail::Launcher> launcher,
                  const Topology* topology, const std::string& fault);

/// The first address of each interface. Throws InputError if one has none.
std::vector<std::string> addresses_of(const std::vector<std::string>& interfaces);

}  // namespace tailrace::runner

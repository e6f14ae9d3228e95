#pragma once

#include <array>
#include <string>
#include <vector>

#include "os/pipe.hpp"
#include "run/control.hpp"

namespace tailrace::runner {

/// What one life of a replica writes to its standard output and error, for the run's one log.
class Printout {
 public:
  /// While more than this is on its way to the root, a process that prints has to wait.
  static constexpr std::size_t most_unconfirmed = std::size_t{1} << 20U;

  /// Standard output's, and then standard error's.
  std::array<os::Pipe, 2> pipes;

  /// Some of the whole lines that have come, or with `all` the unfinished ones too. An overlong
  /// line is cut into several. Returns false once there is no more to read.
  bool read(ReplicaId id, bool all, std::vector<Printed>& printed);

 private:
  std::array<std::string, 2> unfinished_;
};

}  // namespace tailrace::runner

#pragma once

#include <cstdint>
#include <string>

#include "run/console.hpp"
#include "run/replica.hpp"

namespace tailrace::runner {

/// Shows how a run is going, if standard error is a terminal.
class ProgressLine {
 public:
  ProgressLine(const Topology& topology, const Replicas& replicas, std::string domain,
               Console& console);

  /// Redraws the line if that is due, and returns when it next will be.
  Clock::time_point tick();

 private:
  const Topology& topology_;
  const Replicas& replicas_;
  std::string domain_;
  Console& console_;
  bool on_terminal_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point drawn_ = began_;
  std::uint64_t bytes_when_drawn_ = 0;
};

}  // namespace tailrace::runner

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "run/console.hpp"
#include "run/root/census.hpp"

namespace tailrace::runner {

/// Shows how a run is going, if standard error is a terminal.
class ProgressLine {
 public:
  ProgressLine(const Topology& topology, const Census& census, std::string domain, Console& console,
               std::function<void()> refresh);

  /// Redraws the line if that is due, and returns when it next will be.
  Clock::time_point tick();

 private:
  const Topology& topology_;
  const Census& census_;
  std::string domain_;
  Console& console_;
  std::function<void()> refresh_;  ///< Updates the census.
  bool on_terminal_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point drawn_ = began_;
  std::uint64_t bytes_when_drawn_ = 0;
};

}  // namespace tailrace::runner

#pragma once

#include "run/watch/bulletin.hpp"
#include "run/watch/watch.hpp"

namespace tailrace::runner {

/// Puts the watch's figures in the form of /metrics.
class Metrics {
 public:
  std::vector<MetricTable> collect(const Watch& watch, const Watch::Recent& recent);

 private:
  void keep_rising(MetricTable& table);

  /// A time that is read just as a wait ends may be a little high. Prometheus would take the fall
  /// for a reset, and see a spike. By a row's labels.
  std::map<std::vector<std::string>, std::vector<std::uint64_t>> highest_;
};

}  // namespace tailrace::runner

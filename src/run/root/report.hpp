#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "run/root/outcome.hpp"

namespace tailrace::runner {

/// The JSON report. It is opened before the run, so that a long run cannot end with nowhere to
/// report, and an earlier run's report cannot be taken for this one's.
class ReportFile {
 public:
  /// Throws InputError if the file cannot be written, or is one that the topology uses.
  ReportFile(std::string path, const Topology& topology);

  /// Throws Error if the file did not take it all.
  void write(const Outcome& outcome);

 private:
  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, &std::fclose};
};

}  // namespace tailrace::runner

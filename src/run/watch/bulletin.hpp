#pragma once

// What the root tells the program that serves the page, tailrace-web, over a Line.
//
// That program starts with a host and a port as its arguments. It answers once: with the port that
// it listens on, or with '!' and why it cannot. Then it gets a packed Bulletin each interval, and
// it exits when the line hangs up.

#include <cstdint>
#include <string>
#include <vector>

namespace tailrace::runner {

struct Metric {
  enum Kind : std::uint8_t { counter, gauge, histogram };

  std::string name;
  std::string help;
  Kind kind = counter;
  bool in_nanoseconds = false;  ///< It is served in seconds.
  /// One for each row. A histogram has for each row its sum, and then its count up to each bound.
  std::vector<std::uint64_t> values{};
  std::vector<std::uint64_t> bounds{};  ///< The last stands for infinity.
};

/// Metrics that have the same labels.
struct MetricTable {
  std::vector<std::string> labels;
  std::vector<std::vector<std::string>> rows{};  ///< The labels' values.
  std::vector<Metric> metrics{};
};

struct Bulletin {
  std::uint64_t number = 0;
  std::string status, log, point;  ///< JSON.
  std::vector<MetricTable> tables;
};

}  // namespace tailrace::runner

#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace tailrace::runner {

struct TopOptions {
  std::string domain;  ///< Empty means the only live run.
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  std::uint64_t count = 0;  ///< Snapshots; 0 means until the run ends.
};

/// `tailrace top`. It returns and throws as those of commands.hpp do.
int show_top(const TopOptions& options);

struct TopLine {
  enum Look : std::uint8_t { plain, heading, marked, alarm };

  std::string text;
  Look look = plain;
};

/// A run's status, as JSON, laid out in at most so many columns and rows.
std::vector<TopLine> lay_out_top(const std::string& status, std::size_t columns, std::size_t rows);

}  // namespace tailrace::runner

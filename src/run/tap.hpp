#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <tailrace/filter.hpp>

namespace tailrace::runner {

struct TapOptions {
  std::string target;  ///< DEVICE, DEVICE.PORT or DEVICE/REPLICA.PORT.
  std::string domain;  ///< Empty means the only live run.
  Filter filter;
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  std::string record;  ///< Empty means to print.
  bool json = false;
  std::uint16_t hex = 0;  ///< How many of a part's bytes to print.
};

/// `tailrace tap`. Takes over the process's signals, and returns and throws as any command does.
int tap_run(const TapOptions& options);

}  // namespace tailrace::runner

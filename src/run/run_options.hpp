#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tailrace::runner {

/// The most hosts that a run may have.
inline constexpr std::uint32_t host_limit = 65536;

/// The command line of `tailrace run`.
struct RunOptions {
  std::string topology;
  std::vector<std::string> overrides;  ///< Each is "DEVICE.KEY=VALUE".
  bool threads = false;
  bool paused = false;
  std::string domain;  ///< Empty means a new one.
  std::string report;  ///< Empty means none.
  std::chrono::nanoseconds drain_timeout = std::chrono::seconds(30);

  // For several hosts.

  std::string join;
  std::uint32_t hosts = 0;  ///< 0 means as many as the topology names.
  std::optional<std::uint32_t> rank;
  std::vector<std::string> interfaces;
  std::string transport = "tcp";
  bool encrypt = false;
  std::uint32_t fan_out = 16;
  std::string multicast;  ///< Its group, if it is on.
  std::chrono::nanoseconds host_timeout = std::chrono::seconds(10);
  std::chrono::nanoseconds join_timeout = std::chrono::minutes(2);

  // For watching it.

  std::optional<std::string> web;  ///< Where to serve the page.
  std::chrono::nanoseconds stuck_after = std::chrono::seconds(10);
};

}  // namespace tailrace::runner

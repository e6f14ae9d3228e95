#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tailrace::detail {

/// Where one life of a process takes calls. Knowing it opens nothing.
struct Door {
  std::uint64_t id = 0;    ///< Random, so a restarted process has another. 0 is no door.
  std::uint64_t host = 0;  ///< As in Reach.
  /// As in "tcp://10.0.0.2:40123", one for each rail. Alternatives follow it after spaces.
  std::vector<std::string> places{};
};

/// How a process reaches the others of its run or group.
struct Reach {
  /// The same for processes that share a domain's directory, and are to use local links.
  std::uint64_t host = 0;
  /// Where to listen, as in "tcp://10.0.0.2:0". A `*` stands for every address
  /// of this host. With none, all peers are on this host.
  std::vector<std::string> rails{};
  std::string key{};  ///< Needed beyond loopback. Peers share it, and their domain's name.
  bool encrypt = false;
  bool in_process = false;  ///< Those of this `host` are threads, which lend from the heap.
};

}  // namespace tailrace::detail

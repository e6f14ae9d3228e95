#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace {

class RailKind;

/// How a node reaches other hosts. Both sides of a link must agree on the key and on `encrypt`.
struct NetworkOptions {
  /// A private file with the domain's key, which any address but loopback needs. Empty means
  /// $TAILRACE_KEY_FILE.
  std::string key_file{};
  /// TLS 1.3 on every rail, keyed by the domain's key.
  bool encrypt = false;
  /// A rail that is silent for four of these is replaced. The shorter of the two sides' holds.
  std::chrono::nanoseconds heartbeat = std::chrono::milliseconds(500);
  /// A peer that has been out of reach, or paused, for this long counts as dead.
  std::chrono::nanoseconds give_up_after = std::chrono::nanoseconds::max();
  /// The longest that closing the node waits for what it has sent to reach peers that answer.
  std::chrono::nanoseconds linger = std::chrono::seconds(2);
  /// Kinds of rail beside tcp:// and ucx://; see <tailrace/rail.hpp>.
  std::vector<std::shared_ptr<RailKind>> rails{};
};

}  // namespace tailrace
#pragma GCC visibility pop

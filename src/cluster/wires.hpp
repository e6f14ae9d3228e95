#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tailrace::detail {

using Rank = std::uint32_t;
/// Never 0, and never used twice.
using WireId = std::uint64_t;

/// How to reach one supervisor.
struct Contact {
  std::uint64_t token = 0;  ///< Proves that the right one answered. The root's is 0.
  std::vector<std::string> places{};
};

/// A supervisor's connections to others, which carry whole messages in order. No call blocks. What
/// arrives, and that a wire has failed, is for its owner to pass to the tree.
class Wires {
 public:
  using Bytes = std::shared_ptr<const std::string>;

  virtual ~Wires() = default;

  /// Messages may be sent at once. They wait while the places are tried in order.
  virtual WireId dial(const Contact& contact) = 0;
  /// Does nothing if the wire has failed.
  virtual void send(WireId wire, Bytes message) = 0;
  /// What has been sent still goes, if it can. Nothing more is heard of the wire.
  virtual void close(WireId wire) = 0;
};

}  // namespace tailrace::detail

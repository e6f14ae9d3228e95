#pragma once

// The group of a device's replicas. Nothing of it exists until it is asked for. For the device's
// own thread alone.

#include <memory>
#include <tailrace/device.hpp>

#include "cluster/protocol.hpp"

namespace tailrace::detail {

class Liaison;
class Mesh;

class Fellowship {
 public:
  /// It also lets the node's Workers reach the supervisor.
  Fellowship(std::shared_ptr<NodeCore> node, const Plan& plan, Connect order,
             std::shared_ptr<Liaison> liaison);
  Fellowship(const Fellowship&) = delete;
  Fellowship& operator=(const Fellowship&) = delete;
  ~Fellowship();

  /// Throws Error if this process has no rank.
  Group& group();
  /// Delivers what has been sent, and leaves. While an exception passes it hangs up instead, so
  /// that the others see a death.
  void leave() noexcept;

 private:
  const std::shared_ptr<NodeCore> node_;
  const Plan& plan_;
  const Connect order_;
  const std::shared_ptr<Liaison> liaison_;
  std::unique_ptr<Group> group_;
  std::weak_ptr<Mesh> mesh_;
};

}  // namespace tailrace::detail

#pragma once

#include <cstddef>
#include <tailrace/node.hpp>

namespace tailrace::detail {

class DeviceContext;
class Engine;

/// The `realtime` keys, which any device takes. A refusal is an OptionError for its key.
class Realtime {
 public:
  Realtime() = default;
  /// Reads the keys, and changes nothing.
  explicit Realtime(DeviceContext& context);

  /// On the device's thread, before it has a node. `alone` is false if devices share the process.
  void before_node(bool alone) const;
  /// On the device's thread, before on_connect().
  void with_node(Node& node, std::size_t memory, Engine& engine) const;

 private:
  void set_priority(Engine& engine) const;

  bool lock_ = false;
  bool pretouch_ = false;
  int priority_ = 0;
};

}  // namespace tailrace::detail

#pragma once

#include <memory>
#include <tailrace/group.hpp>

#include "calls.hpp"

namespace tailrace::python {

/// A group that may be closed while another thread waits in it. Each call holds its own reference.
struct HeldGroup {
  std::shared_ptr<Group> group;

  /// Needs the GIL. Raises ClosedError once it has been closed.
  std::shared_ptr<Group> use() const {
    if (!group) raise("ClosedError", "this group is closed");
    return group;
  }
};

}  // namespace tailrace::python

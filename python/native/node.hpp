#pragma once

#include <memory>
#include <tailrace/node.hpp>

#include "calls.hpp"

namespace tailrace::python {

/// Closes a node in order, unless the program has failed.
struct CloseNode {
  void operator()(Node* node) const noexcept;
};
using NodeHolder = std::unique_ptr<Node, CloseNode>;

}  // namespace tailrace::python

#pragma once

#include <memory>
#include <vector>

namespace tailrace::detail {

/// Stands for a message that its sender will repeat unless told otherwise. It is attached to
/// whatever is made from that message, and destroying it is the acknowledgement. That may happen
/// on any thread and under a channel's lock, so a destructor takes only leaf locks.
class Receipt {
 public:
  Receipt() = default;
  Receipt(const Receipt&) = delete;
  Receipt& operator=(const Receipt&) = delete;
  virtual ~Receipt() = default;
};

using Receipts = std::vector<std::shared_ptr<Receipt>>;

}  // namespace tailrace::detail

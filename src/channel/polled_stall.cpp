#include "channel/polled_stall.hpp"

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"

namespace tailrace::detail {

void PolledStall::begin() {
  const std::lock_guard lock(mutex_);
  if (notice_ || stopped_) return;
  if (!task_) {
    task_ = std::make_unique<Task>(end_.node().host().engine,
                                   std::shared_ptr<PolledStall>(end_.shared_from_this(), this),
                                   &PolledStall::review);
  }
  start();
}

void PolledStall::start() {
  accepted_before_ = end_.counts().messages;
  notice_.emplace(end_.node().stalls(), false).before_sleep();
  task_->schedule(std::chrono::milliseconds(1));
}

void PolledStall::review() {
  const std::lock_guard lock(mutex_);
  if (!notice_) return;
  if (!bell_) bell_ = os::duplicate(end_.bell().descriptor());
  task_->watch(bell_);  // With no descriptor free this throws, and the engine tries again.
  const bool held_back = !end_.ready(true);
  if (held_back && end_.counts().messages == accepted_before_) {
    notice_->before_sleep();
    return;
  }
  task_->unwatch(bell_);
  notice_.reset();
  if (held_back) start();  // It has got further, so this is another stall.
}

void PolledStall::stop() noexcept {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  notice_.reset();
}

}  // namespace tailrace::detail

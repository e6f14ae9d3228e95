#include "link/number_ring.hpp"

#include "message/access.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {

class Acknowledger::Numbered final : public Receipt {
 public:
  Numbered(std::shared_ptr<Acknowledger> owner, std::uint64_t number)
      : owner_(std::move(owner)), number_(number), generation_(fork_generation) {}
  ~Numbered() override {
    if (generation_ == fork_generation) owner_->acknowledge(number_);
  }

 private:
  std::shared_ptr<Acknowledger> owner_;
  std::uint64_t number_;
  std::uint32_t generation_;
};

void Acknowledger::attach(Message& message, std::uint64_t number) {
  Receipts& receipts = MessageAccess::receipts(message);
  receipts.reserve(1);  // A receipt that failed to go in would acknowledge.
  receipts.push_back(std::make_shared<Numbered>(shared_from_this(), number));
}

void Acknowledger::close() noexcept {
  const std::lock_guard lock(lock_);
  ring_.reset();
  bell_.reset();
}

void Acknowledger::acknowledge(std::uint64_t number) noexcept {
  const std::lock_guard lock(lock_);
  if (!ring_) return;
  os::kill_point("acknowledge.before");
  ring_->push(position_, number);
  os::kill_point("acknowledge.written");
  wanted_.wake(*bell_);
}

}  // namespace tailrace::detail

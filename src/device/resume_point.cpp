#include "device/resume_point.hpp"

namespace tailrace::detail {

class ResumePoint::Hold final : public Receipt {
 public:
  Hold(std::shared_ptr<ResumePoint> point, std::uint64_t frame)
      : point_(std::move(point)), frame_(frame) {}
  ~Hold() override { point_->release(frame_); }

 private:
  std::shared_ptr<ResumePoint> point_;
  std::uint64_t frame_;
};

std::shared_ptr<Receipt> ResumePoint::hold(std::uint64_t frame) {
  {
    const std::lock_guard lock(mutex_);
    ++outstanding_[frame];
    latest_ = frame;
    if (published_ != nullptr) published_->set(outstanding_.begin()->first);
  }
  return std::make_shared<Hold>(shared_from_this(), frame);
}

void ResumePoint::release(std::uint64_t frame) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = outstanding_.find(frame);
  if (--found->second == 0) outstanding_.erase(found);
  if (published_ == nullptr) return;
  published_->set(outstanding_.empty() ? latest_ : outstanding_.begin()->first);
}

void ResumePoint::freeze() noexcept {
  const std::lock_guard lock(mutex_);
  published_ = nullptr;
}

}  // namespace tailrace::detail

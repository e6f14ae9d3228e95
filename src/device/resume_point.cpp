#include "device/resume_point.hpp"

#include <algorithm>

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
    ++holds_;
    publish();
  }
  return std::make_shared<Hold>(shared_from_this(), frame);
}

void ResumePoint::release(std::uint64_t frame) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = outstanding_.find(frame);
  if (--found->second == 0) outstanding_.erase(found);
  --holds_;
  publish();
}

void ResumePoint::publish() noexcept {
  if (published_ == nullptr) return;
  published_->highest_frame.set(std::max(published_->highest_frame.get(), latest_));
  published_->resume_frame.set(outstanding_.empty() ? latest_ : outstanding_.begin()->first);
  published_->unacknowledged.set(holds_);
}

void ResumePoint::freeze() noexcept {
  const std::lock_guard lock(mutex_);
  published_ = nullptr;
}

}  // namespace tailrace::detail

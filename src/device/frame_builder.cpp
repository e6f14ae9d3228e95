#include <algorithm>
#include <tailrace/frame_builder.hpp>

#include "device/frame_input.hpp"

namespace tailrace {

FrameBuilder::FrameBuilder(Receiver input, FrameOptions options)
    : input_(std::make_unique<detail::FrameInput>(std::move(input), std::move(options), false)) {}

FrameBuilder::FrameBuilder(FrameBuilder&& other) noexcept = default;
FrameBuilder& FrameBuilder::operator=(FrameBuilder&& other) noexcept = default;
FrameBuilder::~FrameBuilder() = default;

Result<Message> FrameBuilder::receive(Deadline deadline) {
  if (!input_ || input_->end().inherited()) return Result<>(Status::closed);
  Message frame;
  Result<> outcome;
  const auto attempt = [&](bool arm) {
    outcome = input_->step(frame, arm);
    return outcome.status() != Status::would_block;
  };
  // A sender that never pauses must not keep the caller past the deadline.
  constexpr unsigned steps_between_looks_at_clock = 4096;
  for (unsigned steps = 1;; ++steps) {
    if (!attempt(false) && !deadline.is_immediate() &&
        !input_->end().spinner().spin(deadline, 1, [&] { return attempt(false); })) {
      const detail::Sleepers::Bed bed(input_->end().sleepers());
      while (!attempt(true) && !deadline.passed()) {
        bed.sleep(std::min(deadline.time(), input_->next_check()));
      }
    }
    if (!frame.empty()) return frame;
    if (outcome.status() == Status::would_block) break;
    if (!outcome) return outcome;
    if (steps % steps_between_looks_at_clock == 0 && deadline.passed()) break;
  }
  return Result<>(detail::expiry_of(deadline));
}

FrameStats FrameBuilder::stats() const {
  return input_ ? input_->assembler().stats() : FrameStats{};
}

}  // namespace tailrace

#pragma once

#include <algorithm>
#include <functional>
#include <queue>
#include <string>
#include <vector>

#include "device/assembler.hpp"
#include "device/strays.hpp"
#include "device/suppliers.hpp"

namespace tailrace::detail {

/// An Assembler on a channel: it decides which senders to read, and when a frame has waited enough.
///
/// Past its read-ahead it reads only senders that could finish its lowest frame, so memory is
/// bounded and that frame always gets on. A frame's timeout starts afresh whenever a sender that
/// could supply it is held back, by this builder or by anything else. Not thread-safe.
class FrameInput {
 public:
  FrameInput(Receiver input, FrameOptions options, bool may_repeat);

  /// Takes at most one message, without waiting. A success may leave `frame` empty: call again.
  /// After would_block with `arm`, sleep on the channel's bell until next_check().
  /// With `emptying`, open frames go on once there is nothing to take, as at the end of the stream.
  Result<> step(Message& frame, bool arm, bool emptying = false);
  Clock::time_point next_check() const noexcept {
    // A frame that waits for room in the pool holds up the checks too.
    return lacks_room_ ? Clock::time_point::max() : std::min(next_check_, strays_.next_check());
  }
  /// Whether the next step may read other senders than the channel is now set to.
  bool steering() const noexcept {
    return muting_ || (!assembler_.empty() && assembler_.held_bytes() >= read_ahead_);
  }

  /// It may be given the frames of a builder whose host is lost.
  void expect_to_inherit() noexcept { may_inherit_ = true; }
  /// Keeps the channel open for another. Nothing else may be called afterwards.
  Receiver release() noexcept { return std::move(input_); }
  ReceiveEnd& end() const noexcept { return end_; }
  const Assembler& assembler() const noexcept { return assembler_; }
  std::uint64_t held_messages() const noexcept {
    return assembler_.held_messages() + strays_.held_messages();
  }
  /// From now on step() gives out the messages of notices too, once it has taken them in.
  void pass_notices_on() noexcept { passes_notices_ = true; }
  /// A sentence for each source that has been found astray since the last call.
  std::vector<std::string> take_strays();

 private:
  using Timer = std::pair<Clock::time_point, std::uint64_t>;

  void add(Message message, std::uint64_t feed);
  void hear(const Message& notices, std::uint64_t feed);
  void start_timer(std::uint64_t frame, Clock::duration wait);
  void restart_timers_if_moved();
  void give_up(std::uint64_t frame, bool pressed);
  void check(Clock::time_point now);
  bool relieve(std::uint64_t frame);
  void steer();

  Receiver input_;
  ReceiveEnd& end_;
  const Clock::duration timeout_;
  const std::size_t read_ahead_;
  const bool may_repeat_;
  Assembler assembler_;
  Strays strays_;
  Suppliers suppliers_;
  std::priority_queue<Timer, std::vector<Timer>, std::greater<>> timers_;
  Clock::time_point next_check_ = Clock::time_point::max();
  bool may_inherit_ = false;
  bool passes_notices_ = false;
  bool muting_ = false;
  bool lacks_room_ = false;
  std::vector<std::uint32_t> awaited_;
};

}  // namespace tailrace::detail

#include "device/frame_input.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"

namespace tailrace::detail {
namespace {

constexpr auto shortest_wait = std::chrono::microseconds(200);
constexpr Clock::duration longest_timeout = std::chrono::hours(24 * 365);

ReceiveEnd& end_of(Receiver& input) {
  if (!ChannelAccess::end(input)) throw Error("this receiver has been moved from");
  return *ChannelAccess::end(input);
}

}  // namespace

FrameInput::FrameInput(Receiver input, FrameOptions options, bool may_repeat)
    : input_(std::move(input)),
      end_(end_of(input_)),
      timeout_(std::clamp<Clock::duration>(options.timeout, shortest_wait, longest_timeout)),
      read_ahead_(options.read_ahead),
      may_repeat_(may_repeat),
      assembler_(std::move(options.sources)),
      strays_(assembler_, timeout_, read_ahead_ / 4) {
  end_.favour_laggards();
  end_.unpack_whole_frames();
}

Result<> FrameInput::step(Message& frame, bool arm, bool emptying) {
  if (!assembler_.has_output() && next_check_ != Clock::time_point::max()) {
    if (const Clock::time_point now = Clock::now(); now >= next_check_) check(now);
  }
  if (const Clock::time_point due = strays_.next_check(); due != Clock::time_point::max()) {
    if (const Clock::time_point now = Clock::now(); now >= due) strays_.check(now);
  }
  if (!assembler_.has_output()) {
    end_.want_senders(!assembler_.empty());
    steer();
    Message message;
    std::uint64_t feed = 0;
    Result<> taken = end_.take(message, arm, feed);
    if (taken && is_notice(message)) {
      hear(message, feed);
      if (passes_notices_) frame = std::move(message);
      return {};
    }
    const bool is_over = taken.status() == Status::end_of_stream ||
                         (emptying && taken.status() == Status::would_block);
    if (taken) {
      add(std::move(message), feed);
    } else if (is_over && !strays_.empty()) {
      strays_.close_one();
    } else if (is_over && !assembler_.empty()) {
      assembler_.close(assembler_.lowest());
    } else {
      return taken;
    }
  }
  if (!assembler_.has_output()) return {};
  Result<> room = end_.make_room_for(assembler_.next(), arm);
  lacks_room_ = !room;
  if (lacks_room_) return room;
  frame = assembler_.pop();
  end_.want_senders(!assembler_.empty());
  return end_.unpack_frame(frame);
}

void FrameInput::add(Message message, std::uint64_t feed) {
  // A lost builder's frames come again from each sender, behind whatever that one had queued.
  constexpr int timeouts_for_a_straggler = 4;
  const int timeouts =
      may_inherit_ && suppliers_.note_straggler(message) ? timeouts_for_a_straggler : 1;
  suppliers_.note(feed, message);
  const bool is_astray = strays_.take(message, may_repeat_);
  restart_timers_if_moved();
  if (is_astray) return;
  assembler_.add(std::move(message), may_repeat_,
                 [&](std::uint64_t frame) { start_timer(frame, timeouts * timeout_); });
  while (!timers_.empty() && !assembler_.is_open(timers_.top().second)) timers_.pop();
  // Payloads are bounded by their owners' pools, but tiny parts cost this process's own memory,
  // and a link that mixes sources has to be read however far ahead some of them are.
  constexpr std::size_t least_own_limit = std::size_t{64} << 20U;
  while (assembler_.own_bytes() / 4 > std::max(read_ahead_, least_own_limit / 4)) {
    give_up(assembler_.lowest(), true);
  }
}

void FrameInput::hear(const Message& notices, std::uint64_t feed) {
  suppliers_.note(feed, notices);
  for (const Part& part : notices) {
    if (Notice notice; read_notice(part, notice)) strays_.hear(notice);
  }
  restart_timers_if_moved();
}

void FrameInput::start_timer(std::uint64_t frame, Clock::duration wait) {
  const Clock::time_point now = Clock::now();
  timers_.emplace(now + wait, frame);
  if (next_check_ == Clock::time_point::max()) next_check_ = now;
}

void FrameInput::restart_timers_if_moved() {
  if (!strays_.take_change_of_places()) return;
  timers_ = {};
  suppliers_.forget_frames();
  for (const std::uint64_t frame : assembler_.open_frames()) start_timer(frame, timeout_);
}

/// Closes the frame as it is, unless what held it up turns out to be a stray.
void FrameInput::give_up(std::uint64_t frame, bool pressed) {
  const bool found = strays_.suspect(frame, pressed);
  if (assembler_.is_open(frame) && !(found && pressed)) assembler_.close(frame);
  restart_timers_if_moved();
}

std::vector<std::string> FrameInput::take_strays() {
  std::vector<std::string> sentences;
  for (const Strays::Finding& stray : strays_.findings()) {
    const std::optional<std::uint64_t> feed = suppliers_.feed_of(stray.source);
    const std::string sender = feed ? end_.name_of(*feed) : "";
    // No frame is named, so that every replica says the same, and the user hears it once.
    sentences.push_back(fmt::format(
        "the clock of source {}{} is far {} the others, so its frames go on apart from theirs",
        stray.source, sender.empty() ? "" : ", sent by " + sender + ",",
        stray.frame > stray.others ? "ahead of" : "behind"));
  }
  strays_.findings().clear();
  return sentences;
}

void FrameInput::check(Clock::time_point now) {
  suppliers_.observe(end_, now);
  // A stall is dated by the look that finds it, so looks must be frequent beside the timeout.
  next_check_ = now + timeout_ / 8;
  while (!timers_.empty()) {
    const auto [due, frame] = timers_.top();
    if (!assembler_.is_open(frame)) {
      timers_.pop();
      continue;
    }
    if (due > now) {
      next_check_ = std::min(next_check_, due);
      return;
    }
    assembler_.awaited(frame, awaited_);
    const Suppliers::Verdict verdict = suppliers_.judge(frame, awaited_);
    const bool excused =
        verdict.held_back + timeout_ > now && verdict.held_back != Clock::time_point{};
    if (verdict.queued && !excused && (!muting_ || frame == assembler_.lowest())) {
      next_check_ = now + shortest_wait;
      return;
    }
    timers_.pop();
    const bool starved = verdict.starving_since && *verdict.starving_since + timeout_ <= now;
    if ((excused || verdict.queued) && (!starved || relieve(frame))) {
      timers_.emplace(excused ? verdict.held_back + timeout_ : now + timeout_ / 8, frame);
    } else {
      give_up(frame, false);
    }
  }
  next_check_ = Clock::time_point::max();
}

/// A sender whose pool is smaller than its share of a frame waits for memory that this builder
/// holds. Copying those parts gives it back. Returns false if the frame cannot fit here either.
bool FrameInput::relieve(std::uint64_t frame) {
  NodeCore& node = end_.node();
  if (frame != assembler_.lowest() || node.stats().bytes_lent != 0) return true;
  std::size_t bytes = 0;
  for (Part& part : assembler_.parts(frame)) {
    bytes += part.payload.size() + Extents::grain;
    if (!node.owns(part.payload))
      static_cast<void>(node.copy_to_pool(part.payload, Deadline::immediate()));
  }
  const auto& parts = assembler_.parts(frame);
  return bytes <= node.memory() || std::all_of(parts.begin(), parts.end(), [&](const Part& part) {
           return node.owns(part.payload);
         });
}

void FrameInput::steer() {
  if (!assembler_.empty() && assembler_.held_bytes() >= read_ahead_) {
    suppliers_.observe(end_, Clock::now());
    assembler_.awaited(assembler_.lowest(), awaited_);
    end_.mute(suppliers_.unhelpful(assembler_.lowest(), awaited_));
    muting_ = true;
  } else if (std::exchange(muting_, false)) {
    end_.mute({});
  }
}

}  // namespace tailrace::detail

#include "run/shutdown.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::runner {
namespace {

using namespace std::chrono_literals;

/// timeout(1) signals its child and then its whole group, which is one request.
constexpr auto same_interrupt = 20ms;
/// How long a device has to end by itself once its start-up is cancelled.
constexpr auto cancel_grace = 2s;
constexpr auto progress_check = 250ms;

}  // namespace

void Shutdown::drain() {
  if (mode_ != Mode::none) return;
  mode_ = Mode::draining;
  last_progress_ = progress();
  give_up_at_ = Deadline(patience_).time();
  for (Replica& replica : replicas_) replica.tell(detail::Drain{});
}

void Shutdown::cancel() {
  if (dismissing()) return;
  mode_ = Mode::cancelled;
  give_up_at_ = Clock::now() + cancel_grace;
  for (Replica& replica : replicas_) {
    replica.hang_up();
    if (replica.stage() == Stage::waiting) replica.end(Stage::stopped);
  }
}

void Shutdown::stop(const std::string& why) {
  if (stopped()) return;
  mode_ = Mode::stopped;
  std::string left;
  for (const Replica& replica : replicas_) {
    if (!replica.ended()) left += (left.empty() ? "" : ", ") + replica.name();
  }
  console_.say(fmt::format("{}; stopping {} at once", why, left));
  kill_all();
}

void Shutdown::kill_all() {
  give_up_at_ = Clock::time_point::max();
  for (Replica& replica : replicas_) {
    replica.kill();
    if (replica.stage() == Stage::waiting) replica.end(Stage::stopped);
  }
}

void Shutdown::interrupt(bool started) {
  if (first_interrupt_) {
    if (Clock::now() - *first_interrupt_ > same_interrupt) stop("interrupted again");
    return;
  }
  first_interrupt_ = Clock::now();
  if (started) {
    console_.say("draining; a second Ctrl-C stops at once");
    drain();
  } else {
    console_.say("interrupted during start-up");
    cancel();
  }
}

std::uint64_t Shutdown::progress() const {
  std::uint64_t total = 0;
  for (const Replica& replica : replicas_) total += replica.progress() + (replica.ended() ? 1 : 0);
  return total;
}

Clock::time_point Shutdown::tick() {
  const Clock::time_point now = Clock::now();
  if (!draining()) {
    if (now >= give_up_at_) kill_all();
    return give_up_at_;
  }
  if (const std::uint64_t moved = progress(); std::exchange(last_progress_, moved) != moved) {
    give_up_at_ = Deadline(patience_).time();
  } else if (now >= give_up_at_) {
    stop(fmt::format("the drain has made no progress for {:g} s",
                     std::chrono::duration<double>(patience_).count()));
  }
  return std::min(give_up_at_, now + progress_check);
}

}  // namespace tailrace::runner

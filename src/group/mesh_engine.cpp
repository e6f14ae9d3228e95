// When and how the engine drives a Mesh.

#include "group/mesh.hpp"

namespace tailrace::detail {

void Mesh::begin_errand() noexcept {
  ++errands_;
  errands_lately_ = true;
  fresh_work_ = fresh_work_ || driver_ == Driver::off;
}

void Mesh::end_errand(bool hurried) noexcept {
  --errands_;
  hurried_ -= hurried ? 1 : 0;
}

void Mesh::hurry(bool for_an_errand) {
  hurried_ += for_an_errand ? 1 : 0;
  attended_ = false;
  if (driver_ != Driver::listening) driving_->schedule();
}

bool Mesh::has_work() const noexcept {
  return starved_ || !backlogged_.empty() || !chores_.empty();
}

void Mesh::hand_over() noexcept {
  fresh_work_ = false;
  if (closed_ && chores_.empty()) return;
  // Nobody will ring for work that was made here.
  if (driver_ == Driver::listening && has_work()) driving_->schedule();
  if (driver_ != Driver::off || (errands_ == 0 && !has_work())) return;
  driver_ = Driver::ticking;
  driving_->schedule(chores_.empty() && !Engine::on_any_thread() ? look_in_every
                                                                 : Clock::duration{});
}

void Mesh::set_driver(Driver driver) {
  if (driver == Driver::listening && driver_ != driver) driving_->watch(bell_->descriptor());
  if (driver != Driver::listening && driver_ == Driver::listening) {
    driving_->unwatch(bell_->descriptor());
  }
  driver_ = driver;
}

void Mesh::drive() {
  MeshLock lock(*this);
  const auto look = [&] {
    const std::uint64_t seen = epoch_;
    poll(lock, closed_);
    if (has_far_peers_) node_->end_burst();
    return epoch_ != seen;
  };
  const auto needed = [&] { return errands_ != 0 || has_work(); };
  const bool attended = std::exchange(attended_, false) && hurried_ == 0;
  const bool lately = std::exchange(errands_lately_, false);
  if (attended && (lately || needed()) && !closed_) {
    set_driver(Driver::ticking);
    // Each look takes a core from a thread, so there are fewer while threads do something every
    // few microseconds.
    const bool dense = epoch_ - std::exchange(epoch_at_tick_, epoch_) >= 128U << doublings_;
    doublings_ = dense ? std::min(doublings_ + 1, 3U) : 0;
    driving_->schedule(look_in_every * (1U << doublings_));
    while (waiting_ == 0 && needed() && look() && Engine::turn_has_time()) {
    }
    return;
  }
  if (needed()) {
    // Watching first, since it may report an old ring but never misses a new one.
    set_driver(Driver::listening);
    for (bool armed = false; needed();) {
      if (look()) {
        if (!Engine::turn_has_time()) return driving_->schedule();
        armed = false;
      } else if (std::exchange(armed, true)) {
        break;
      } else {
        arm();
      }
    }
  }
  fresh_work_ = false;
  if (!needed()) set_driver(Driver::off);
  if (starved_) driving_->schedule(retry_every);
}

}  // namespace tailrace::detail

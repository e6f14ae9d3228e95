#include "device/gauge.hpp"

#include <algorithm>
#include <utility>

#include "channel/node_core.hpp"

namespace tailrace::detail {

void Gauge::start(Device& device, const SourceTerms& terms, std::vector<SendEnd*> ends) {
  stop();
  device_ = &device;
  terms_ = terms;
  ends_ = std::move(ends);
  counters_.source_ns.start(Clock::now());
  memory_left_ = -1;
}

void Gauge::stop() {
  if (device_ == nullptr) return;
  Device& device = *std::exchange(device_, nullptr);
  const Clock::time_point now = Clock::now();
  counters_.dead_ns.stop(now);
  counters_.source_ns.stop(now);
  bytes_left_ = parts_left_ = memory_left_ = plenty;
  if (std::exchange(busy_, false)) device.on_busy(false);
}

void Gauge::review() {
  if (!busy_ || Clock::now() >= next_look_) look();
}

double Gauge::look() {
  bytes_left_ = parts_left_ = memory_left_ = plenty;
  if (device_ == nullptr) return 0;
  const double in_pool = node_.pool_fill();
  double fill = in_pool;
  const auto limit = [&](std::int64_t& left, double used, std::size_t whole) {
    const double room = (terms_.high - used) * static_cast<double>(whole);
    // Less one, so that a message which just reaches the mark is looked at.
    left = static_cast<std::int64_t>(std::min(std::max(room - 1, 0.0), static_cast<double>(left)));
  };
  limit(memory_left_, in_pool, node_.memory());
  for (SendEnd* const end : ends_) {
    const Load load = end->load();
    fill = std::max(fill, load.fill);
    limit(bytes_left_, load.fill, load.window);
    limit(parts_left_, load.fill, load.slots);
  }
  // What is sent may have been allocated through node(), or be copied from a heap pool.
  bytes_left_ = std::min(bytes_left_, memory_left_);
  set(busy_ ? fill > terms_.low : fill >= terms_.high);
  return fill;
}

void Gauge::raise() {
  if (device_ != nullptr) set(true);
}

void Gauge::set(bool busy) {
  const bool changed = std::exchange(busy_, busy) != busy;
  if (!busy && !changed) return;
  const Clock::time_point now = Clock::now();
  if (busy) {
    if (changed) busy_since_ = now;
    // Late by a sixteenth of the dead time at most, and seldom awake if that is long.
    next_look_ =
        now + std::clamp<Clock::duration>((now - busy_since_) / 16, std::chrono::microseconds(50),
                                          std::chrono::milliseconds(20));
    memory_left_ = -1;
  }
  if (!changed) return;
  busy ? counters_.dead_ns.start(now) : counters_.dead_ns.stop(now);
  counters_.busy_signals.add(busy ? 1 : 0);
  device_->on_busy(busy);
}

}  // namespace tailrace::detail

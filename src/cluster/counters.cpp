#include "cluster/counters.hpp"

#include <algorithm>

namespace tailrace::detail {
namespace {

constexpr std::size_t counter_count = sizeof(Counters) / sizeof(Counter);

}  // namespace

std::uint64_t Counters::progress() const noexcept {
  return messages_in.get() + messages_out.get() + dropped.get() + lost.get() + unconnected.get() +
         repeats.get() + set_aside.get() + frames_complete.get() + frames_incomplete.get() +
         resume_frame.get();
}

void Counters::stop_watches() noexcept {
  const Clock::time_point now = Clock::now();
  for (Stopwatch* watch : {&idle_ns, &blocked_ns, &paced_ns, &resting_ns, &credit_ns, &memory_ns,
                           &delivery_ns, &outside_ns, &running_ns, &source_ns, &dead_ns}) {
    watch->stop(now);
  }
}

std::vector<std::uint64_t> Counters::values() const {
  Counters settled = *this;
  settled.stop_watches();
  std::vector<std::uint64_t> all(counter_count);
  for (std::size_t at = 0; at < all.size(); ++at)
    all[at] = reinterpret_cast<const Counter*>(&settled)[at].get();
  return all;
}

void Counters::assign(const std::vector<std::uint64_t>& values) noexcept {
  for (std::size_t at = 0; at < std::min(values.size(), counter_count); ++at) {
    reinterpret_cast<Counter*>(this)[at].set(values[at]);
  }
}

}  // namespace tailrace::detail

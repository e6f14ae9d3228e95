#pragma once

#include <algorithm>
#include <cstdint>

#include "cluster/channel_counters.hpp"
#include "cluster/protocol.hpp"
#include "message/sieve.hpp"

namespace tailrace::detail {

/// Picks the messages of one output port whose latency is measured: about one in each `period`,
/// but at least one in `widest_gap`. It reads a clock only for those. Not thread-safe.
class LatencySampler {
 public:
  static constexpr auto period = std::chrono::milliseconds(5);
  /// A prime, so that the samples do not fall in step with the turns of sources or receivers.
  static constexpr std::uint32_t widest_gap = 509;

  LatencySampler() = default;
  explicit LatencySampler(const PortPlan& port) {
    for (const ChannelPlan& channel : port.channels) {
      filtered_ |= !Sieve(channel.filter).passes_all();
      would_show_ |= ((channel.filter.flags | channel.filter.without_flags) & timed_flag) != 0;
    }
  }

  /// Returns whether its turn had come.
  [[gnu::always_inline]] bool consider(Message& message) {
    if (--left_ != 0) [[likely]]
      return false;
    sample(message);
    return true;
  }

 private:
  [[gnu::noinline]] void sample(Message& message) {
    const Clock::time_point now = Clock::now();
    const Clock::duration each = (now - std::exchange(last_, now)) / gap_ + Clock::duration(1);
    // It widens slowly, or one burst would leave a slow stream long without a sample.
    const std::uint32_t widest = std::min(2 * gap_ + 1, widest_gap);
    left_ = gap_ = static_cast<std::uint32_t>(std::clamp<Clock::rep>(period / each, 1, widest));
    if (!would_show_) mark_as_timed(message, filtered_);
  }

  std::uint32_t left_ = 1;
  std::uint32_t gap_ = 1;
  Clock::time_point last_{};
  bool filtered_ = false;
  bool would_show_ = false;  ///< A filter would take the mark for a flag of the message's own.
};

}  // namespace tailrace::detail

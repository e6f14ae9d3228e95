#pragma once

// A source's busy signal. For the device's own thread, which is also where the hook is called.
//
// Only the source itself can raise its fill. So while it is not busy, it looks again only when it
// has sent or allocated enough to have reached the high mark. While it is busy it looks on a timer.

#include <cstdint>
#include <tailrace/device.hpp>
#include <vector>

#include "channel/send_end.hpp"
#include "cluster/counters.hpp"
#include "device/source_terms.hpp"
#include "memory/extents.hpp"

namespace tailrace::detail {

class Gauge {
 public:
  Gauge(NodeCore& node, Counters& counters) : node_(node), counters_(counters) {}

  /// Outside these two it is never busy.
  void start(Device& device, const SourceTerms& terms, std::vector<SendEnd*> ends);
  void stop();

  void note_message(const Message& message) noexcept {
    bytes_left_ -= static_cast<std::int64_t>(message.payload_bytes());
    parts_left_ -= static_cast<std::int64_t>(message.size());
  }
  void note_notices(std::size_t count) noexcept { parts_left_ -= static_cast<std::int64_t>(count); }
  void note_allocation(std::size_t size) noexcept {
    if (size > inline_limit) memory_left_ -= static_cast<std::int64_t>(size + Extents::grain);
  }
  /// Looks, if that is due.
  void check() {
    if ((bytes_left_ | parts_left_ | memory_left_) < 0) review();
  }
  /// When a thread that waits has to call check().
  Clock::time_point next_look() const noexcept {
    return busy_ ? next_look_ : Clock::time_point::max();
  }
  /// Returns the fill.
  double look();
  /// The source is held up, whatever its fill.
  void raise();

  bool running() const noexcept { return device_ != nullptr; }
  bool busy() const noexcept { return busy_; }

 private:
  void review();
  void set(bool busy);

  static constexpr std::int64_t plenty = std::int64_t{1} << 62U;
  std::int64_t bytes_left_ = plenty;
  std::int64_t parts_left_ = plenty;
  std::int64_t memory_left_ = plenty;
  bool busy_ = false;
  Clock::time_point busy_since_{};
  Clock::time_point next_look_{};

  NodeCore& node_;
  Counters& counters_;
  Device* device_ = nullptr;
  SourceTerms terms_;
  std::vector<SendEnd*> ends_;
};

}  // namespace tailrace::detail

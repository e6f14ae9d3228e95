#include <fmt/core.h>

#include "cluster/counters.hpp"
#include "device/runtime.hpp"
#include "stock/devices.hpp"

namespace tailrace::stock {
namespace {

/// Joins streams. Senders take turns at any port, so the order of arrival needs no more than that.
class Merger final : public Device {
 public:
  Merger() {
    const std::chrono::nanoseconds timeout = option("timeout", FrameOptions{}.timeout);
    if (timeout.count() == 0) reject_option("timeout", "it must be over 0");
    if (ordered_) {
      detail::order_by_frame(*this, timeout);
    } else if (has_option("timeout")) {
      reject_option("timeout", "only a merger with order = \"frame\" waits for a sender");
    }
  }

  void on_run_start(std::uint64_t /*run*/) override { highest_ = 0; }

  void on_message(Message message) override {
    if (ordered_) note_order(message[0].header.frame);
    send(std::move(message));
  }

 private:
  void note_order(std::uint64_t frame) {
    if (frame >= highest_) {
      highest_ = frame;
      return;
    }
    detail::counters_of(*this).out_of_order.add();
    if (std::exchange(warned_, true)) return;
    detail::warn(*this,
                 fmt::format("frame {} goes on after frame {}: its sender was silent for the "
                             "`timeout`, repeats it after a crash, or is not in frame order",
                             frame, highest_));
  }

  const bool ordered_ = choice_option("order", {"arrival", "frame"}, "arrival") == "frame";
  std::uint64_t highest_ = 0;
  bool warned_ = false;
};

}  // namespace

detail::DeviceType merger_type() { return detail::device_type<Merger>(); }

}  // namespace tailrace::stock

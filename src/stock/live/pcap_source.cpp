#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "device/runtime.hpp"
#include "os/events.hpp"
#include "os/text.hpp"
#include "stock/devices.hpp"
#include "stock/live/capture.hpp"
#include "stock/live/live_source.hpp"

namespace tailrace::stock::live {
namespace {

/// Plays a capture's datagrams as a `udp-source` would have taken them. The window goes by the
/// capture's own clock, so the result is the same at any speed.
class PcapSource final : public LiveSource {
 public:
  PcapSource() : LiveSource(Medium::datagrams) {
    if (has_option("speed") && speed_ <= 0) {
      reject_option("speed", "it must be over 0; leave it out to go flat out");
    }
    if (has_option("filter")) {
      const auto expression = option<std::string>("filter");
      try {
        filter_.emplace(expression);
      } catch (const Error& error) {
        reject_option("filter", error.what());
      }
    }
    try {
      capture_.emplace(path_);
    } catch (const Error& error) {
      reject_option("path", error.what());
    }
  }

  void on_connect() override {
    if (std::set(ports_.begin(), ports_.end()).size() != ports_.size()) {
      detail::warn(*this, "`port` lists a port twice, and nothing comes to its second place");
    }
    std::vector<std::uint32_t> sources = listed_sources(std::max<std::size_t>(ports_.size(), 1));
    if (sources.empty() && replica() == 0) sources = scan_for_sources();
    announce(std::move(sources));
  }

  void on_run_start(std::uint64_t run) override {
    LiveSource::on_run_start(run);
    capture_.emplace(path_);
    next_.reset();
    previous_.reset();
    due_ = {};
  }

  bool produce() override {
    if (replica() != 0 || (!next_ && !look_ahead())) return false;
    // Whatever falls due in a silence goes on then, and not with the datagram that ends it.
    const Time step = std::min(due_, next_due());
    if (speed_ > 0 && !wait_for(step)) return true;
    set_time(step);
    if (step == due_) deliver(*std::exchange(next_, std::nullopt));
    expire();
    return true;
  }

 private:
  bool goes_on() const override { return false; }

  /// A wanted datagram's place in `port`.
  std::optional<std::uint32_t> inlet_of(const Datagram& datagram) const {
    const auto port = std::ranges::find(ports_, datagram.port);
    if (port == ports_.end() && !ports_.empty()) return std::nullopt;
    if (filter_ && !filter_->passes(datagram.packet)) return std::nullopt;
    return static_cast<std::uint32_t>(port - ports_.begin());
  }

  std::vector<std::uint32_t> scan_for_sources() {
    std::set<std::uint32_t> found;
    while (const std::optional<Datagram> datagram = capture_->next()) {
      if (!datagram->whole || !inlet_of(*datagram)) continue;
      const auto record = parse_datagram(datagram->payload, 0);
      if (record && found.size() < Message::part_limit) found.insert(record->source);
    }
    if (!found.empty()) return {found.begin(), found.end()};
    if (!capture_->fault().empty()) throw InputError(capture_->fault());
    throw InputError(
        fmt::format("{} has no whole UDP datagram that is a record; check `format`, "
                    "`port` and `filter`",
                    text::printable(path_)));
  }

  bool look_ahead() {
    std::optional<std::uint32_t> inlet;
    while (!inlet && (next_ = capture_->next())) inlet = inlet_of(*next_);
    if (!inlet && !capture_->fault().empty()) throw InputError(capture_->fault());
    if (!inlet) return false;
    inlet_ = *inlet;
    if (!previous_) start_ = Clock::now() - time_paused();
    // A capture's clock may be set back, or its packets merged a little out of order.
    if (previous_ && *previous_ - capture_->time() > std::chrono::seconds(1)) {
      previous_ = capture_->time();
    }
    const Time time = std::max(capture_->time(), previous_.value_or(Time{}));
    // A clock that swings to and fro adds up without end.
    constexpr Time longest = std::chrono::years(100);
    due_ += std::min(time - previous_.value_or(time), longest - due_);
    previous_ = time;
    return true;
  }

  Clock::duration time_paused() { return Time(detail::counters_of(*this).paused_ns.get()); }

  /// Returns false if there is an order to obey first, which a long silence must not keep waiting.
  bool wait_for(Time moment) {
    constexpr double longer_than_any_run = 1e18;
    const Time delay(static_cast<Time::rep>(
        std::min(static_cast<double>(moment.count()) / speed_, longer_than_any_run)));
    // A stop waits for what a restart has to repeat, so that goes flat out.
    if (detail::owes_frames(*this)) start_ = Clock::now() - time_paused() - delay;
    const Deadline deadline = start_ + time_paused() + delay;
    if (!deadline.passed()) wait_readable(silence_.descriptor().get(), deadline);
    return deadline.passed();
  }

  void deliver(const Datagram& datagram) {
    if (!datagram.whole) return note_truncated();
    Admitted admitted;
    if (!admit_datagram(datagram.payload, inlet_, admitted)) return;
    Buffer payload = allocate_past_window(datagram.payload.size());
    std::memcpy(payload.bytes().data(), datagram.payload.data(), payload.size());
    if (payload.size() > inline_limit) detail::counters_of(*this).bytes_copied.add(payload.size());
    submit(admitted, std::move(payload), capture_->time().count());
  }

  void note_truncated() {
    counts().received.add();
    counts().truncated.add();
    if (!is_first("truncated")) return;
    detail::warn(
        *this,
        "discarded a datagram of which the capture has only a part: a fragment is missing, "
        "or the snapshot length was too short");
  }

  const std::string path_ = input_path_option();
  const std::vector<std::uint16_t> ports_ = option("port", std::vector<std::uint16_t>{});
  const double speed_ = option("speed", 0.0);
  std::optional<PacketFilter> filter_;

  const os::Bell silence_;  // Never rung.
  std::optional<Capture> capture_;
  std::optional<Datagram> next_;
  std::uint32_t inlet_ = 0;
  Time due_{};  // Of next_, from the first datagram.
  std::optional<Time> previous_;
  Clock::time_point start_{};
};

}  // namespace
}  // namespace tailrace::stock::live

tailrace::detail::DeviceType tailrace::stock::pcap_source_type() {
  return detail::device_type<live::PcapSource>();
}

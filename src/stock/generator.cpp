#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "device/runtime.hpp"
#include "os/text.hpp"
#include "stock/devices.hpp"
#include "stock/generated_bytes.hpp"
#include "stock/pool_use.hpp"
#include "stock/source_device.hpp"

namespace tailrace::stock {
namespace {

/// Makes up frames whose bytes can be checked at the other end.
class Generator final : public SourceDevice {
 public:
  Generator() {
    if (has_option("rate")) rate_ = option<double>("rate");
    if (rate_ && *rate_ <= 0)
      reject_option("rate", "it must be over 0; leave it out for no pacing");
    if (sources_ == 0 || sources_ > Message::part_limit) {
      reject_option("sources", fmt::format("it must be from 1 to {}", Message::part_limit));
    }
    if (size_ > detail::memory_of(*this)) {
      reject_option("size", fmt::format("{} is more than this device's `memory` of {}",
                                        text::bytes(size_), text::bytes(detail::memory_of(*this))));
    }
  }

  void on_connect() override {
    std::vector<std::uint32_t> all(sources_);
    std::iota(all.begin(), all.end(), 0);
    share_out(all);
  }

  bool produce() override {
    if (!start_) begin();
    if (frame_ >= frames_ || own_sources().empty()) return false;
    if (rate_ && !wait_until(due())) return false;
    for (const std::uint32_t source : own_sources()) {
      Buffer payload = allocate(size_);
      fill_generated(payload.bytes(), seed_, source, frame_);
      send({{.source = source, .frame = frame_}, std::move(payload)});
    }
    ++frame_;
    return true;
  }

 private:
  void begin() {
    start_ = detail::first_start_of(*this);
    frame_ = resume_frame();
    if (own_sources().size() > 1 &&
        footprint(size_) > detail::memory_of(*this) / own_sources().size()) {
      warn_of_large_frame(*this, frame_);
    }
  }

  /// Counted from the start, so that neither a late frame nor a restart delays the rest.
  Deadline due() const {
    constexpr double longer_than_any_run = 1e9;
    const std::chrono::duration<double> delay(
        std::min(static_cast<double>(frame_) / *rate_, longer_than_any_run));
    return *start_ + std::chrono::duration_cast<Clock::duration>(delay);
  }

  const std::uint32_t sources_ = option<std::uint32_t>("sources", 4);
  const std::uint64_t frames_ = option<std::uint64_t>("frames", 1000);
  const std::size_t size_ = option("size", Size{std::size_t{64} << 10U}).bytes;
  const std::uint64_t seed_ = option<std::uint64_t>("seed", 0);
  std::optional<double> rate_;

  std::optional<Clock::time_point> start_;
  std::uint64_t frame_ = 0;
};

}  // namespace

detail::DeviceType generator_type() { return detail::device_type<Generator>(); }

}  // namespace tailrace::stock

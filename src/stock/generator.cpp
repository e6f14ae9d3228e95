#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "cluster/counters.hpp"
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
    if (has_option("rate")) read_rate();
    if (sources_ == 0 || sources_ > Message::part_limit) {
      reject_option("sources", fmt::format("it must be from 1 to {}", Message::part_limit));
    }
    if (occupancy_ <= 0 || occupancy_ > 1) {
      reject_option("occupancy", "it is a fraction, over 0 and at most 1");
    }
    detail::source_terms_of(*this).free_running = occupancy_ < 1;
    if (has_option("jump.source") || has_option("jump.at") || has_option("jump.by")) read_jump();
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

  void on_run_start(std::uint64_t /*run*/) override { start_.reset(); }

  void on_option(const std::string& key) override {
    if (key != "rate") return Device::on_option(key);
    read_rate();
    if (start_) pace_from_here();
  }

  bool produce() override {
    if (!start_) begin();
    if (frame_ >= frames_ || own_sources().empty()) return false;
    if (rate_ && !wait_until(due())) return false;
    if (triggered_ && busy()) {
      if (!wait_while_busy()) return false;
      pace_from_here();
    }
    for (const std::uint32_t source : own_sources()) send_share(source);
    ++frame_;
    return true;
  }

 private:
  struct Jump {
    std::uint32_t source = 0;
    std::uint64_t at = 0;
    std::int64_t by = 0;
  };

  void read_jump() {
    const Jump jump{option<std::uint32_t>("jump.source", 0), option<std::uint64_t>("jump.at"),
                    option<std::int64_t>("jump.by")};
    if (jump.source >= sources_) reject_option("jump.source", "there is no such source");
    if (jump.by < 0 && 0 - static_cast<std::uint64_t>(jump.by) > jump.at) {
      reject_option("jump.by", "that would go back to before frame 0");
    }
    jump_ = jump;
  }

  void send_share(std::uint32_t source) {
    const bool jumped = jump_ && source == jump_->source && frame_ >= jump_->at;
    const std::uint64_t frame = jumped ? frame_ + static_cast<std::uint64_t>(jump_->by) : frame_;
    if (occupancy_ < 1 && !has_hit(source)) return detail::pass_frames(*this, source, frame + 1);
    Buffer payload = allocate(size_);
    fill_generated(payload.bytes(), seed_, source, frame);
    send({{.source = source, .frame = frame}, std::move(payload)});
  }

  bool has_hit(std::uint32_t source) const {
    std::uint64_t draw = 0;
    fill_generated(std::as_writable_bytes(std::span(&draw, 1)), ~seed_, source, frame_);
    return static_cast<double>(draw) * 0x1p-64 < occupancy_;
  }

  void read_rate() {
    const auto rate = option<double>("rate");
    if (rate <= 0) reject_option("rate", "it must be over 0; leave it out for no pacing");
    rate_ = rate;
  }

  Clock::duration time_paused() {
    return std::chrono::nanoseconds(detail::counters_of(*this).paused_ns.get());
  }

  void pace_from_here() {
    start_ = Clock::now() - time_paused();
    first_paced_ = frame_;
  }

  void begin() {
    start_ = detail::first_start_of(*this);
    frame_ = resume_frame();
    // The latter if it has been restarted, after its rate was lowered.
    if (rate_ && (detail::has_numbered_runs(*this) || !due().passed())) pace_from_here();
    if (own_sources().size() > 1 &&
        footprint(size_) > detail::memory_of(*this) / own_sources().size()) {
      warn_of_large_frame(*this, frame_);
    }
  }

  /// Counted from the start, so that neither a late frame nor a restart delays the rest. A
  /// pause does.
  Deadline due() {
    constexpr double longer_than_any_run = 1e9;
    const std::chrono::duration<double> delay(
        std::min(static_cast<double>(frame_ - first_paced_) / *rate_, longer_than_any_run));
    return *start_ + time_paused() + std::chrono::duration_cast<Clock::duration>(delay);
  }

  const std::uint32_t sources_ = option<std::uint32_t>("sources", 4);
  const std::uint64_t frames_ = option<std::uint64_t>("frames", 1000);
  const std::size_t size_ = option("size", Size{std::size_t{64} << 10U}).bytes;
  const std::uint64_t seed_ = option<std::uint64_t>("seed", 0);
  const bool triggered_ = option("triggered", false);
  const double occupancy_ = option("occupancy", 1.0);
  std::optional<double> rate_;
  std::optional<Jump> jump_;

  std::optional<Clock::time_point> start_;
  std::uint64_t frame_ = 0;
  std::uint64_t first_paced_ = 0;
};

}  // namespace

detail::DeviceType generator_type() { return detail::device_type<Generator>(); }

}  // namespace tailrace::stock

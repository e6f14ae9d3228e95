// The devices that pass payloads on untouched.

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "device/runtime.hpp"
#include "stock/devices.hpp"

namespace tailrace::stock {
namespace {

class Relay final : public Device {
 public:
  void on_message(Message message) override {
    // Not wait_until(): the delay stands in for work, so it counts as busy and outlasts a drain.
    if (delay_.count() != 0) std::this_thread::sleep_for(delay_);
    send(std::move(message));
  }

  void on_option(const std::string& /*key*/) override {
    delay_ = option<std::chrono::nanoseconds>("delay");
  }

 private:
  std::chrono::nanoseconds delay_ = option("delay", std::chrono::nanoseconds(0));
};

class Builder final : public Device {
 public:
  Builder() {
    FrameOptions options{.read_ahead = detail::memory_of(*this) / 4};
    options.timeout = option("timeout", options.timeout);
    if (has_option("sources")) options.sources = listed_sources();
    if (options.timeout.count() == 0) reject_option("timeout", "it must be over 0");
    build_frames(std::move(options));
  }

  void on_message(Message frame) override { send(std::move(frame)); }

 private:
  std::vector<std::uint32_t> listed_sources() {
    auto sources = option<std::vector<std::uint32_t>>("sources");
    if (sources.empty()) {
      reject_option("sources", "the list is empty; leave it out to expect the sources upstream");
    }
    std::sort(sources.begin(), sources.end());
    const auto twice = std::adjacent_find(sources.begin(), sources.end());
    if (twice != sources.end()) {
      reject_option("sources", fmt::format("source {} is listed twice", *twice));
    }
    return sources;
  }
};

}  // namespace

detail::DeviceType relay_type() { return detail::device_type<Relay>(); }
detail::DeviceType builder_type() { return detail::device_type<Builder>(); }

}  // namespace tailrace::stock

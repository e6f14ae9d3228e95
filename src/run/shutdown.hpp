#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "run/console.hpp"
#include "run/replica.hpp"

namespace tailrace::runner {

/// The three ways to end a run before its streams do, each bounded in time.
class Shutdown {
 public:
  /// A drain is stopped when nothing has moved for `patience`.
  Shutdown(Replicas& replicas, Console& console, std::chrono::nanoseconds patience)
      : replicas_(replicas), console_(console), patience_(patience) {}

  /// The sources stop, and the rest finish what is under way.
  void drain();
  /// For a run in which no data has flowed yet.
  void cancel();
  /// Kills every device.
  void stop(const std::string& why);

  /// The first SIGINT or SIGTERM drains or cancels, and the second stops.
  void interrupt(bool started);
  /// Acts on what is due, and returns when to call again.
  Clock::time_point tick();

  bool draining() const noexcept { return mode_ == Mode::draining; }
  /// Whether the supervisor is ending the devices, so that their deaths are no news.
  bool dismissing() const noexcept { return mode_ >= Mode::cancelled; }
  bool stopped() const noexcept { return mode_ == Mode::stopped; }

 private:
  enum class Mode : std::uint8_t { none, draining, cancelled, stopped };

  std::uint64_t progress() const;
  void kill_all();

  Replicas& replicas_;
  Console& console_;
  std::chrono::nanoseconds patience_;
  Mode mode_ = Mode::none;
  std::optional<Clock::time_point> first_interrupt_;
  Clock::time_point give_up_at_ = Clock::time_point::max();
  std::uint64_t last_progress_ = 0;
};

}  // namespace tailrace::runner

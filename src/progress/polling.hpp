#pragma once

// Whether the engine polls or sleeps between events. Polling spares it a wake-up, but is worth a
// core only while events come close together, and only if nobody else wants that core.
// For the engine's thread alone.

#include <functional>

#include "progress/idle_cores.hpp"

namespace tailrace::detail {

class PollingChoice {
 public:
  /// What it asks of the system, and does to the calling thread.
  struct System {
    std::function<os::LoadReading()> read_load = os::read_load;
    std::function<Clock::duration()> thread_time = os::thread_time;
    std::function<unsigned()> current_core = os::current_core;
    std::function<os::Cores()> allowed_cores = os::cores_of_thread;
    std::function<void(const os::Cores&)> confine = os::confine_this_thread;
  };

  explicit PollingChoice(System system) : system_(std::move(system)), meter_(system_.read_load) {}

  /// Events on descriptors came at `arrived`, and have been dealt with by `now`. Timers are not
  /// events. Returns until when to poll for the next: `limit` from now, or else a time long past.
  Clock::time_point after_events(Clock::time_point arrived, Clock::time_point now,
                                 Clock::duration limit);

 private:
  static constexpr unsigned least_evidence = 4;
  static constexpr unsigned most_evidence = 256;
  static constexpr unsigned windows_between_rests = 10;

  bool pays(Clock::duration gap, Clock::duration limit);
  bool find_core();

  const System system_;
  LoadMeter meter_;

  Clock::time_point waiting_since_{};
  bool polled_ = false;
  unsigned close_events_ = 0;  ///< In a row.
  unsigned evidence_wanted_ = least_evidence;

  Clock::duration thread_time_{};
  bool has_core_ = false;
  unsigned windows_polled_ = 0;
};

}  // namespace tailrace::detail

#pragma once

// Which cores have nothing to do. Nothing here is thread-safe, and nothing asks the system itself:
// readings are handed in.

#include <functional>
#include <map>
#include <optional>

#include "os/cores.hpp"

namespace tailrace::detail {

/// Finds how idle each core has lately been, from two readings a window apart.
class LoadMeter {
 public:
  /// The kernel counts idle time in hundredths of a second, so a shorter one would be mostly noise.
  static constexpr auto window = std::chrono::milliseconds(100);

  explicit LoadMeter(std::function<os::LoadReading()> read = os::read_load)
      : read_(std::move(read)) {}

  /// Takes a reading, unless the last is less than a window old. Returns whether it did.
  bool update(Clock::time_point now);

  /// Not after the first reading, nor after one that came long after the last.
  bool known() const noexcept { return !idle_.empty(); }
  /// `own` is time that the asker itself has used of the core, between the last two readings.
  bool idle(unsigned core, Clock::duration own = {}) const;
  /// Whether, at the last reading, the host had more threads wanting to run than cores.
  bool crowded() const noexcept { return last_.runnable > last_.idle.size(); }
  std::size_t host_cores() const noexcept { return last_.idle.size(); }

 private:
  std::function<os::LoadReading()> read_;
  std::optional<Clock::time_point> read_at_;
  os::LoadReading last_;
  Clock::duration span_{};
  std::map<unsigned, Clock::duration> idle_;
};

/// The best of the `idle` cores for work that comes from the core `caller`: those on a physical
/// core that is wholly idle, and among them the nearest. Only `allowed` ones are given.
os::Cores best_cores(const os::CoreMap& map, const os::Cores& allowed,
                     const std::function<bool(unsigned)>& idle, unsigned caller);

}  // namespace tailrace::detail

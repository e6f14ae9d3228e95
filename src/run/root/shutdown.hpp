#pragma once

#include <chrono>

#include "run/console.hpp"
#include "run/root/herald.hpp"

namespace tailrace::runner {

/// Ends a run before its streams do, as in Ending. Each way is bounded in time.
class Shutdown {
 public:
  /// A drain is stopped when nothing has moved for `patience`. `refresh` updates the census.
  Shutdown(const Census& census, Herald& herald, Console& console,
           std::chrono::nanoseconds patience, std::function<void()> refresh)
      : census_(census),
        herald_(herald),
        console_(console),
        patience_(patience),
        refresh_(std::move(refresh)) {}

  void drain();
  void cancel();
  void stop(const std::string& why);
  /// Drains, and says so with that text; or cancels, if no data has flowed yet.
  void wind_down(const std::string& text);

  /// Acts on what is due, and returns when to call again.
  Clock::time_point tick();

 private:
  std::uint64_t progress() const;

  const Census& census_;
  Herald& herald_;
  Console& console_;
  std::chrono::nanoseconds patience_;
  std::function<void()> refresh_;
  Clock::time_point next_check_{};
  Clock::time_point give_up_at_ = Clock::time_point::max();
  std::uint64_t last_progress_ = 0;
};

}  // namespace tailrace::runner

#include "progress/polling.hpp"

#include <algorithm>
#include <utility>

namespace tailrace::detail {

Clock::time_point PollingChoice::after_events(Clock::time_point arrived, Clock::time_point now,
                                              Clock::duration limit) {
  const Clock::duration gap = arrived - std::exchange(waiting_since_, now);
  polled_ = limit.count() > 0 && pays(gap, limit);
  // So an engine with little to do never looks at the load.
  if (polled_ && meter_.update(now)) has_core_ = find_core();
  polled_ = polled_ && has_core_;
  return polled_ ? now + limit : Clock::time_point::min();
}

bool PollingChoice::pays(Clock::duration gap, Clock::duration limit) {
  // A gap that was slept through includes a wake-up or two, which polling would have spared.
  const bool close = gap <= (polled_ ? limit : 2 * limit);
  if (polled_) {
    evidence_wanted_ = close ? least_evidence : std::min(2 * evidence_wanted_, most_evidence);
  }
  close_events_ = close ? std::min(close_events_ + 1, most_evidence) : 0;
  return close_events_ >= evidence_wanted_;
}

bool PollingChoice::find_core() {
  const Clock::duration used = system_.thread_time();
  const Clock::duration own = used - std::exchange(thread_time_, used);
  windows_polled_ = has_core_ ? windows_polled_ + 1 : 0;
  if (meter_.crowded()) return false;

  const unsigned here = system_.current_core();
  const os::Cores allowed = system_.allowed_cores();
  os::Cores others;
  std::copy_if(allowed.begin(), allowed.end(), std::back_inserter(others),
               [&](unsigned core) { return core != here && meter_.idle(core); });
  if (meter_.idle(here, own)) {
    // Polling may have driven two threads on to one of the other cores. Where only some of the
    // host is ours, its count of threads does not show that, so they get a chance to come back.
    const bool may_be_in_the_way =
        others.empty() && allowed.size() > 1 && allowed.size() < meter_.host_cores();
    return !may_be_in_the_way || windows_polled_ < windows_between_rests;
  }
  if (others.empty()) return false;
  // It is not left pinned, or it would have to wait for that core once another thread took it.
  system_.confine(others);
  system_.confine(allowed);
  return true;
}

}  // namespace tailrace::detail

#include "progress/idle_cores.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace tailrace::detail {

bool LoadMeter::update(Clock::time_point now) {
  if (read_at_ && now - *read_at_ < window) return false;
  os::LoadReading reading = read_();
  span_ = now - read_at_.value_or(now);
  idle_.clear();
  // An average over a long time says little about the present.
  if (span_ <= 10 * window) {
    for (const auto& [core, total] : reading.idle) {
      const auto before = last_.idle.find(core);
      if (before != last_.idle.end()) idle_[core] = total - before->second;
    }
  }
  last_ = std::move(reading);
  read_at_ = now;
  return true;
}

bool LoadMeter::idle(unsigned core, Clock::duration own) const {
  const auto found = idle_.find(core);
  return found != idle_.end() && found->second + own >= span_ * 3 / 4;
}

os::Cores best_cores(const os::CoreMap& map, const os::Cores& allowed,
                     const std::function<bool(unsigned)>& idle, unsigned caller) {
  std::set<std::uint64_t> in_use;
  for (const auto& [core, place] : map) {
    if (core == caller || !idle(core)) in_use.insert(place.physical);
  }
  const auto home = map.find(caller);
  using Merit = std::pair<bool, std::ptrdiff_t>;
  const auto merit_of = [&](unsigned core) -> Merit {
    const auto found = map.find(core);
    if (found == map.end() || home == map.end()) return {};
    const auto& within = found->second.within;
    const auto& homes = home->second.within;
    const auto parting = std::mismatch(within.begin(), within.end(), homes.begin(), homes.end());
    return {!in_use.contains(found->second.physical), parting.first - within.begin()};
  };

  os::Cores best;
  Merit highest;
  for (const unsigned core : allowed) {
    if (core == caller || !idle(core)) continue;
    const Merit merit = merit_of(core);
    if (merit < highest) continue;
    if (std::exchange(highest, merit) < merit) best.clear();
    best.push_back(core);
  }
  return best;
}

}  // namespace tailrace::detail

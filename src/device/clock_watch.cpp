#include "device/clock_watch.hpp"

#include <algorithm>
#include <utility>

namespace tailrace::detail {

std::optional<ClockWatch::Step> ClockWatch::note(std::uint32_t source, std::uint64_t frame) {
  if (sources_.empty()) origin_ = clock_ = frame;
  const auto [place, is_new] = sources_.try_emplace(source, Watched{frame});
  Watched& watched = place->second;
  // Sources may be far apart in what they have sent without any clock being wrong.
  const auto agrees = [&](std::uint64_t other) {
    return frames_between(other, frame) <= forwards_;
  };
  std::optional<Step> step;
  if (is_new) {
    if (!agrees(clock_) && !agrees(origin_)) step = Step{{source, clock_, frame, true}};
  } else if (!is_near(watched.frame, frame)) {
    const bool mends =
        (watched.left_at && is_near(*watched.left_at, frame) &&
         frames_between(*watched.left_at, frame) < frames_between(watched.frame, frame)) ||
        (watched.lost && is_near(clock_, frame));
    const bool was_silent = !watched.lost && frame > watched.frame && is_near(clock_, frame);
    if (mends || !was_silent) step = {{source, watched.frame, frame}, mends};
  }
  if (step) {
    watched.left_at = step->mends ? std::nullopt : std::optional(step->jump.from);
    lost_ -= std::exchange(watched.lost, !step->mends) ? 1 : 0;
    lost_ += watched.lost ? 1 : 0;
  }
  watched.frame = step ? frame : std::max(watched.frame, frame);
  if (lost_ == sources_.size()) {
    for (auto& [id, each] : sources_) each.lost = false;
    lost_ = 0;
  }
  if (!watched.lost) clock_ = frame;
  return step;
}

}  // namespace tailrace::detail

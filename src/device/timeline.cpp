#include "device/timeline.hpp"

#include <algorithm>

namespace tailrace::detail {

Timeline::Timeline(const SourceTerms& terms, bool restarted)
    : has_gaps_(terms.free_running),
      restarted_(restarted),
      max_jump_(terms.max_jump != 0 ? terms.max_jump : ClockWatch::no_limit),
      watch_(max_jump_, terms.max_jump != 0 ? terms.max_jump : usual_step_back) {}

void Timeline::reach(std::uint32_t source, std::uint64_t frame, bool fills) {
  // Corrupt ids must not fill memory.
  if (untold_.size() >= Message::part_limit && !untold_.contains(source)) return;
  const std::uint64_t earliest = frame - std::min(frame, max_jump_);
  std::uint64_t& untold = untold_.try_emplace(source, restarted_ ? frame : earliest).first->second;
  if (const auto step = watch_.note(source, frame)) {
    notices.push_back({Notice::Kind::jump, source, step->jump.from, frame});
    if (!step->mends) jumps.push_back(step->jump);
    // What lay between is unknown, not empty.
    untold = step->mends ? frame : earliest;
  }
  if (has_gaps_ && frame > untold)
    notices.push_back({Notice::Kind::gap, source, untold, frame - 1});
  untold = std::max({untold, frame, fills ? frame + 1 : frame});
}

void Timeline::finish(const std::vector<std::uint32_t>& announced) {
  if (!has_gaps_) return;
  constexpr std::uint64_t highest = ~std::uint64_t{0} - 1;
  for (const std::uint32_t source : announced) {
    if (restarted_ || untold_.contains(source)) continue;
    notices.push_back({Notice::Kind::gap, source, 0, highest});
  }
  for (const auto& [source, untold] : untold_) {
    if (untold > highest) continue;
    const std::uint64_t last = untold + std::min(max_jump_, highest - untold);
    notices.push_back({Notice::Kind::gap, source, untold, last});
  }
}

}  // namespace tailrace::detail

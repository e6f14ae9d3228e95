#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "device/clock_watch.hpp"
#include "device/source_terms.hpp"
#include "message/notice.hpp"

namespace tailrace::detail {

/// Follows the frame ids that leave one port in one run, and makes the notices of their gaps and
/// jumps. It takes each source to begin its frames in rising order. Not thread-safe.
class Timeline {
 public:
  /// A free-running source that goes back further than this has jumped, unless `max_jump` is set.
  static constexpr std::uint64_t usual_step_back = 1024;

  /// A `restarted` device cannot vouch for the frames before its first.
  Timeline(const SourceTerms& terms, bool restarted);

  /// The source has sent all that it has below that frame, and if `fills`, has something in it.
  void reach(std::uint32_t source, std::uint64_t frame, bool fills);
  /// Nothing more will come of any source, among them these.
  void finish(const std::vector<std::uint32_t>& announced);

  // What those have made, for the caller to take.
  std::vector<Notice> notices;
  std::vector<ClockJump> jumps;

 private:
  const bool has_gaps_;
  const bool restarted_;
  const std::uint64_t max_jump_;
  ClockWatch watch_;
  /// For each source, the lowest frame of which nothing has been said.
  std::unordered_map<std::uint32_t, std::uint64_t> untold_;
};

}  // namespace tailrace::detail

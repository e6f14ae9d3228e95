#pragma once

// Along one dimension: which of a sender's local indices go to which of a receiver's.

#include <vector>

#include "reorg/cut.hpp"

namespace tailrace::detail::reorg {

/// `count` evenly spaced stretches, each of `length` neighbouring indices.
struct Run {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint64_t length = 0;
  std::uint64_t count = 1;
  std::uint64_t from_step = 0;
  std::uint64_t to_step = 0;
  std::uint64_t place = 0;  ///< How many indices the runs before it have.

  std::uint64_t end() const noexcept { return place + count * length; }
};

/// Each replaces `runs`, in the receiver's order.
void find_runs(const Cut& sender, const Cut& receiver, std::vector<Run>& runs);
void find_zeros(const Cut& receiver, std::vector<Run>& runs);

/// Whether there are any runs or, with `or_smaller`, could be in a smaller array.
bool has_runs(const Cut& sender, const Cut& receiver, bool or_smaller);

/// The start of the part of `run` from place `begin` to place `end`, as far as one Run can say it.
Run front_of(const Run& run, std::uint64_t begin, std::uint64_t end) noexcept;

}  // namespace tailrace::detail::reorg

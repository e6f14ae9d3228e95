#include "device/spans.hpp"

#include <algorithm>
#include <iterator>

namespace tailrace::detail {

bool Spans::contains(std::uint64_t frame) const noexcept {
  const auto after = spans_.upper_bound(frame);
  return after != spans_.begin() && frame <= std::prev(after)->second.last;
}

std::uint64_t Spans::add(std::uint64_t first, std::uint64_t last, std::uint64_t count) {
  const bool dense = count - 1 == last - first;
  std::uint64_t low = first;
  Span merged{last, 0};
  std::uint64_t known = 0;
  auto span = spans_.upper_bound(first);
  if (span != spans_.begin()) --span;
  while (span != spans_.end() && (span->first <= last || span->first - last == 1)) {
    const std::uint64_t from = span->first;
    const auto [to, real] = span->second;
    const bool also_dense = real - 1 == to - from;
    if (from <= last && first <= to) {
      const std::uint64_t shared = std::min(to, last) - std::max(from, first);
      const double part = (static_cast<double>(shared) + 1) / (static_cast<double>(to - from) + 1);
      known +=
          also_dense ? shared + 1 : static_cast<std::uint64_t>(part * static_cast<double>(real));
    } else if (dense != also_dense || (count != 0 && !dense) || (to < first && first - to != 1)) {
      ++span;
      continue;
    }
    low = std::min(low, from);
    merged = {std::max(merged.last, to), merged.count + real};
    span = spans_.erase(span);
  }
  const std::uint64_t fresh = count - std::min(count, known);
  merged.count += fresh;
  spans_.emplace_hint(span, low, merged);
  return fresh;
}

void Spans::erase_from(std::uint64_t frame) {
  spans_.erase(spans_.lower_bound(frame), spans_.end());
  if (spans_.empty()) return;
  std::uint64_t& last = spans_.rbegin()->second.last;
  last = std::min(last, frame - 1);
}

void Spans::prune(std::uint64_t below, std::size_t kept) {
  // Ranges above that frame lie between open frames, whose memory is bounded, unless they are
  // false.
  constexpr std::size_t most = std::size_t{1} << 20U;
  if (spans_.size() > most) spans_.erase(spans_.begin());
  if (spans_.size() < prune_at_) return;
  auto from = spans_.lower_bound(below);
  for (std::size_t steps = 0; steps < kept && from != spans_.begin(); ++steps) --from;
  spans_.erase(spans_.begin(), from);
  prune_at_ = spans_.size() + kept;
}

}  // namespace tailrace::detail

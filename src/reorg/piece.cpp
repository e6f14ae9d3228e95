#include "reorg/piece.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tailrace::detail::reorg {

struct Piece::Walk {
  Route route;
  const std::byte* from;
  std::byte* to;
  const Tiling& tiling;
  Shape begin{};
  Shape end{};
  Shape packed_steps{};
  std::array<Loop, loop_limit> loops{};
};

Piece::Piece(const Spread& from, std::size_t sender, const Spread& to, std::size_t receiver)
    : from_(from.share(sender)),
      to_(to.share(receiver)),
      from_order_(from.distribution().layout().order.rbegin(),
                  from.distribution().layout().order.rend()),
      to_order_(to.distribution().layout().order.rbegin(), to.distribution().layout().order.rend()),
      element_(to.element_size()) {}

Piece Piece::zeros(const Spread& to, std::size_t receiver, std::size_t dimension) {
  Piece piece(to, receiver, to, receiver);
  piece.zeroed_ = dimension;
  return piece;
}

void Piece::plan(const Shape& shape, std::size_t budget) {
  if (to_order_.empty()) return;
  const Shape before = ShareAccess::shape(to_);
  if (budget == budget_ && shape == before) return;
  const bool first = std::exchange(budget_, 0) == 0;
  ShareAccess::reshape(from_, shape);
  ShareAccess::reshape(to_, shape);
  for (const std::size_t i : to_order_) {
    if (!first && shape[i] == before[i]) continue;
    if (!zeroed_) {
      find_runs(ShareAccess::cut(from_, i), ShareAccess::cut(to_, i), runs_[i]);
    } else if (i == *zeroed_) {
      find_zeros(ShareAccess::cut(to_, i), runs_[i]);
    } else {
      runs_[i].assign(1, {.length = to_.extent(i)});
    }
    // A smaller array has other edges, which may take a few more.
    if (first) runs_[i].reserve(runs_[i].size() + 4);
  }
  budget_ = budget;
  choose_windows();
}

// Both sides want long rows. So the dimension to halve is the one whose steps are longest on the
// side where they are shorter.
void Piece::choose_windows() {
  windows_ = 0;
  for (const std::size_t i : to_order_) {
    window_[i] = count(i);
    if (window_[i] == 0) return;
  }
  for (;;) {
    Shape span{};
    std::uint64_t elements = 1;
    for (const std::size_t i : from_order_) span[i] = elements *= window_[i];
    if (elements == 1 || elements <= budget_ / element_) break;
    elements = 1;
    std::size_t longest = dimension_limit;
    for (const std::size_t i : to_order_) {
      span[i] = std::min(span[i], elements *= window_[i]);
      if (window_[i] > 1 && (longest == dimension_limit || span[i] >= span[longest])) longest = i;
    }
    // Windows that start at round numbers keep to whole vectors and cache lines.
    std::uint64_t& length = window_[longest];
    const std::uint64_t half = (length + 1) / 2;
    length = length > 128 ? (half + 31) / 32 * 32 : std::bit_ceil(half);
  }
  windows_ = 1;
  for (const std::size_t i : to_order_) windows_ *= (count(i) - 1) / window_[i] + 1;
}

void Piece::locate(std::uint64_t window, Shape& begin, Shape& end) const noexcept {
  for (const std::size_t i : from_order_) {
    const std::uint64_t along = (count(i) - 1) / window_[i] + 1;
    begin[i] = window % along * window_[i];
    end[i] = std::min(begin[i] + window_[i], count(i));
    window /= along;
  }
}

std::size_t Piece::bytes_in(std::uint64_t window) const noexcept {
  if (window >= windows_) return 0;
  Shape begin{};
  Shape end{};
  locate(window, begin, end);
  std::size_t bytes = element_;
  for (const std::size_t i : to_order_) bytes *= end[i] - begin[i];
  return bytes;
}

std::size_t Piece::pitch(Route route) const noexcept {
  if (to_order_.empty()) return 0;
  std::size_t pitch = element_;
  if (route != Route::pack) return pitch * to_.stride(from_order_.front());
  for (const std::size_t i : to_order_) {
    if (i == from_order_.front()) break;
    pitch *= window_[i];
  }
  return pitch;
}

// A chunk is dense, and in the receiver's order: the sender turns it while it is in the cache.
void Piece::copy(std::uint64_t window, Route route, const std::byte* from, std::byte* to,
                 const Tiling& tiling) const noexcept {
  if (window >= windows_) return;
  Walk state{route, from, to, tiling};
  locate(window, state.begin, state.end);
  std::size_t step = element_;
  for (const std::size_t i : to_order_) {
    state.packed_steps[i] = step;
    step *= state.end[i] - state.begin[i];
  }
  walk(state, to_order_.size(), 0, 0);
}

/// Copies a box for each choice of a run in each of the `level` fastest dimensions.
void Piece::walk(Walk& state, std::size_t level, std::size_t from, std::size_t to) const noexcept {
  if (level == 0) {
    std::array<Loop, loop_limit> loops = state.loops;
    return copy_box(state.from == nullptr ? nullptr : state.from + from, state.to + to, element_,
                    std::span(loops).first(2 * to_order_.size()), state.tiling);
  }
  const std::size_t i = to_order_[level - 1];
  const std::uint64_t begin = state.begin[i];
  const std::size_t from_step =
      state.route == Route::unpack ? state.packed_steps[i] : from_.stride(i) * element_;
  const std::size_t to_step =
      state.route == Route::pack ? state.packed_steps[i] : to_.stride(i) * element_;
  auto whole = std::partition_point(runs_[i].begin(), runs_[i].end(),
                                    [&](const Run& run) { return run.end() <= begin; });
  for (std::uint64_t at = begin; at < state.end[i];) {
    Run run = front_of(*whole, at, state.end[i]);
    if (state.route == Route::pack) {
      run.to = at - begin;
      run.to_step = run.length;
    } else if (state.route == Route::unpack) {
      run.from = at - begin;
      run.from_step = run.length;
    }
    state.loops[2 * level - 2] = {run.length, from_step, to_step};
    state.loops[2 * level - 1] = {run.count, run.from_step * from_step, run.to_step * to_step};
    walk(state, level - 1, from + run.from * from_step, to + run.to * to_step);
    at = run.end();
    if (at == whole->end()) ++whole;
  }
}

}  // namespace tailrace::detail::reorg

#include "reorg/runs.hpp"

#include <algorithm>

namespace tailrace::detail::reorg {
namespace {

/// Neighbouring local indices of a receiver's, and what they are to hold.
struct Need {
  enum Kind : std::uint8_t { rising, repeated, zeros };

  Kind kind = rising;
  std::uint64_t global = 0;
  std::uint64_t local = 0;
  std::uint64_t length = 0;
};

/// `length` indices that lie outside the array, of which the first is `global` once wrapped.
template <class Visit>
bool each_need_outside(const Cut& cut, Edge edge, std::uint64_t nearest, Need need, Visit& visit) {
  if (need.length == 0) return true;
  if (edge == Edge::zero) return visit({Need::zeros, 0, need.local, need.length});
  if (edge == Edge::replicate) return visit({Need::repeated, nearest, need.local, need.length});
  for (std::uint64_t left = need.length; left != 0; left -= need.length) {
    need.length = std::min(left, cut.extent - need.global);
    if (!visit(need)) return false;
    need.local += need.length;
    need.global = 0;
  }
  return true;
}

/// Stops, and returns false, as soon as `visit` returns false.
template <class Visit>
bool each_need(const Cut& cut, Visit visit) {
  for (std::uint64_t number = 0, blocks = block_count(cut); number < blocks; ++number) {
    const Share::Block block = block_of(cut, number);
    const std::uint64_t lead = std::min(block.before, block.global);
    const std::uint64_t under = block.before - lead;
    const std::uint64_t begin = block.global - lead;
    const std::uint64_t reach = block.global + block.length + block.after;
    const Need inside{Need::rising, begin, block.local - lead, std::min(reach, cut.extent) - begin};
    const Need below{Need::rising, under == 0 ? 0 : cut.extent - 1 - (under - 1) % cut.extent,
                     inside.local - under, under};
    const Need above{Need::rising, 0, inside.local + inside.length, reach - begin - inside.length};
    if (!each_need_outside(cut, cut.before.edge, 0, below, visit) || !visit(inside) ||
        !each_need_outside(cut, cut.after.edge, cut.extent - 1, above, visit)) {
      return false;
    }
  }
  return true;
}

/// Joins it to the last run if it can: most pairs of distributions need only a few.
void append(std::vector<Run>& runs, Run run) {
  if (runs.empty()) return runs.push_back(run);
  Run& last = runs.back();
  run.place = last.end();
  if (run.count == 1 && last.count == 1 && run.from == last.from + last.length &&
      run.to == last.to + last.length) {
    last.length += run.length;
    return;
  }
  if (run.count == 1 && run.length == last.length && run.from >= last.from) {
    if (last.count == 1) {
      last.from_step = run.from - last.from;
      last.to_step = run.to - last.to;
    }
    if (run.from == last.from + last.count * last.from_step &&
        run.to == last.to + last.count * last.to_step) {
      ++last.count;
      return;
    }
  }
  runs.push_back(run);
}

bool owns_any(const Cut& sender, std::uint64_t begin, std::uint64_t end) noexcept {
  const std::uint64_t number = block_reaching(sender, begin);
  return begin < end && number < block_count(sender) && sender.first + number * sender.period < end;
}

}  // namespace

void find_runs(const Cut& sender, const Cut& receiver, std::vector<Run>& runs) {
  runs.clear();
  const std::uint64_t blocks = block_count(sender);
  each_need(receiver, [&](const Need& need) {
    if (need.kind == Need::zeros) return true;
    const std::uint64_t end = need.global + (need.kind == Need::repeated ? 1 : need.length);
    for (std::uint64_t number = block_reaching(sender, need.global); number < blocks; ++number) {
      const Share::Block block = block_of(sender, number);
      if (block.global >= end) break;
      const std::uint64_t begin = std::max(block.global, need.global);
      Run run{block.local + begin - block.global, need.local + begin - need.global,
              std::min(block.global + block.length, end) - begin};
      if (need.kind == Need::repeated) run = {run.from, run.to, 1, need.length, 0, 1};
      append(runs, run);
    }
    return true;
  });
}

void find_zeros(const Cut& receiver, std::vector<Run>& runs) {
  runs.clear();
  if (receiver.before.edge != Edge::zero && receiver.after.edge != Edge::zero) return;
  each_need(receiver, [&](const Need& need) {
    if (need.kind == Need::zeros) append(runs, {need.local, need.local, need.length});
    return true;
  });
}

bool has_runs(const Cut& sender, const Cut& receiver, bool or_smaller) {
  if (block_count(sender) == 0 || block_count(receiver) == 0) return false;
  // In a smaller array any block may be the last, and any index the one that wraps to the front.
  if (or_smaller) {
    if (receiver.after.edge == Edge::wrap && owns_any(sender, 0, receiver.after.size)) return true;
    if (receiver.before.edge == Edge::wrap && receiver.before.size > receiver.first) return true;
  }
  return !each_need(receiver, [&](const Need& need) {
    const std::uint64_t length = need.kind == Need::repeated ? 1 : need.length;
    return need.kind == Need::zeros || !owns_any(sender, need.global, need.global + length);
  });
}

Run front_of(const Run& run, std::uint64_t begin, std::uint64_t end) noexcept {
  const std::uint64_t stretch = (begin - run.place) / run.length;
  const std::uint64_t within = (begin - run.place) % run.length;
  const std::uint64_t wanted = std::min(end, run.end()) - begin;
  Run front = run;
  front.from += stretch * run.from_step + within;
  front.to += stretch * run.to_step + within;
  front.place = begin;
  front.length = std::min(run.length - within, wanted);
  front.count = front.length == run.length ? wanted / run.length : 1;
  return front;
}

}  // namespace tailrace::detail::reorg

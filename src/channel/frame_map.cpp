#include "channel/frame_map.hpp"

#include <algorithm>
#include <numeric>

namespace tailrace::detail {

std::uint32_t FrameMap::Table::owner(std::uint32_t slot) const noexcept {
  return static_cast<std::uint32_t>(std::ranges::upper_bound(ends, slot) - ends.begin());
}

void FrameMap::spell_out() {
  if (!tables_.empty()) return;
  Table& equal = tables_.emplace_back();
  for (std::uint32_t count = 1; count <= receivers_; ++count) {
    equal.ends.push_back(static_cast<std::uint16_t>((count * frame_slots - 1) / receivers_ + 1));
  }
}

void FrameMap::share(const std::vector<FrameTable>& tables, std::size_t keep) {
  held_from_.reset();
  for (const FrameTable& given : tables) {
    spell_out();
    Table& table = tables_.emplace_back(Table{given.from, given.slots});
    std::partial_sum(table.ends.begin(), table.ends.end(), table.ends.begin());
  }
  while (!tables.empty() && tables_.size() > keep) tables_.pop_front();
}

void FrameMap::keep_newest() {
  if (tables_.empty()) return;
  tables_.erase(tables_.begin(), tables_.end() - 1);
  tables_.front().from = 0;
}

void FrameMap::lose(std::uint32_t receiver) {
  spell_out();
  if (receiver >= lost_.size()) lost_.resize(receiver + 1);
  lost_[receiver] = true;
}

// Each frame has a fixed order of candidates, and goes to the first that lives.
std::uint32_t FrameMap::look_up(std::uint64_t frame) const noexcept {
  auto table =
      std::ranges::upper_bound(tables_.begin() + 1, tables_.end(), frame, {}, &Table::from);
  const std::uint32_t first = (--table)->owner(slot_of(frame));
  if (!is_lost(first)) return first;

  constexpr int draws = 32;
  std::uint64_t state = frame;
  for (int draw = 0; draw < draws; ++draw) {
    state = (state ^ (state >> 31U)) * 0xbf58476d1ce4e5b9U + 1;
    const std::uint32_t drawn = table->owner(slot_of(state));
    if (!is_lost(drawn)) return drawn;
  }
  for (; table != tables_.end(); ++table) {
    for (std::uint32_t next = 0, start = 0; next < table->ends.size();
         start = table->ends[next++]) {
      if (table->ends[next] != start && !is_lost(next)) return next;
    }
  }
  return first;
}

}  // namespace tailrace::detail

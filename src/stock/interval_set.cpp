#include "stock/interval_set.hpp"

#include <algorithm>

namespace tailrace::stock {

std::ptrdiff_t IntervalSet::find(std::uint64_t id) const noexcept {
  return std::partition_point(intervals_.begin(), intervals_.end(),
                              [&](const Interval& interval) { return interval.last < id; }) -
         intervals_.begin();
}

bool IntervalSet::contains(std::uint64_t id) const noexcept {
  const auto at = intervals_.begin() + find(id);
  return at != intervals_.end() && at->first <= id;
}

bool IntervalSet::insert(std::uint64_t id) {
  const auto at = intervals_.begin() + find(id);
  if (at != intervals_.end() && at->first <= id) return false;
  const bool joins_next = at != intervals_.end() && at->first == id + 1;
  const bool joins_previous = at != intervals_.begin() && at[-1].last == id - 1;
  if (joins_previous) {
    at[-1].last = joins_next ? at->last : id;
    if (joins_next) intervals_.erase(at);
  } else if (joins_next) {
    at->first = id;
  } else {
    intervals_.insert(at, {id, id});
  }
  ++size_;
  return true;
}

bool IntervalSet::erase(std::uint64_t id) {
  const auto at = intervals_.begin() + find(id);
  if (at == intervals_.end() || at->first > id) return false;
  const Interval old = *at;
  if (old.first == old.last) {
    intervals_.erase(at);
  } else if (id == old.last) {
    at->last = id - 1;
  } else {
    at->first = id + 1;
    if (id != old.first) intervals_.insert(at, {old.first, id - 1});
  }
  --size_;
  return true;
}

}  // namespace tailrace::stock

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tailrace::stock {

/// A set of ids that takes 16 bytes for each unbroken stretch. Fastest when they come roughly in
/// rising order.
class IntervalSet {
 public:
  bool contains(std::uint64_t id) const noexcept;
  /// Each returns whether it changed the set.
  bool insert(std::uint64_t id);
  bool erase(std::uint64_t id);

  std::uint64_t size() const noexcept { return size_; }
  std::size_t stretches() const noexcept { return intervals_.size(); }

 private:
  struct Interval {
    std::uint64_t first;
    std::uint64_t last;
  };

  /// The place of the first interval that does not end before `id`.
  std::ptrdiff_t find(std::uint64_t id) const noexcept;

  std::vector<Interval> intervals_;
  std::uint64_t size_ = 0;
};

}  // namespace tailrace::stock

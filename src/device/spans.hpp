#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace tailrace::detail {

/// A set of frame ids, as ranges. Not thread-safe.
class Spans {
 public:
  bool empty() const noexcept { return spans_.empty(); }
  bool contains(std::uint64_t frame) const noexcept;

  /// Adds the ids from `first` to `last`, of which `count` are those of real frames. Returns how
  /// many of those are new: exactly where all ids are real, and otherwise an estimate.
  std::uint64_t add(std::uint64_t first, std::uint64_t last, std::uint64_t count);
  void erase_from(std::uint64_t frame);
  /// Now and then forgets all but `kept` of the ranges below that frame.
  void prune(std::uint64_t below, std::size_t kept);

 private:
  struct Span {
    std::uint64_t last = 0;
    std::uint64_t count = 0;
  };

  std::map<std::uint64_t, Span> spans_;
  std::size_t prune_at_ = 0;
};

}  // namespace tailrace::detail

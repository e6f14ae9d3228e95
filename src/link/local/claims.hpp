#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "link/local/packets.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

/// The lender's ends of a link's lease, and of the narrower ones that have replaced it. End-of-file
/// on one is the kernel's proof that no living process holds it. Not thread-safe.
class Claims {
 public:
  /// `task` is to run whenever read() may have news.
  Claims(os::Fd whole, const Task& task);

  /// Takes in new claims, and forgets those that have ended.
  void read();
  /// Whether some living process may still reach these bytes.
  bool cover(std::uint64_t segment, Range range) const;

 private:
  struct Entry {
    os::Fd socket;
    bool everything = true;
    bool watched = false;
    std::uint64_t segment = 0;
    std::vector<Range> ranges{};  ///< In order, and apart.
  };

  void add(os::Packet& packet);

  const Task& task_;
  std::list<Entry> entries_;
};

/// Sorts and merges ranges, widening them if there are more than one packet holds.
void pack_ranges(std::vector<Range>& ranges);

}  // namespace tailrace::detail

#pragma once

// A plain corner turn, for tests of everything but distributions.

#include <tailrace/reorg.hpp>

#include "group/job.hpp"

namespace tailrace::test {

using Turn = Reorg<std::uint32_t>;
using Numbers = ReorgBuffer<std::uint32_t>;

inline Distribution by_rows(std::uint64_t rows = 24, std::uint64_t columns = 40) {
  return Distribution({{rows, Split::block}, {columns}});
}
inline Distribution by_columns(std::uint64_t rows = 24, std::uint64_t columns = 40) {
  return Distribution({{rows}, {columns, Split::block}}, {{1, 0}});
}

/// Calls `visit(element, what it should be)`.
inline void each_number(const Numbers& buffer, std::uint32_t stamp,
                        const std::function<void(std::uint32_t&, std::uint32_t)>& visit) {
  const Share& share = buffer.share();
  for (std::uint64_t row = 0; row < share.extent(0); ++row) {
    const std::uint64_t first = *share.global(0, row) * share.global_extent(1) + stamp * 7919UL;
    for (std::uint64_t column = 0; column < share.extent(1); ++column) {
      visit(buffer(row, column), std::uint32_t(first + *share.global(1, column)));
    }
  }
}

inline Numbers stamped(Numbers buffer, std::uint32_t stamp) {
  each_number(buffer, stamp, [](std::uint32_t& element, std::uint32_t right) { element = right; });
  return buffer;
}

inline bool has_stamp(const Numbers& buffer, std::uint32_t stamp) {
  bool all = true;
  each_number(buffer, stamp, [&](auto element, auto right) { all = all && element == right; });
  return all;
}

inline void put_stamp(Turn& turn, std::uint32_t stamp) {
  turn.put(stamped(turn.get(Side::sending, ample).value(), stamp)).value();
}

inline bool gets_stamp(Turn& turn, std::uint32_t stamp) {
  return has_stamp(turn.get(Side::receiving, ample).value(), stamp);
}

/// Groups of one rank, on a node each, driven by the test's own thread.
class Pipelines : public Sandbox {
 public:
  struct Rank {
    Node node;
    Group group = Group::world(node);
  };

  Rank make_rank(const std::string& name, std::size_t memory = 64 * mib) const {
    return {make_node({.name = name, .memory = memory})};
  }
  static void connect(AnyReorg& one, AnyReorg& other) {
    Future<> first = one.async_connect(ample);
    other.connect(ample).value();
    first.get().value();
  }
  static void disconnect(AnyReorg& one, AnyReorg& other) {
    Future<> first = one.async_disconnect(ample);
    other.disconnect(ample).value();
    first.get().value();
  }
};

}  // namespace tailrace::test

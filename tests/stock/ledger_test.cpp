#include "stock/ledger.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>

namespace tailrace::stock {
namespace {

struct Entered {
  Header header;
};

Header built(std::uint32_t source, std::uint64_t frame, std::uint32_t more_flags = 0) {
  return {.source = source, .frame = frame, .flags = flag::built | more_flags};
}

void enter(Ledger& ledger, std::initializer_list<Entered> parts) { ledger.enter(parts); }

std::pair<int, int> counts(const Ledger& ledger) {
  return {ledger.complete(), ledger.incomplete()};
}

TEST(IntervalSet, BehavesAsASetAndKeepsOneEntryForEachStretch) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<bool, std::int8_t>>& steps) {
    IntervalSet set;
    std::set<std::uint64_t> model;
    for (const auto& [insert, small] : steps) {
      // Negative numbers reach the very top of the range.
      const auto id = static_cast<std::uint64_t>(small % 8);
      RC_ASSERT(set.contains(id) == model.contains(id));
      const bool changed = insert ? set.insert(id) : set.erase(id);
      RC_ASSERT(changed == (insert ? model.insert(id).second : model.erase(id) == 1));
      std::size_t stretches = 0;
      for (const std::uint64_t held : model) stretches += held == 0 || !model.contains(held - 1);
      RC_ASSERT(set.stretches() == stretches);
      RC_ASSERT(set.size() == model.size());
    }
  }));
}

TEST(Ledger, KnowsARepeatBySourceFrameAndIndex) {
  Ledger ledger(true);
  enter(ledger, {{{.source = 1, .frame = 2, .index = 3}}});
  EXPECT_TRUE(ledger.is_repeat({.source = 1, .frame = 2, .index = 3, .flags = flag::late}));
  EXPECT_FALSE(ledger.is_repeat({.source = 0, .frame = 2, .index = 3}));
  EXPECT_FALSE(ledger.is_repeat({.source = 1, .frame = 3, .index = 3}));
  EXPECT_FALSE(ledger.is_repeat({.source = 1, .frame = 2, .index = 0}));
}

TEST(Ledger, CountsEachBuiltFrameOnceAndNoOtherParts) {
  Ledger ledger(false);
  enter(ledger, {{built(0, 1)}, {built(1, 1)}});
  enter(ledger, {{built(2, 1)}});
  enter(ledger, {{built(0, 2)}, {built(1, 2, flag::missing)}});
  enter(ledger, {{built(1, 2, flag::late)}});
  enter(ledger, {{{.frame = 3}}});
  EXPECT_EQ(counts(ledger), std::pair(1, 1));
  EXPECT_FALSE(ledger.is_repeat(built(0, 1)));
}

TEST(Ledger, AMarkCannotSpoilAFrameThatIsAlreadyRecorded) {
  Ledger ledger(true);
  enter(ledger, {{built(0, 1)}, {built(1, 1, flag::missing)}});
  EXPECT_TRUE(ledger.is_repeat(built(0, 1, flag::missing)));
  EXPECT_TRUE(ledger.is_repeat(built(1, 1, flag::missing)));
  EXPECT_FALSE(ledger.is_repeat(built(1, 2, flag::missing)));
}

TEST(Ledger, AnIncompleteFrameBecomesCompleteWhenItIsBuiltAgainWhole) {
  Ledger ledger(true);
  enter(ledger, {{built(0, 1)}, {built(1, 1, flag::missing)}, {built(2, 1, flag::missing)}});
  EXPECT_FALSE(ledger.is_repeat(built(1, 1)));
  enter(ledger, {{built(1, 1)}});
  EXPECT_EQ(counts(ledger), std::pair(0, 1));
  enter(ledger, {{built(2, 1)}});
  EXPECT_EQ(counts(ledger), std::pair(1, 0));
}

}  // namespace
}  // namespace tailrace::stock

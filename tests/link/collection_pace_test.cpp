#include "link/local/collection_pace.hpp"

#include <gtest/gtest.h>

namespace tailrace::detail {
namespace {

CollectionPace& slowed_down(CollectionPace& pace) {
  for (int tick = 0; tick < 10; ++tick) {
    pace.note_return(false);
    pace.next();
  }
  return pace;
}

TEST(CollectionPace, SlowsToALimitWhileNobodyAsks) {
  CollectionPace pace;
  pace.note_return(false);
  EXPECT_EQ(pace.next(), 2 * CollectionPace::quickest);
  slowed_down(pace).note_return(false);
  EXPECT_EQ(pace.next(), CollectionPace::slowest);
}

TEST(CollectionPace, IsQuickAgainOnceOneLenderAsks) {
  CollectionPace pace;
  slowed_down(pace).note_return(true);
  pace.note_return(false);
  EXPECT_EQ(pace.next(), CollectionPace::quickest);
}

TEST(CollectionPace, IsQuickForOwnersThatCannotAsk) {
  CollectionPace pace;
  EXPECT_EQ(slowed_down(pace).next(), CollectionPace::quickest);
}

}  // namespace
}  // namespace tailrace::detail

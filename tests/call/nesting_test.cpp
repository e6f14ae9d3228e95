#include "async/fixtures.hpp"
#include "call/core.hpp"
#include "fixture.hpp"
#include "group/group_core.hpp"

namespace tailrace::test {
namespace {

class Nesting : public ThreeRanks {};

constexpr Remote<int(int)> recurse("recurse");

TEST_F(Nesting, AWideRecursionThatBlocksTakesThreadsByItsDepth) {
  define_all(recurse, [&](int rank, int n) {
    if (n < 2) return n;
    Future<int> left = ranks[rank].call((rank + 1) % 3, recurse, n - 1);
    Future<int> right = ranks[rank].call(n % 3, recurse, n - 2);
    return left.get().value() + right.get().value();
  });
  std::vector<Future<int>> trees(400);
  for (Future<int>& tree : trees) tree = ranks[0].call(1, recurse, 3);
  EXPECT_EQ(ranks[0].call(1, recurse, 14).get(ample).value(), 377);
  for (Future<int>& tree : trees) EXPECT_EQ(tree.get(ample).value(), 2);
  EXPECT_LE(threads_named("tailrace-call").size(), 3 * (65 + 14));
}

TEST_F(Nesting, ACallThatACallbackMakesIsNotKeptOutByThoseThatWaitForIt) {
  std::atomic<int> waiting{0};
  Gate gate;
  constexpr Remote<int()> relay("relay");
  ranks[2].define(relay, [&]() -> Future<int> {
    if (++waiting <= 64) (co_await offload(node, [&] { gate.pass(); })).value();
    co_return (co_await ranks[2].call(1, recurse, 0)).value();
  });
  define_all(recurse, [&](int rank, int n) {
    return n == 0 ? 5 : ranks[rank].call(2, relay).get().value();
  });
  std::vector<Future<int>> outer(100);
  for (Future<int>& call : outer) call = ranks[0].call(1, recurse, 1);
  ASSERT_TRUE(eventually([&] { return waiting == 64; }));
  gate.open();
  for (Future<int>& call : outer) EXPECT_EQ(call.get(ample).value(), 5);
}

TEST_F(Nesting, GoesAsDeepAsTheLimitAndAnEndlessOneFails) {
  define_all(recurse, [&](int rank, int left) -> Result<int> {
    if (left == 0) return 0;
    Result<int> below = ranks[rank].call(rank, recurse, left - 1).get();
    if (below) ++*below;
    return below;
  });
  expect_failure(ranks[0].call(1, recurse, -1).get(ample), Status::exhausted, "nested too deeply");
  EXPECT_EQ(ranks[0].call(1, recurse, 1000).get(ample).value(), 1000);
}

TEST_F(Nesting, CoroutinesKeepTheirArgumentsAndHoldNoThread) {
  static constexpr Remote<std::size_t(std::string_view)> length("length");
  for (int rank = 0; rank < 3; ++rank) {
    ranks[rank].define(length, [this, rank](const std::string_view& text) -> Future<std::size_t> {
      if (text.empty()) co_return 0;
      Future<std::size_t> rest = ranks[rank].call((rank + 1) % 3, length, text.substr(1));
      const std::size_t below = (co_await rest).value();
      if (text[0] != 'x') throw std::range_error("not an x");
      co_return below + 1;
    });
    ranks[rank].start();
  }
  EXPECT_EQ(ranks[0].call(1, length, std::string(1500, 'x')).get(ample).value(), 1500);
  EXPECT_THROW(ranks[0].call(1, length, "xxyx").get(ample).value(), std::range_error);
  EXPECT_EQ(threads_named("tailrace-call").size(), 3);
}

TEST_F(Nesting, FinishingWaitsForEveryRankAndForCallsThatNobodyAwaits) {
  std::atomic<int> hops{0};
  define_all(recurse, [&](int rank, int left) {
    if (left != 0) ranks[rank].call((rank + 1) % 3, recurse, left - 1);
    return ++hops;
  });
  expect_failure(ranks[0].finish(1ms), Status::timeout, "has not finished");
  const Thread zero([&] { ranks[0].finish(ample).value(); });
  const Thread one([&] { ranks[1].finish(ample).value(); });
  ASSERT_TRUE(zero.falls_asleep() && one.falls_asleep());
  ranks[2].call(0, recurse, 199);
  ranks[2].finish(ample).value();
  EXPECT_EQ(hops, 200);
  EXPECT_EQ(ranks[2].call(0, recurse, 0).get().status(), Status::closed);
}

TEST_F(Nesting, AllFinishThoughTheLeaderToldOnlyTheLastRank) {
  std::vector<std::shared_ptr<detail::CallCore>> cores;
  for (Group& group : groups) {
    cores.push_back(std::make_shared<detail::CallCore>(detail::GroupAccess::core(group).team, 1));
    cores.back()->open();
  }
  Message news;
  cores[0]->answer(2, {detail::CallNote::Kind::finished}, news);
  EXPECT_EQ(cores[1]->finish(ample).status(), Status::ok);
  for (const auto& core : cores) core->close();
}

TEST_F(Nesting, StoppingDoesNotWaitForMemoryForAResult) {
  constexpr Remote<std::string()> large("large");
  Gate gate;
  gate.open();
  ranks[2].define(large, [&] {
    gate.pass();
    return std::string(9 * mib, 'x');
  });
  ranks[2].start();
  const Buffer hoard = node.allocate(56 * mib).value();
  Future<std::string> starved = ranks[0].call(2, large);
  ASSERT_TRUE(gate.holds(1));
  ranks.pop_back();
  expect_failure(starved.get(ample), Status::peer_lost, "rank 2 has stopped serving");
}

TEST_F(Nesting, ARankThatStopsServingEndsCallsBothWays) {
  std::atomic<Status> inner{Status::ok};
  Gate gate;
  gate.open();
  ranks[2].define(recurse, [&](int) {
    Future<int> unserved = ranks[2].call(1, recurse, 0);
    gate.pass();
    inner = unserved.get().status();
    return 1;
  });
  ranks[2].start();
  Future<int> outer = ranks[0].call(2, recurse, 0);
  ASSERT_TRUE(gate.holds(1));
  ranks.pop_back();
  EXPECT_EQ(inner, Status::closed);
  EXPECT_EQ(outer.get(ample).value(), 1);
  expect_failure(ranks[0].call(2, recurse, 0).get(ample), Status::peer_lost,
                 "rank 2 has stopped serving");

  Future<int> unserved = ranks[0].call(1, recurse, 0);
  node.close();
  EXPECT_THAT(unserved.get(ample).status(), testing::AnyOf(Status::closed, Status::peer_lost));
}

}  // namespace
}  // namespace tailrace::test

#include <gmock/gmock.h>

#include "cluster/memory_network.hpp"

namespace tailrace::test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

constexpr auto long_enough = 3 * MemoryNetwork::grace;

TEST(Tree, TheRootSendsOnlyToItsChildrenAndHearsWhenAllHaveIt) {
  MemoryNetwork network(500);
  const std::uint64_t number = network.root().broadcast("start");
  network.settle(400);
  EXPECT_FALSE(network.root().all_have(number));
  network.settle();
  EXPECT_TRUE(network.root().all_have(number));
  EXPECT_EQ(network.root().counts().sends, 16U);
  for (const auto& host : network.hosts()) ASSERT_THAT(host.broadcasts, ElementsAre("start"));
}

TEST(Tree, AnswersAreGatheredOnTheWayUpAndNoneIsLeftOutByHealing) {
  MemoryNetwork network(15, 2);
  const std::uint64_t question = network.root().ask("how far?");
  network.add(2);
  for (Rank rank = 0; rank < 15; ++rank) {
    const std::uint64_t own = rank + 10;
    if (rank != 7) network[rank].tree.value().answer({question, rank == 8 ? "no" : "", own, own});
  }
  network.settle();
  network.kill(3);
  network.pass(long_enough);
  EXPECT_FALSE(network.root().answer_of_all(question));
  network[7].tree.value().answer({question, "", 99, 1});
  network.settle();
  EXPECT_TRUE(network.root().answer_of_all(question) ==
              (detail::tree::Answer{question, "no", 99, 1}));
  EXPECT_TRUE(network[0].reports.empty());
}

TEST(Tree, HealsRoundADeadHostAndGivesUpOnlyThatOne) {
  MemoryNetwork network(15, 2);
  network.root().broadcast("first");
  network.settle(1);
  network.kill(1);
  network[7].tree.value().report("from below it");
  const std::uint64_t number = network.root().broadcast("second");
  network.settle();
  EXPECT_THAT(network[7].broadcasts, ElementsAre("first", "second"));
  EXPECT_THAT(network[0].reports, ElementsAre("from below it"));
  EXPECT_FALSE(network.root().all_have(number));

  network.pass(long_enough);
  EXPECT_THAT(network[0].lost, ElementsAre(1));
  EXPECT_TRUE(network.root().all_have(number));
}

TEST(Tree, AHostThatIsCutOffGivesItselfUpAndItsChildrenGoOn) {
  MemoryNetwork network(15, 2);
  for (const Rank rank : {1, 3}) {
    network[rank].cut = true;
    network.sever(rank);
  }
  network.pass(long_enough);
  EXPECT_THAT(network[0].lost, UnorderedElementsAre(1, 3));
  network.root().broadcast("after");
  network.settle();
  for (const auto& host : network.hosts()) {
    EXPECT_EQ(host.stranded, host.cut) << host.rank;
    EXPECT_EQ(host.broadcasts.size(), host.cut ? 0U : 1U) << host.rank;
  }
}

TEST(Tree, AHostThatReachesOnlyItsChildrenSendsThemElsewhereInTime) {
  MemoryNetwork network(15, 2);
  network[1].dials_in_vain = true;
  network[0].close(network.root().towards(1));
  network.root().note_failure(network.root().towards(1));
  network.pass(long_enough);
  EXPECT_THAT(network[0].lost, ElementsAre(1));
  for (const auto& host : network.hosts()) EXPECT_EQ(host.stranded, host.rank == 1) << host.rank;
}

TEST(Tree, AHostThatWakesAfterItWasGivenUpIsToldSo) {
  MemoryNetwork network(4, 2);
  network.kill(3);
  network.pass(long_enough);
  network[3].dead = false;
  network[3].tree.value().report("too late");
  network[3].tree.value().note_failure(network[3].tree.value().towards(0));
  network.settle();
  EXPECT_TRUE(network[3].stranded);
  EXPECT_TRUE(network[0].reports.empty());
}

TEST(Tree, NothingIsLostRepeatedOrReorderedWhileWiresBreak) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    MemoryNetwork network(20, 2);
    network.random.seed(seed);
    for (auto& host : network.hosts()) {
      host.percent_lost = 30;
      if (seed % 2 == 0) host.tree.value().use(host);
    }
    std::vector<std::string> made;
    for (int step = 0; step < 60; ++step) {
      made.push_back(std::to_string(step));
      network.root().broadcast(made.back());
      network[19].tree.value().report(made.back());
      network.settle(network.random() % 60);
      network.sever(static_cast<Rank>(1 + network.random() % 19));
      if (step % 3 == 0) network.pass(MemoryNetwork::grace / 2);
    }
    network.pass(long_enough);
    ASSERT_EQ(network[0].reports, made) << seed;
    ASSERT_TRUE(network[0].lost.empty()) << seed;
    for (const auto& host : network.hosts())
      ASSERT_EQ(host.broadcasts, made) << seed << ' ' << host.rank;
    ASSERT_EQ(network[19].tree.value().bytes_unconfirmed(), 0U);
  }
}

TEST(Tree, MulticastTakesOneTransmissionAndTheTreeServesWhoeverItMisses) {
  MemoryNetwork network(100);
  for (auto& host : network.hosts()) host.tree.value().use(host);
  network.settle();
  network.root().broadcast("heard by all");
  network.pass(std::chrono::seconds(1));
  EXPECT_EQ(network.root().counts().multicasts, 1U);
  EXPECT_EQ(network.root().counts().sends, 0U);

  network[2].percent_lost = network[40].percent_lost = 100;
  network.root().broadcast("missed by two");
  network.pass(std::chrono::seconds(1));
  EXPECT_EQ(network.root().counts().sends, 1U);
  // They are now known to be deaf, so nobody waits for them to hear.
  const std::uint64_t number = network.root().broadcast("at once");
  network.settle();
  EXPECT_TRUE(network.root().all_have(number));
  EXPECT_THAT(network[40].broadcasts, ElementsAre("heard by all", "missed by two", "at once"));
}

}  // namespace
}  // namespace tailrace::test

// The rules of loans and leases. An owner shows what it has regained by overwriting it, and a
// holder checks its buffers as it lets them go.

#include <fmt/core.h>

#include "crash/actor.hpp"
#include "crash/long_chain.hpp"

namespace tailrace::crash {
namespace {

/// source -> a -> relay -> b -> sink
class Chain : public Stage {
 protected:
  Chain() {
    join(source, "a", relay);
    join(relay, "b", sink);
  }

  Actor source = start("source");
  Actor relay = start("relay");
  Actor sink = start("sink");
};

TEST_F(Chain, ADeadRelaysLoansStayPinnedUntilItsLinkIsDrained) {
  source.run("send a 0 16");
  relay.run("take a 16; forward b 8");
  relay.kill();
  ASSERT_TRUE(settles(source, "receivers a", 0));
  EXPECT_LE(source.number("scribble"), pool_blocks - 8);
  sink.run("take b 8");
  EXPECT_TRUE(reclaims_all_but(source, 8));
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Chain, OneKeptBufferPinsOnlyItselfAfterItsForwarderDies) {
  source.run("send a 0 64");
  relay.run("take a 64; forward b 32");
  sink.run("take b 32");
  relay.kill();
  for (const int kept : {32, 31, 9, 1, 0}) {
    sink.run(fmt::format("keep {}", kept));
    EXPECT_TRUE(reclaims_all_but(source, kept));
  }
}

TEST_F(Chain, ADeadSourcesBuffersStayValidAndItsSegmentIsRetiredAllTheWayDown) {
  const std::int64_t resources = sink.number("resources");
  source.run("send a 0 8");
  relay.run("take a 4; forward b 4");
  sink.run("take b 4");
  source.kill();
  relay.run("take a 4; forward b 4");
  sink.run("take b 4");
  EXPECT_GT(sink.number("resources"), resources);
  sink.run("keep 0");
  EXPECT_TRUE(eventually([&] { return sink.number("resources") <= resources; }));
  EXPECT_EQ(sink.number("senders b"), 1);
}

TEST_F(Chain, ADeadSinksBuffersGoBackThroughAnIdleRelayAndWakeTheOwner) {
  source.run("send a 0 64");
  relay.run("take a 64; forward b 64");
  sink.run("take b 64");
  EXPECT_THAT(source.ask("allocate 16384 1"), fails_as(Status::timeout, "lent to 'relay'"));
  source.tell(fmt::format("allocate {}", pool_blocks * block));
  sink.kill();
  EXPECT_EQ(source.hear(), "ok");
}

TEST_F(Chain, AReturnWakesAnOwnerThatSleepsTwoHopsAway) {
  source.run("send a 0 64");
  relay.run("take a 64; forward b 64");
  sink.run("take b 64");
  source.tell("allocate 16384");
  ASSERT_TRUE(eventually([&] { return source.asleep(); }));
  sink.run("keep 63");
  EXPECT_EQ(source.hear(), "ok");
}

TEST_F(Chain, AnOwnerAsleepOnItsPoolIsWokenByReturnsOverALinkMadeLater) {
  source.run("send a 0 64");
  relay.kill();
  ASSERT_TRUE(settles(source, "receivers a", 0));
  source.tell("allocate 16384");
  ASSERT_TRUE(eventually([&] { return source.asleep(); }));
  sink.run("pull a; take a 64; keep 0");
  EXPECT_EQ(source.hear(), "ok");
}

TEST_F(Chain, WritabilityTravelsWithTheHandleAndSharingEndsItForGood) {
  source.run("send a 0 2");
  relay.run("take a 2; forward b 1; share b; keep 0");
  relay.kill();
  sink.run("take b 2");
  EXPECT_EQ(sink.number("writable"), 1);
  sink.run("keep 1");
  EXPECT_TRUE(reclaims_all_but(source, 1));
  EXPECT_EQ(sink.number("writable"), 0);
}

TEST_F(Chain, ClosingANodeDoesNotReturnWhatItHasLentOn) {
  source.run("send a 0 8");
  relay.run("take a 8; forward b 4; keep 0; new-node");
  ASSERT_TRUE(settles(source, "receivers a", 0));
  EXPECT_TRUE(reclaims_all_but(source, 4));
  sink.run("take b 4; keep 1");
  EXPECT_TRUE(reclaims_all_but(source, 1));
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
  EXPECT_EQ(source.number("lost a"), 0);
}

TEST_F(Chain, HandlesThatOutliveTheirNodeKeepTheirLeases) {
  source.run("send a 0 8");
  relay.run("take a 8; forward b 4");
  sink.run("take b 4; new-node");
  relay.kill();
  EXPECT_TRUE(reclaims_all_but(source, 4));
  sink.run("keep 2");
  EXPECT_TRUE(reclaims_all_but(source, 2));

  Actor heir = start("heir");
  join(sink, "c", heir);
  sink.run("forward c 2");
  sink.kill();
  heir.run("take c 2; keep 1");
  EXPECT_TRUE(reclaims_all_but(source, 1));
  heir.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Chain, APausedProcessKeepsItsMemoryAndItsMessages) {
  source.run("send a 0 12");
  relay.run("take a 12; forward b 4");
  sink.run("take b 4");
  sink.pause();
  relay.run("forward b 4; keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 8));
  EXPECT_EQ(relay.number("receivers b"), 1);
  relay.kill();
  ASSERT_TRUE(settles(source, "receivers a", 0));
  EXPECT_EQ(source.number("scribble"), pool_blocks - 8);
  sink.resume();
  sink.run("take b 4");
  EXPECT_EQ(sink.ask("frames"), "0 1 2 3 4 5 6 7");
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Chain, PausingEachProcessInTurnAtFullRateLosesNothing) {
  sink.run("&drain b 8");
  relay.run("&relay a b");
  int sent = 0;
  for (Actor* actor : {&source, &relay, &sink, &relay, &source}) {
    source.run(fmt::format("&send a {} 300", std::exchange(sent, sent + 300)));
    actor->pause();
    for (Actor* other : {&source, &relay, &sink}) {
      if (other != actor) other->number("lent");
    }
    actor->resume();
    source.run("finish");
  }
  EXPECT_TRUE(settles(sink, "seen", sent));
}

TEST_F(Chain, ClaimsMadeWhileTheOwnerIsPausedAreHonoured) {
  source.run("send a 0 16");
  relay.run("take a 16; forward b 8");
  sink.run("take b 8");
  source.pause();
  relay.kill();
  ASSERT_TRUE(settles(sink, "senders b", 0));
  sink.run("keep 5; keep 3");
  source.resume();
  EXPECT_TRUE(reclaims_all_but(source, 3));
  sink.run("keep 0");
}

TEST_F(LongChain, SurvivesItsMiddleDyingFromTheTop) {
  first.kill();
  EXPECT_TRUE(reclaims_all_but(source, 8));
  second.kill();
  expect_only_the_sinks_are_pinned();
}

TEST_F(LongChain, SurvivesItsMiddleDyingFromTheBottom) {
  second.kill();
  EXPECT_TRUE(reclaims_all_but(source, 8));
  first.kill();
  expect_only_the_sinks_are_pinned();
}

TEST_F(LongChain, SurvivesItsMiddleDyingAtOnce) {
  second.pause();
  first.kill();
  second.kill();
  expect_only_the_sinks_are_pinned();
}

TEST_F(LongChain, ANarrowedLeaseIsPassedDownAndCoversLaterForwards) {
  first.kill();
  EXPECT_TRUE(reclaims_all_but(source, 8));
  second.run("forward c 2; keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 6));
  sink.run("take c 2");
  expect_only_the_sinks_are_pinned();
}

using Leases = Stage;

TEST_F(Leases, AFannedOutBufferIsPinnedUntilItsLastReaderIsGone) {
  Actor source = start("source");
  Actor relay = start("relay");
  Actor left = start("left");
  Actor right = start("right");
  join(source, "a", relay);
  left.run("subscribe b");
  right.run("subscribe b");
  relay.run("publish b; await b 2");
  source.run("send a 0 12");
  relay.run("take a 12; forward b 8");
  left.run("take b 8; keep 6");
  right.run("take b 8; keep 2");
  relay.kill();
  EXPECT_TRUE(reclaims_all_but(source, 6));
  left.run("check");
  left.kill();
  EXPECT_TRUE(reclaims_all_but(source, 2));
  right.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Leases, EachSideOfADiamondPinsABufferByItself) {
  Actor source = start("source");
  Actor left = start("left");
  Actor right = start("right");
  Actor sink = start("sink");
  left.run("subscribe a");
  right.run("subscribe a");
  source.run("publish a; await a 2; send a 0 8");
  join(left, "l", sink);
  join(right, "r", sink);
  left.run("take a 8; forward l 4");
  right.run("take a 8; forward r 2");
  sink.run("take l 4; take r 2");
  left.kill();
  right.kill();
  EXPECT_TRUE(reclaims_all_but(source, 4));
  sink.run("keep 2");
  EXPECT_TRUE(reclaims_all_but(source, 2));
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Leases, ChainsDoNotGrowRoundACycle) {
  Actor source = start("source");
  Actor one = start("one");
  Actor two = start("two");
  join(source, "in", one);
  join(one, "out", two);
  join(two, "back", one);
  source.run("send in 0 2");
  one.run("take in 2");
  two.run("&relay out back");
  one.run("forward out 2; take back 2");
  const std::int64_t resources = one.number("resources") + two.number("resources");
  for (int lap = 0; lap < 100; ++lap) one.run("forward out 2; take back 2");
  EXPECT_LE(one.number("resources") + two.number("resources"), resources);
  EXPECT_EQ(one.number("copied") + two.number("copied"), 0);
  EXPECT_EQ(one.number("writable"), 2);
  EXPECT_TRUE(settles(two, "borrowed", 0));
  two.kill();
  EXPECT_TRUE(reclaims_all_but(source, 2));
  one.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Leases, AnOwnerTakesItsOwnBuffersBackFromADeadCycle) {
  Actor owner = start("owner");
  Actor mirror = start("mirror");
  join(owner, "out", mirror);
  join(mirror, "back", owner);
  owner.run("send out 0 8");
  mirror.run("take out 8; forward back 4");
  mirror.kill();
  ASSERT_TRUE(settles(owner, "receivers out", 0));
  owner.number("scribble");
  owner.run("take back 4");
  EXPECT_TRUE(reclaims_all_but(owner, 4));
  EXPECT_EQ(owner.number("borrowed"), 0);
  owner.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(owner, 0));
}

// Each of `east` and `west` lends the other's buffers on through a link that dies, and so each
// holds a lease that pins what the other would need to let go.
TEST_F(Leases, CrossingChainsDoNotWaitOnEachOther) {
  Actor source = start("source");
  Actor east = start("east");
  Actor west = start("west");
  Actor eastward = start("eastward");
  Actor westward = start("westward");
  join(source, "e", east);
  join(source, "w", west);
  join(east, "e1", westward);
  join(westward, "e2", west);
  join(west, "w1", eastward);
  join(eastward, "w2", east);
  source.run("send e 0 4; send w 4 4");
  east.run("take e 4; forward e1 4");
  west.run("take w 4; forward w1 4");
  westward.run("take e1 4; forward e2 4");
  eastward.run("take w1 4; forward w2 4");
  // One of each goes on through the opposite link, whose middle then dies holding it.
  east.run("take w2 4; forward e1 1");
  west.run("take e2 4; forward w1 1");
  westward.run("take e1 1");
  eastward.run("take w1 1");
  eastward.kill();
  westward.kill();
  EXPECT_TRUE(reclaims_all_but(source, 6));
  east.run("keep 0");
  west.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Leases, WhatAKilledReceiverHadNotTakenGoesToAnotherOnceAndWhatItHeldIsLost) {
  Actor source = start("source");
  Actor doomed = start("doomed");
  Actor heir = start("heir");
  join(source, "a", doomed);
  source.run("send a 0 8");
  doomed.run("take a 4; keep 3");
  doomed.pause();
  heir.run("pull a");
  source.run("await a 2");
  EXPECT_THAT(heir.ask("receive a 0"), fails_as(Status::timeout));
  doomed.kill();
  heir.run("take a 4");
  source.run("send a 8 1");
  heir.run("take a 1");
  EXPECT_EQ(heir.ask("frames"), "4 5 6 7 8");
  EXPECT_EQ(heir.number("writable"), 5);
  EXPECT_EQ(source.number("lost a"), 3);
  EXPECT_EQ(source.number("undelivered a"), 0);
  EXPECT_TRUE(reclaims_all_but(source, 5));
}

TEST_F(Leases, TooManyLoansBlockTheSenderAndReleasingThemNeverBlocks) {
  Actor source = start("source", {.memory = 32 << 20});
  Actor sink = start("sink");
  join(source, "a", sink);
  source.run("&send a 0 256 128 256");
  sink.run("take a 256");
  source.run("finish");
  EXPECT_THAT(source.ask("offer a 256 128 1"), fails_as(Status::timeout));
  source.tell("offer a 256 128");
  source.pause();
  sink.run("keep 0");
  source.resume();
  EXPECT_EQ(source.hear(), "ok");
  sink.run("take a 1; keep 0");
  EXPECT_TRUE(settles(source, "allocated", 0));
}

}  // namespace
}  // namespace tailrace::crash

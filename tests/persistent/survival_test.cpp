// Persistent buffers among real processes, which exit, are killed and are paused.
// A version is shown as "VERSION:SEED".

#include <fmt/core.h>

#include <filesystem>
#include <list>
#include <map>
#include <sstream>

#include "crash/actor.hpp"

namespace tailrace::crash {
namespace {

using testing::AnyOf;

class Survival : public Stage {
 protected:
  /// Starts a process, and waits until it has its node.
  Actor& member(const std::string& kill_at = "") {
    Actor& actor = members.emplace_back(directory, fmt::format("member-{}", members.size()),
                                        ActorOptions{.kill_at = kill_at});
    actor.run("ready");
    return actor;
  }

  std::list<Actor> members;
};

TEST_F(Survival, ALateReaderGetsItFromABystanderAfterThePublisherExits) {
  Actor& bystander = member();
  EXPECT_EQ(start("publisher").ask("publish geometry 7"), "1");
  EXPECT_EQ(member().ask("get geometry"), "1:7");
  EXPECT_EQ(bystander.number("files geometry"), 1);
  EXPECT_EQ(bystander.number("maps geometry"), 0);
}

TEST_F(Survival, ItOutlivesAKilledPublisherThoughTheOnlyOtherNodeWasPaused) {
  Actor& holder = member();
  holder.pause();
  Actor& publisher = member();
  EXPECT_EQ(publisher.ask("publish geometry 7"), "1");
  EXPECT_EQ(publisher.ask("publish geometry 8"), "2");
  publisher.kill();
  Actor& reader = member();
  EXPECT_THAT(reader.ask("peek geometry"), fails_as(Status::would_block, "may be paused"));
  reader.tell("get geometry");
  holder.resume();
  EXPECT_EQ(reader.hear(), "2:8");
}

TEST_F(Survival, TheLastOfABurstOutlivesItsPublisher) {
  Actor& holder = member();
  Actor& publisher = member();
  publisher.ask("burst gains 1 200");
  publisher.kill();
  EXPECT_EQ(holder.ask("peek gains"), "200:200");
  EXPECT_EQ(holder.number("files gains"), 2);  // One to hold it, and one under the mapping.
}

TEST_F(Survival, HoldersAreReplacedOneByOneUntilNoOriginalIsLeft) {
  Actor* holder = &member();
  holder->ask("publish geometry 7");
  holder->ask("publish gains 8");
  for (int generation = 0; generation < 4; ++generation) {
    Actor& heir = member();
    ASSERT_TRUE(settles(heir, "files geometry", 1));
    ASSERT_TRUE(settles(heir, "files gains", 1));
    std::exchange(holder, &heir)->kill();
  }
  Actor& reader = member();
  EXPECT_EQ(reader.ask("get geometry"), "1:7");
  EXPECT_EQ(reader.ask("publish gains 9"), "2");
}

TEST_F(Survival, AHolderThatDiesAsItAnswersIsPassedOver) {
  Actor& oldest = member("persistent.answering:1");
  member().ask("publish geometry 7");
  EXPECT_EQ(member().ask("get geometry"), "1:7");
  EXPECT_TRUE(oldest.dies_by_itself());
}

TEST_F(Survival, ReadersShareOneCopyAndOneMayBeKilled) {
  Actor& publisher = member();
  Actor& early = member();
  publisher.ask("publish geometry 7");
  Actor& late = member();
  for (Actor* reader : {&publisher, &early, &late}) {
    EXPECT_EQ(reader->ask("get geometry"), "1:7");
    EXPECT_EQ(reader->number("inode"), publisher.number("inode"));
    EXPECT_EQ(reader->number("copied"), 0);
  }
  early.kill();
  publisher.kill();
  EXPECT_EQ(late.ask("kept"), "1:7");
  EXPECT_EQ(member().ask("get geometry"), "1:7");
}

TEST_F(Survival, AnOldVersionStaysReadableAndIsFreedWhenLetGo) {
  Actor& publisher = member();
  Actor& reader = member();
  publisher.ask("publish gains 7");
  EXPECT_EQ(reader.ask("get gains"), "1:7");
  EXPECT_EQ(reader.number("superseded"), 0);
  publisher.ask("publish gains 8");
  EXPECT_TRUE(settles(reader, "superseded", 1));
  EXPECT_EQ(reader.ask("kept"), "1:7");
  EXPECT_TRUE(settles(reader, "files gains", 2));
  reader.run("let-go");
  EXPECT_EQ(reader.number("maps gains"), 0);
  EXPECT_EQ(reader.number("files gains"), 1);
  EXPECT_EQ(publisher.number("files gains"), 1);
  publisher.run("remove gains");
  EXPECT_TRUE(settles(reader, "files gains", 0));
  EXPECT_EQ(publisher.number("files gains"), 0);
}

/// A slice of version 1 has gone from the source, through the forwarder, to the sink.
class SentOn : public Survival {
 protected:
  SentOn() {
    join(source, "a", forwarder);
    join(forwarder, "b", sink);
    source.ask("publish geometry 7");
    source.ask("get geometry");
    source.run("send-slice");
    forwarder.run("take; forward");
    sink.run("take");
    EXPECT_EQ(sink.number("held-inode"), source.number("inode"));
    EXPECT_EQ(source.number("copied") + forwarder.number("copied") + sink.number("copied"), 0);
    source.run("let-go; remove geometry");
  }

  Actor& source = member();
  Actor& forwarder = member();
  Actor& sink = member();
};

TEST_F(SentOn, ASliceIsFreedAllAlongTheChain) {
  EXPECT_EQ(sink.number("held-seed"), 7);
  sink.run("let-go");
  for (Actor* actor : {&source, &forwarder, &sink}) {
    EXPECT_TRUE(settles(*actor, "maps geometry", 0));
    EXPECT_TRUE(settles(*actor, "files geometry", 0));
  }
}

TEST_F(SentOn, ASliceOutlivesAKilledForwarderAndIsThenFreed) {
  forwarder.kill();
  ASSERT_TRUE(settles(sink, "senders", 0));
  EXPECT_EQ(sink.number("held-seed"), 7);
  sink.run("let-go");
  EXPECT_TRUE(settles(source, "files geometry", 0));
  EXPECT_TRUE(settles(sink, "files geometry", 0));
}

TEST_F(SentOn, ASliceOutlivesEveryoneElse) {
  forwarder.kill();
  source.kill();
  EXPECT_EQ(sink.number("held-seed"), 7);
}

TEST_F(SentOn, AKilledReaderDoesNotKeepItAlive) {
  sink.kill();
  EXPECT_TRUE(settles(source, "files geometry", 0));
  EXPECT_TRUE(settles(forwarder, "files geometry", 0));
}

TEST_F(Survival, APausedHolderBlocksNobodyAndBringsNothingBack) {
  Actor& sleeper = member();
  sleeper.ask("publish gains 1");
  sleeper.ask("publish geometry 1");
  Actor& publisher = member();
  Actor& bystander = member();
  sleeper.pause();
  publisher.ask("burst gains 2 100");  // More than a mailbox holds.
  publisher.run("remove geometry");
  Actor& late = member();
  EXPECT_EQ(late.ask("get gains"), "101:101");
  EXPECT_EQ(late.ask("list"), "gains@101");
  publisher.kill();

  sleeper.resume();
  EXPECT_TRUE(settles(sleeper, "files geometry", 0));
  for (Actor* actor : {&sleeper, &bystander, &late, &member()}) {
    EXPECT_EQ(actor->ask("get gains"), "101:101");
    EXPECT_EQ(actor->ask("list"), "gains@101");
  }
}

TEST_F(Survival, VersionsRiseThoughTheOnlyHolderIsPaused) {
  Actor& sleeper = member();
  sleeper.ask("burst gains 1 3");
  sleeper.pause();
  Actor& publisher = member();
  EXPECT_EQ(publisher.ask("publish gains 9"), "4");
  EXPECT_EQ(publisher.ask("get gains"), "4:9");
  sleeper.resume();
  EXPECT_EQ(sleeper.ask("peek gains"), "4:9");
}

TEST_F(Survival, RacingPublishersGetDistinctVersionsAndAllAgreeOnTheWinner) {
  for (int i = 0; i < 3; ++i) member();
  int seed = 0;
  for (Actor& actor : members) actor.tell(fmt::format("burst gains {} 60", seed += 1000));
  std::map<int, std::string> versions;
  for (Actor& actor : members) {
    std::istringstream published(actor.hear().value());
    int previous = 0;
    for (std::string word; published >> word;) {
      EXPECT_LT(std::exchange(previous, std::stoi(word)), std::stoi(word));
      versions[previous] = word;
    }
  }
  ASSERT_EQ(versions.size(), 180U);
  member();
  for (Actor& actor : members) EXPECT_EQ(actor.ask("get gains"), versions.rbegin()->second);
}

TEST_F(Survival, APublisherKilledAtAnyStepLeavesOneWholeVersionThatAllAgreeOn) {
  Actor& first = member();
  Actor& second = member();
  int round = 0;
  for (const auto& [point, survives] : {std::pair("claiming:1", false),
                                        {"claimed:1", false},
                                        {"offering:1", false},
                                        {"offered:1", true},
                                        {"offering:2", true},
                                        {"committing:1", true},
                                        {"committed:1", true}}) {
    SCOPED_TRACE(point);
    const std::string name = fmt::format("gains{}", ++round);
    first.ask("publish " + name + " 7");
    Actor& victim = member(fmt::format("persistent.{}", point));
    victim.tell("publish " + name + " 8");
    ASSERT_TRUE(victim.dies_by_itself());
    EXPECT_THAT(second.ask("get " + name), AnyOf("1:7", "2:8"));
    Actor late = start("late");
    for (Actor* reader : {&first, &second, &late}) {
      EXPECT_EQ(reader->ask(fmt::format("newer {} {}", name, survives ? 1 : 0)),
                survives ? "2:8" : "1:7");
    }
    EXPECT_EQ(second.number("publish " + name + " 9"), round == 1 ? 2 : 3);
  }
}

TEST_F(Survival, ARemovalIsFinishedByWhoeverItReached) {
  Actor& first = member();
  Actor& second = member();
  first.ask("publish gains 7");
  EXPECT_EQ(second.ask("list"), "gains@1");
  Actor& victim = member("persistent.offered:1");
  victim.tell("remove gains");
  ASSERT_TRUE(victim.dies_by_itself());
  EXPECT_TRUE(settles(second, "files gains", 0));
  EXPECT_EQ(member().ask("list"), "");
}

TEST_F(Survival, AfterEverybodyIsKilledNothingIsListedAndTheNamesWork) {
  member().ask("burst gains 1 3");
  member().ask("publish geometry 1");
  for (Actor& actor : members) actor.kill();
  Actor& heir = member();
  EXPECT_EQ(heir.ask("list"), "");
  EXPECT_EQ(heir.ask("remove geometry"), "absent");
  EXPECT_THAT(heir.ask("peek gains"),
              fails_as(Status::would_block, "no persistent buffer 'gains'"));
  EXPECT_EQ(heir.ask("publish gains 9"), "1");
  EXPECT_EQ(member().ask("get gains"), "1:9");
  members.clear();
  EXPECT_TRUE(std::filesystem::is_empty(directory));
}

TEST_F(Survival, WhatDiedWithItsOnlyHolderIsNotListed) {
  Actor& holder = member();
  holder.ask("publish gains 7");
  holder.pause();
  Actor& reader = member();
  holder.kill();
  EXPECT_EQ(reader.ask("list"), "");
  EXPECT_EQ(reader.ask("publish gains 8"), "2");
}

TEST_F(Survival, ANodeWithNoDescriptorsSaysSoAndLosesNothing) {
  Actor& reader = member();
  Actor& publisher = member();
  EXPECT_THAT(reader.ask("peek gains"), fails_as(Status::would_block));
  reader.run("limit 3");
  publisher.ask("publish gains 7");
  publisher.kill();
  EXPECT_THAT(reader.ask("get gains"), fails_as(Status::exhausted, "3 descriptors"));
  reader.run("limit 64");
  EXPECT_EQ(reader.ask("get gains"), "1:7");
}

}  // namespace
}  // namespace tailrace::crash

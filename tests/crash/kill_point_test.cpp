// A process dies at each step that the library has marked, in each role that comes to that step.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "crash/actor.hpp"
#include "crash/long_chain.hpp"

namespace tailrace::crash {
namespace {

enum Role : std::uint8_t { source_role, relay_role, sink_role };
constexpr std::array role_names{"source", "relay", "sink"};

struct Death {
  Role role;
  std::string point;
  int pass;

  friend std::ostream& operator<<(std::ostream& out, const Death& death) {
    std::string step = death.point;
    std::replace(step.begin(), step.end(), '.', '_');
    return out << role_names.at(death.role) << "_at_" << step << "_" << death.pass;
  }
};

std::vector<Death> all_deaths() {
  std::vector<Death> deaths;
  const auto add = [&](std::initializer_list<Role> roles, std::initializer_list<const char*> points,
                       int pass) {
    for (const Role role : roles) {
      for (const char* point : points) deaths.push_back({role, point, pass});
    }
  };
  // Odd, so that a step which is passed for each of a message's two parts falls between them.
  constexpr int midstream = 41;
  add({source_role, relay_role, sink_role}, {"connect.listening", "connect.accepted"}, 1);
  add({relay_role}, {"connect.listening"}, 2);
  add({source_role, relay_role}, {"connect.dialled", "connect.greeted", "connect.opened"}, 1);
  add({relay_role, sink_role}, {"connect.knocked", "connect.answering", "connect.answered"}, 1);
  add({source_role}, {"allocate.segment", "send.granting", "send.granted"}, 1);
  add({relay_role}, {"forward.granting", "forward.granted"}, 1);
  add({relay_role, sink_role}, {"receive.granted"}, 1);
  for (const int pass : {1, midstream}) {
    add({source_role}, {"allocate.claimed", "send.lent"}, pass);
    add({relay_role}, {"forward.lent"}, pass);
    add({source_role, relay_role}, {"send.written", "send.published", "return.collecting"}, pass);
    add({relay_role, sink_role},
        {"receive.seen", "receive.borrowed", "receive.taken", "return.before", "return.written"},
        pass);
  }
  return deaths;
}

template <class Fixture>
class WithKillPoints : public Fixture {
 protected:
  using Fixture::Fixture;

  void SetUp() override {
#ifndef TAILRACE_KILL_POINTS
    GTEST_SKIP() << "this build has no kill points";
#endif
    Fixture::SetUp();
  }
};

using KillPoint = WithKillPoints<Stage>;

/// source -> a -> relay -> b -> sink, at full rate, with a pool that wraps round many times.
class KilledInAChain : public KillPoint, public testing::WithParamInterface<Death> {
 protected:
  static constexpr int frames = 200;

  static std::vector<std::string> opening(Role role) {
    if (role == source_role) return {"push a"};
    if (role == relay_role) return {"pull a", "push b"};
    return {"pull b"};
  }

  static std::string work(Role role, int first_frame) {
    if (role == source_role) return fmt::format("&send a {} {} {} 2", first_frame, frames, block);
    return role == relay_role ? "&relay a b" : "&drain b 8";
  }

  void cast(Role role, const ActorOptions& options = {}) {
    actors.at(role) = std::make_unique<Actor>(directory, role_names.at(role), options);
  }
  Actor& actor(Role role) { return *actors.at(role); }

  std::array<std::unique_ptr<Actor>, 3> actors;
};

TEST_P(KilledInAChain, TheOthersKeepTheirDataRegainTheirMemoryAndTakeAReplacement) {
  const Role victim = GetParam().role;
  std::vector<Role> survivors{source_role, relay_role, sink_role};
  std::erase(survivors, victim);
  for (const Role role : survivors) {
    cast(role);
    for (const std::string& command : opening(role)) actor(role).run(command);
    ASSERT_TRUE(reclaims_all_but(actor(role), 0));
  }
  // A link between two survivors stays, and so does the grant of its sender's pool.
  if (victim != relay_role) {
    const char* channel = victim == sink_role ? "a" : "b";
    actor(survivors[0]).run(fmt::format("send {} 9999 1", channel));
    actor(survivors[1]).run(fmt::format("take {} 1; keep 0", channel));
  }
  std::array<std::int64_t, 3> resources{};
  for (const Role role : survivors) {
    resources.at(role) = actor(role).number("resources");
    actor(role).run(work(role, 0));
  }

  cast(victim, {.kill_at = fmt::format("{}:{}", GetParam().point, GetParam().pass)});
  if (victim == source_role && GetParam().point == "connect.accepted") {
    // Only a receiver that comes later knocks at a sender.
    actor(victim).run("push a");
    start("latecomer").run("pull a");
  } else {
    for (const std::string& command : opening(victim)) actor(victim).tell(command);
    actor(victim).tell(work(victim, 1000));
  }
  ASSERT_TRUE(actor(victim).dies_by_itself());
  if (victim != source_role) actor(source_role).number("scribble");
  if (victim != sink_role) actor(sink_role).run("check");

  cast(victim);
  for (const std::string& command : opening(victim)) actor(victim).run(command);
  actor(victim).run(work(victim, 0));
  Actor& source = actor(source_role);
  Actor& sink = actor(sink_role);
  source.run("finish");
  ASSERT_TRUE(settles(sink, fmt::format("saw {}", frames - 1), 1));
  EXPECT_TRUE(eventually([&] {
    sink.run("keep 0");
    return source.number("scribble") == pool_blocks && sink.number("senders b") == 1 &&
           actor(relay_role).number("senders a") == 1 && actor(relay_role).number("borrowed") == 0;
  }));
  if (victim == relay_role) {
    EXPECT_GE(sink.number("seen") + source.number("lost a"), frames);
  }
  EXPECT_EQ(actor(relay_role).number("copied"), 0);

  actor(victim).kill();
  for (const Role role : survivors) {
    EXPECT_TRUE(eventually([&] {
      actor(role).run("keep 0");
      return actor(role).number("resources") <= resources.at(role);
    })) << role_names.at(role)
        << " had " << resources.at(role) << ", and has " << actor(role).number("resources");
  }
}

INSTANTIATE_TEST_SUITE_P(, KilledInAChain, testing::ValuesIn(all_deaths()),
                         testing::PrintToStringParamName());

/// The death of `first` sets the leases moving.
class KilledOverALease : public WithKillPoints<LongChain>,
                         public testing::WithParamInterface<Death> {
 protected:
  KilledOverALease() : WithKillPoints(options_for(relay_role), options_for(sink_role)) {}

  static ActorOptions options_for(Role role) {
    if (role != GetParam().role) return {};
    return {.kill_at = fmt::format("{}:{}", GetParam().point, GetParam().pass)};
  }
};

TEST_P(KilledOverALease, WhatIsStillHeldStaysPinnedAndTheRestComesBack) {
  const bool sink_dies = GetParam().role == sink_role;
  first.kill();
  if (sink_dies) {
    ASSERT_TRUE(reclaims_all_but(source, 8));
    second.kill();
  }
  ASSERT_TRUE((sink_dies ? sink : second).dies_by_itself());
  if (!sink_dies) {
    EXPECT_TRUE(reclaims_all_but(source, 4));
    sink.run("keep 0");
  }
  EXPECT_TRUE(reclaims_all_but(source, 0));

  Actor replacement = start("replacement");
  replacement.run("pull a");
  source.run("send a 12 1");
  replacement.run("take a 1");
}

INSTANTIATE_TEST_SUITE_P(, KilledOverALease,
                         testing::Values(Death{relay_role, "lease.claimed", 1},
                                         Death{relay_role, "lease.passed", 1},
                                         Death{sink_role, "lease.claimed", 1}),
                         testing::PrintToStringParamName());

TEST_F(KillPoint, ARelayThatDiesAsItRetiresAGrantLeavesNothingBehind) {
  Actor source = start("source");
  Actor relay = start("relay", {.kill_at = "lease.passed:1"});
  Actor sink = start("sink");
  const std::int64_t resources = sink.number("resources");
  join(source, "a", relay);
  join(relay, "b", sink);
  source.run("send a 0 4");
  relay.run("take a 4; forward b 4");
  sink.run("take b 4; keep 0");
  source.run("close a");
  ASSERT_TRUE(relay.dies_by_itself());
  EXPECT_TRUE(reclaims_all_but(source, 0));
  sink.run("close b");
  EXPECT_TRUE(settles(sink, "resources", resources));
}

TEST_F(KillPoint, AfterEveryProcessIsKilledSomeInStartUpTheSameNamesWork) {
  for (const char* point : {"connect.bound:2", "connect.listening:1", "connect.knocked:1",
                            "connect.answering:1", "connect.dialled:1"}) {
    SCOPED_TRACE(point);
    Actor source = start("source");
    Actor relay = start("relay");
    Actor sink = start("sink");
    join(source, "a", relay);
    join(relay, "b", sink);
    source.run("send a 0 8");
    relay.run("take a 6; forward b 4");
    sink.run("take b 2");
    EXPECT_EQ(sink.ask("frames"), "0 1");

    Actor starter = start("starter", {.kill_at = point});
    starter.tell("pull a");
    starter.tell("push b");
    ASSERT_TRUE(starter.dies_by_itself());
    for (Actor* actor : {&source, &relay, &sink}) actor->pause();
    for (Actor* actor : {&source, &relay, &sink}) actor->kill();
  }
  {
    Actor source = start("source");
    Actor sink = start("sink");
    for (const std::string channel : {"a", "b"}) {
      join(source, channel, sink);
      source.run("send " + channel + " 7 1");
      sink.run("take " + channel + " 1");
    }
  }
  for (const auto& left : std::filesystem::recursive_directory_iterator(directory))
    ADD_FAILURE() << "left behind: " << left.path();
}

}  // namespace
}  // namespace tailrace::crash

#include <fmt/core.h>

#include <csignal>

#include "run/harness.hpp"
#include "run/restart.hpp"

namespace tailrace::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

using Crash = RunTest;

const std::string restarts = "restart = 'on-failure'";
const std::string surely = "delivery = 'at-least-once'";

/// Runs until it is drained.
std::string chain(const std::string& device_keys, const std::string& channel_keys) {
  return stock("gen", "generator", "frames = 1e12; rate = 1000; size = 500; " + device_keys) +
         stock("builder", "builder", "replicas = 2; timeout = '20s'; " + device_keys) +
         stock("pass", "relay", device_keys) + store(device_keys) +
         channel("gen", "builder", "pattern = 'by-frame'; " + channel_keys) +
         channel("builder", "pass", channel_keys) + channel("pass", "store", channel_keys);
}

/// Twenty frames through a worker that comes to grief on frame 7.
std::string poisoned(const std::string& worker_keys, const std::string& channel_keys) {
  return stock("gen", "generator", "frames = 20; sources = 1; size = 500") +
         custom("worker", "crash", "frame = 7; tally = 'tally'; " + worker_keys) + store() +
         channel("gen", "worker", channel_keys) + channel("worker", "store", channel_keys);
}

int pid_of(const Json& device) { return static_cast<int>(device.number("pid")); }

TEST_F(Crash, WithNoRestartTheRunDrainsCountsAndFails) {
  const Ended ended = run(poisoned("how = 'abort'", ""));
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("worker was killed by SIGABRT"));
  EXPECT_EQ(frames().size(), 7U);
  EXPECT_GE(report().number("lost"), 1U);
  EXPECT_EQ(report().number("lost") + 7, report().device("gen").number("messages_out"));
  EXPECT_EQ(report().device("worker").text("state"), "failed");
  EXPECT_EQ(report().device("store").text("state"), "finished");
}

TEST_F(Crash, WithNoRestartTheDeathOfAnyStageEndsAnEndlessRun) {
  for (const std::string victim : {"gen", "builder/1", "pass", "store"}) {
    Program program = start(chain("", ""));
    ::kill(pid_of(wait_for_messages("store", 5).device(victim)), SIGKILL);
    const Ended ended = program.wait();
    EXPECT_EQ(ended.status, 1);
    EXPECT_THAT(ended.err, HasSubstr(victim + " was killed by SIGKILL"));
    for (const Json& device : report().list("devices")) {
      EXPECT_EQ(device.text("state"), device.text("name") == victim ? "failed" : "finished")
          << victim << " died: " << ended.err;
    }
  }
}

TEST_F(Crash, ARestartWithoutRepeatsLosesOnlyWhatWasInHand) {
  const Ended ended = run(poisoned("how = 'exit'; " + restarts, ""));
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("worker exited with status 3; restarting it (1 of 10)"));
  EXPECT_EQ(report().number("lost"), 1U);
  EXPECT_EQ(frames().size(), 19U);
}

TEST_F(Crash, WhatWasQueuedBetweenTwoDeadDevicesIsCountedAsLost) {
  Program program = start(stock("gen", "generator", "frames = 1e12; rate = 1000; size = 500") +
                          store() + channel("gen", "store"));
  const Json running = wait_for_messages("store", 5);
  ::kill(pid_of(running.device("store")), SIGSTOP);
  wait_for_status("a queue", [](const Json& now) {
    return now.device("gen").number("messages_out") >
           now.device("store").number("messages_in") + 99;
  });
  ::kill(pid_of(running.device("gen")), SIGKILL);
  program.wait_to_say("gen was killed");
  ::kill(pid_of(running.device("store")), SIGKILL);
  EXPECT_EQ(program.wait().status, 1);
  EXPECT_GE(report().number("lost"), 100U);
}

TEST_F(Crash, ASourceRestartedDuringADrainStillRepeatsWhatWasNotAcknowledged) {
  Program program = start(chain(restarts, surely));
  const Json running = wait_for_messages("store", 5);
  ::kill(pid_of(running.device("builder/0")), SIGSTOP);
  wait_for_messages("store", 50);
  program.signal(SIGINT);
  wait_for_status("the drain",
                  [](const Json& now) { return now.device("gen").text("state") == "draining"; });
  ::kill(pid_of(running.device("gen")), SIGKILL);
  ::kill(pid_of(running.device("builder/0")), SIGKILL);
  const Ended ended = program.wait();
  ASSERT_EXIT_STATUS(ended, 0);
  const std::vector<Json> recorded = frames();
  EXPECT_EQ(recorded.back().number("frame") + 1, recorded.size());
  EXPECT_EQ(report().number("frames/incomplete"), 0U);
}

TEST_F(Crash, SinksThatCouldEachRecordARepeatDrawAWarning) {
  const std::string devices = stock("gen", "generator") +
                              stock("store", "file-sink", "replicas = 2; path = '{replica}.tlr'");
  EXPECT_THAT(check(devices + channel("gen", "store", surely)).err, HasSubstr("the same frame"));
  EXPECT_EQ(check(devices + channel("gen", "store", "pattern = 'by-frame'; " + surely)).err, "");
}

struct Restart : RunTest, testing::WithParamInterface<const char*> {};

TEST_P(Restart, LeavesEachFrameInTheRecordingOnce) {
  Program program = start(chain(restarts, surely));
  for (std::uint64_t kills = 1; kills <= 3; ++kills) {
    wait_until_running();
    ::kill(pid_of(wait_for_messages("store", 20).device(GetParam())), SIGKILL);
    wait_for_status("the restart", [&](const Json& now) {
      return now.device(GetParam()).number("restarts") == kills;
    });
  }
  wait_until_running();
  wait_for_messages("store", 200);
  program.signal(SIGINT);
  const Ended ended = program.wait();
  ASSERT_EXIT_STATUS(ended, 0);

  const std::vector<Json> recorded = frames();
  EXPECT_EQ(report().number("restarts"), 3U);
  EXPECT_EQ(report().number("lost"), 0U);
  EXPECT_EQ(report().number("frames/complete"), recorded.size());
  EXPECT_EQ(report().number("frames/incomplete"), 0U);
  const Ended calm =
      run(stock("gen", "generator", fmt::format("frames = {}; size = 500", recorded.size())) +
          stock("store", "file-sink", "path = 'calm.tlr'") + channel("gen", "store"));
  ASSERT_EXIT_STATUS(calm, 0);
  for (std::uint32_t source = 0; source < 4; ++source) {
    EXPECT_TRUE(extract(source) == extract(source, "calm.tlr"))
        << "source " << source << " differs";
  }
}

INSTANTIATE_TEST_SUITE_P(Of, Restart, testing::Values("gen", "builder/0", "pass", "store"),
                         [](const auto& each) {
                           const std::string name = each.param;
                           return name.substr(0, name.find('/'));
                         });

TEST_F(Crash, RestartsEndAtTheLimit) {
  const Ended ended = run(poisoned("how = 'kill'; max_restarts = 2; " + restarts, surely));
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("giving up, as max_restarts is 2"));
  EXPECT_EQ(report().number("restarts"), 2U);
  EXPECT_GE(report().number("lost"), 1U);
}

TEST_F(Crash, AMessageThatKeepsKillingItsWorkerIsSetAside) {
  for (const std::string how : {"abort", "throw", "exit"}) {
    SCOPED_TRACE(how);
    write("tally", "");
    const Ended ended = run(poisoned("replicas = 2; how = '" + how + "'; " + restarts, surely));
    ASSERT_EXIT_STATUS(ended, 0);
    EXPECT_EQ(report().dump("set_aside"),
              R"([{"device":"worker","frame":7,"index":0,"source":0,"tries":3}])");
    EXPECT_THAT(ended.out, HasSubstr("set aside source 0, frame 7"));
    EXPECT_EQ(occurrences(ended.err, "cannot digest \\x1b[31m"), how == "throw" ? 1U : 0U);
    EXPECT_EQ(frames().size(), 19U);
    EXPECT_EQ(report().number("lost"), 0U);
  }
}

TEST_F(Crash, AKillFromOutsideIsNeverHeldAgainstTheMessage) {
  const Ended ended = run(poisoned("how = 'kill'; times = 5; " + restarts, surely));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().number("restarts"), 5U);
  EXPECT_EQ(report().dump("set_aside"), "[]");
  EXPECT_EQ(frames().size(), 20U);
}

TEST_F(Crash, ADeathDuringStartUpIsRestartedToo) {
  std::string topology =
      custom("count", "count", "frames = 3; " + restarts) + store() + channel("count", "store");
  topology.insert(topology.find("['") + 1,
                  R"('sh', '-c', 'mkdir died 2>/dev/null && exit 9; exec "$0" "$1"', )");
  const Ended ended = run(topology);
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_THAT(ended.err, HasSubstr("count exited with status 9 during start-up; restarting"));
  EXPECT_EQ(frames().size(), 3U);
}

TEST_F(Crash, AProgramThatNeverAnswersIsGivenUpOn) {
  const Ended ended =
      run(chain("", "") + "[device.deaf]\ncommand = ['sleep', '1000']\nstart_timeout = '50ms'\n");
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("deaf: no answer within its start_timeout"));
  EXPECT_EQ(report().device("deaf").text("state"), "failed");
}

TEST_F(Crash, AProgramThatTalksNonsenseIsKilled) {
  const Ended ended = run(R"([device.odd]
command = ['bash', '-c', 'echo hello >&$TAILRACE_LINE; exec sleep 1000'])");
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("odd: a malformed packet"));
}

TEST_F(Crash, DevicesDrainAndEndWhenTheSupervisorIsKilled) {
  Program program = start(chain(restarts, surely));
  const Json running = wait_for_messages("store", 5);
  program.signal(SIGKILL);
  program.wait();
  for (const Json& device : running.list("devices")) {
    wait_until(device.text("name") + " to end", [&] { return !is_alive(pid_of(device)); });
  }
  EXPECT_GE(frames().size(), 5U);
  for (const Json& frame : frames()) EXPECT_EQ(frame.dump("complete"), "true");
  EXPECT_EQ(tailrace({"status", "--domain", "test"}).status, 2);
}

TEST_F(Crash, TheSameDomainWorksAfterEveryProcessIsKilled) {
  Program program = start(chain("", ""));
  const std::vector<Json> devices = wait_for_messages("store", 5).list("devices");
  // Paused first, so that none can tidy up on seeing another go.
  program.signal(SIGSTOP);
  for (const int number : {SIGSTOP, SIGKILL}) {
    for (const Json& device : devices) ::kill(pid_of(device), number);
  }
  program.signal(SIGKILL);
  program.wait();
  for (const Json& device : devices) {
    wait_until(device.text("name") + " to die", [&] { return !is_alive(pid_of(device)); });
  }
  ASSERT_TRUE(exists("domains/test"));

  const Ended ended = run(chain("", ""), {"--set", "gen.frames=10"});
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(frames().size(), 10U);
  EXPECT_FALSE(exists("domains/test"));
}

TEST(RestartPolicy, BacksOffToASecondAndStartsAfreshAfterAGoodLife) {
  runner::RestartPolicy policy(11);
  for (const auto wait : {10ms, 20ms, 40ms, 80ms, 160ms, 320ms, 640ms, 1000ms}) {
    EXPECT_EQ(policy.after_death(1ms, false), wait);
  }
  EXPECT_EQ(policy.after_death(1ms, true), 10ms);
  EXPECT_EQ(policy.after_death(1ms, false), 20ms);
  EXPECT_EQ(policy.after_death(1s, false), 10ms);
  EXPECT_FALSE(policy.after_death(1s, true));
}

}  // namespace
}  // namespace tailrace::test

// How messages move through a healthy topology, and how a user watches and ends it.

#include <fcntl.h>
#include <fmt/core.h>
#include <pty.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

using Flow = RunTest;
using Control = RunTest;

const std::string endless = stock("gen", "generator", "frames = 1e12; rate = 500; size = 1000") +
                            stock("builder", "builder", "replicas = 2; timeout = '20s'") + store() +
                            channel("gen", "builder", "pattern = 'by-frame'") +
                            channel("builder", "store");

const std::string stuck = stock("gen", "generator", "frames = 1e12") +
                          custom("hang", "crash", "frame = 0; how = 'hang'; tally = 'hung'") +
                          store() + channel("gen", "hang") + channel("hang", "store");

TEST_F(Flow, SubscribersSeeTheVeryPagesThatTheSourceWrote) {
  const Ended ended =
      run(stock("gen", "generator", "frames = 50") + custom("tap", "locate", "path = 'tap.log'") +
          stock("builder", "builder") + stock("pass", "relay") +
          custom("a", "locate", "path = 'a.log'") + custom("b", "locate", "path = 'b.log'") +
          channel("gen", "tap") + channel("tap", "builder") + channel("builder", "pass") +
          channel("pass", "['a', 'b']", "pattern = 'publish'"));
  ASSERT_EXIT_STATUS(ended, 0);
  for (const Json& device : report().list("devices")) {
    EXPECT_EQ(device.number("bytes_copied"), 0U) << device.text("name");
    EXPECT_EQ(device.number(device.text("name") == "gen" ? "bytes_out" : "bytes_in"), 200U * 65536);
  }
  const std::string places = read_file(path("tap.log"));
  EXPECT_EQ(occurrences(places, "\n"), 200U);
  EXPECT_EQ(read_file(path("a.log")), places);
  EXPECT_EQ(read_file(path("b.log")), places);
}

TEST_F(Flow, BackPressureLeavesNoFrameIncompleteAndNamesTheSlowStage) {
  // The relay holds each frame for longer than a builder would wait for a source that was free.
  const std::string topology =
      stock("gen", "generator", "frames = 12; replicas = 3; memory = '256KiB'") +
      stock("builder", "builder", "replicas = 2; timeout = '500ms'") +
      stock("slow", "relay", "delay = '600ms'") + store() +
      channel("gen", "builder", "pattern = 'by-frame'; window = 1") +
      channel("builder", "slow", "window = 1") + channel("slow", "store", "window = 1");
  const Ended ended = run(topology);
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().number("frames/complete"), 12U);
  EXPECT_EQ(report().number("frames/incomplete"), 0U);
  EXPECT_EQ(report().text("bottleneck"), "slow");
  EXPECT_THAT(ended.out, HasSubstr("frames: 12 complete, 0 incomplete"));
  EXPECT_THAT(ended.out, HasSubstr("bottleneck: slow"));
}

TEST_F(Flow, ASilentSourceIsNamedAndItsLatePartsGoOn) {
  Program program = start(
      custom("prompt", "count", "frames = 3") +
      custom("silent", "count", "frames = 3; id = { source = 7 }; gate = 'speak'") +
      stock("builder", "builder", "timeout = '20ms'") + store() + channel("prompt", "builder") +
      channel("silent", "builder") + channel("builder", "store"));
  wait_for_status("three frames",
                  [](const Json& now) { return now.device("store").number("messages_in") == 3; });
  wait_until("three frames on disk", [&] { return frames().size() == 3; });
  for (const Json& frame : frames()) EXPECT_EQ(frame.dump("missing"), "[7]");
  write("speak", "");
  const Ended ended = program.wait();
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().number("frames/incomplete"), 3U);
  EXPECT_EQ(report().number("late_parts"), 3U);
  EXPECT_EQ(extract(7), extract(0));
}

TEST_F(Flow, ASlowSubscriberDropsAloneAndEachDropIsCounted) {
  const Ended ended = run(
      stock("gen", "generator", "frames = 500; sources = 1; size = 4096") + store() +
      stock("slow", "relay", "delay = '50ms'") + channel("gen", "store", "pattern = 'publish'") +
      channel("gen", "slow", "pattern = 'publish'; overflow = 'drop-newest'; window = 8192"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(frames().size(), 500U);
  EXPECT_GT(report().number("dropped"), 0U);
  EXPECT_EQ(report().number("dropped") + report().device("slow").number("messages_in"), 500U);
  EXPECT_EQ(report().number("lost"), 0U);
}

TEST_F(Flow, UsersDevicesGetTheirOptionsAndNamedPorts) {
  const Ended ended =
      run(custom("count", "count", "frames = 9; size = '2KiB'; id.source = 5") +
          custom("split", "split", "picks = [2, 7]; replicas = 2") + custom("join", "join") +
          store() + channel("count", "split") + channel("split.picked", "join.keep") +
          channel("split.rest", "join.skip") + channel("join", "store"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(ended.err, "");
  EXPECT_EQ(report().device("join").number("messages_in"), 9U);
  EXPECT_EQ(extract(5), std::string(2048, 2) + std::string(2048, 7));
}

std::chrono::nanoseconds time_on_cpu(std::uint64_t pid) {
  std::chrono::nanoseconds total{};
  for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid))) {
    total += std::chrono::nanoseconds(std::stoll(read_file(task.path() / "schedstat")));
  }
  return total;
}

TEST_F(Flow, AnIdleTopologyUsesUnderOnePercentOfACore) {
  Program program = start(endless, {"--set", "gen.rate=0.001"});
  const Json running = wait_until_running();
  const auto used = [&] {
    std::chrono::nanoseconds total = time_on_cpu(program.pid());
    for (const Json& device : running.list("devices")) total += time_on_cpu(device.number("pid"));
    return total;
  };
  wait_until("the first frame", [&] { return frames().size() == 1; });
  const std::chrono::nanoseconds before = used();
  std::this_thread::sleep_for(1s);  // The span that is measured.
  EXPECT_LT(used() - before, 10ms);
  program.signal(SIGTERM);
  EXPECT_EQ(program.wait().status, 0);
}

TEST_F(Control, CtrlCDrainsAndLosesNothing) {
  for (const Words& mode : {Words{}, Words{"--threads"}}) {
    Program program = start(endless, mode);
    wait_for_messages("store", 5);
    program.signal(SIGINT);
    const Ended ended = program.wait();
    ASSERT_EXIT_STATUS(ended, 0);
    EXPECT_EQ(report().number("frames/incomplete"), 0U);
    EXPECT_EQ(frames().size() * 4, report().device("gen").number("messages_out"));
    EXPECT_FALSE(exists("domains/test"));
  }
}

TEST_F(Control, ASecondCtrlCStopsAtOnce) {
  const std::string sleepy =
      stock("gen", "generator") + stock("hang", "relay", "delay = '1h'") + channel("gen", "hang");
  for (const Words& mode : {Words{}, Words{"--threads"}}) {
    Program program = start(sleepy, mode);
    const Json running = wait_for_status(
        "a message", [](const Json& now) { return now.device("hang").number("messages_in") > 0; });
    program.signal(SIGINT);
    program.wait_to_say("draining");
    EXPECT_EQ(status().device("hang").text("state"), "draining");
    std::this_thread::sleep_for(25ms);  // Signals within 20 ms of each other count as one.
    program.signal(SIGINT);
    EXPECT_EQ(program.wait().status, 1);
    EXPECT_EQ(report().device("hang").text("state"), "stopped");
    EXPECT_FALSE(is_alive(static_cast<int>(running.device("hang").number("pid"))));
  }
}

TEST_F(Control, ADrainThatGetsNowhereIsStoppedAndNamesWhoIsLeft) {
  Program program = start(stuck, {"--drain-timeout", "300ms"});
  wait_until("the device to hang", [&] { return exists("hung"); });
  program.signal(SIGTERM);
  const Ended ended = program.wait();
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, testing::ContainsRegex("no progress for 0.3 s; stopping .*hang"));
}

TEST_F(Control, CtrlCDuringStartUpEndsEvenADeviceThatDoesNotListen) {
  Program program = start(endless + "[device.deaf]\ncommand = ['sleep', '1000']\n");
  const Json starting = status();
  EXPECT_EQ(starting.device("deaf").text("state"), "starting");
  EXPECT_EQ(starting.device("gen").text("state"), "starting");
  program.signal(SIGINT);
  EXPECT_EQ(program.wait().status, 0);
  EXPECT_FALSE(is_alive(static_cast<int>(starting.device("deaf").number("pid"))));
  EXPECT_FALSE(exists("out.tlr"));
}

TEST_F(Control, StatusShowsWhoHoldsWhatEvenWhileADeviceIsPaused) {
  Program program = start(endless);
  wait_for_status("frames from each builder", [](const Json& now) {
    return now.device("builder/0").number("messages_out") > 0 &&
           now.device("builder/1").number("messages_out") > 0;
  });
  const Json sink = wait_until_running().device("store");
  const auto pid = static_cast<int>(sink.number("pid"));
  EXPECT_EQ(read_file(fmt::format("/proc/{}/comm", pid)), "store\n");
  EXPECT_EQ(sink.text("host") + "\n", read_file("/proc/sys/kernel/hostname"));
  EXPECT_GE(sink.number("sockets"), 1U);

  ::kill(pid, SIGSTOP);
  const Json paused = wait_for_status("memory to pile up", [](const Json& now) {
    return now.device("gen").number("bytes_lent") > 100'000 &&
           now.device("builder/0").number("bytes_held") > 10'000;
  });
  EXPECT_EQ(paused.device("store").text("state"), "running");
  EXPECT_THAT(tailrace({"status", "--domain", "test"}).out, HasSubstr("builder/1  running"));
  EXPECT_THAT(tailrace({"status"}).out, HasSubstr("builder/1  running"));
  ::kill(pid, SIGCONT);

  program.signal(SIGTERM);
  EXPECT_EQ(program.wait().status, 0);
  EXPECT_EQ(frames().size() * 4, report().device("gen").number("messages_out"));
}

TEST_F(Control, ADomainHoldsOneRun) {
  Program program = start(endless);
  wait_until_running();
  const Ended second = tailrace({"run", "t.toml", "--domain", "test"});
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.err, HasSubstr("'test' is in use"));
  EXPECT_EQ(status().number("pid"), static_cast<std::uint64_t>(program.pid()));
  program.signal(SIGTERM);
  const Ended ended = program.wait();
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.err, Not(HasSubstr("\r")));
}

TEST_F(Control, AClosedPipeDoesNotEndTheRun) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  ::close(ends[0]);
  Program program = start(stock("gen", "generator", "frames = 5"), {}, ends[1]);
  ::close(ends[1]);
  EXPECT_EQ(program.wait().status, 0);
  EXPECT_EQ(report().device("gen").text("state"), "finished");
}

TEST_F(Control, ATerminalGetsAProgressLine) {
  int terminal = -1;
  int stream = -1;
  ASSERT_EQ(::openpty(&terminal, &stream, nullptr, nullptr, nullptr), 0);
  ::fcntl(terminal, F_SETFL, O_NONBLOCK);
  Program program = start(endless, {}, stream);
  std::string shown;
  wait_until("two progress lines", [&] {
    for (char letter = 0; ::read(terminal, &letter, 1) == 1;) shown += letter;
    return occurrences(shown, "  frames ") >= 2;
  });
  EXPECT_THAT(shown, testing::StartsWith("\rtest  "));
  EXPECT_THAT(shown, Not(HasSubstr("\n")));
  program.signal(SIGINT);
  EXPECT_EQ(program.wait().status, 0);
  ::close(stream);
  ::close(terminal);
}

}  // namespace
}  // namespace tailrace::test

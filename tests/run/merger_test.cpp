#include <algorithm>
#include <csignal>
#include <sstream>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using testing::HasSubstr;

struct Merger : RunTest {
  static std::string ordered(const std::string& timeout, const std::string& keys = "") {
    return stock("merge", "merger", "order = 'frame'; timeout = '" + timeout + "'; " + keys);
  }
  static std::string feed(const std::string& from, const std::string& keys = "") {
    return channel(from, "merge", "window = 4000; " + keys);
  }
  static std::string noted() { return custom("note", "note") + channel("merge", "note"); }

  std::vector<std::uint64_t> noted_frames() const {
    std::istringstream log(read_file(path("note.log")));
    std::vector<std::uint64_t> ids;
    std::string mode;
    for (std::uint64_t id = 0; log >> id >> mode;) ids.push_back(id);
    return ids;
  }
  std::uint64_t out_of_order() const { return report().device("merge").number("out_of_order"); }

  /// Waits until the merger has sent frame 0 and holds frame 1, and "gen" has used its credit.
  Json wait_until_ahead() const {
    return wait_for_status("a full link", [](const Json& now) {
      return now.device("gen").number("messages_out") >= 6 &&
             now.device("merge").number("messages_out") == 1;
    });
  }
  static void send_signal(const Json& now, const std::string& device, int number) {
    const int pid = static_cast<int>(now.device(device).number("pid"));
    ::kill(pid, number);
    if (number != SIGSTOP) return;
    wait_until(device + " to stop",
               [&] { return thread_states(pid).find_first_not_of('T') == std::string::npos; });
  }

  const std::string fast = "frames = 200; sources = 1; size = 1000; ";
};

TEST_F(Merger, PassesAnnouncedSourcesToABuilderWithNoCopy) {
  for (const std::string& merger : {stock("merge", "merger"), ordered("1h")}) {
    for (const Words& how : {Words{}, Words{"--threads"}}) {
      const Ended ended =
          run(stock("gen", "generator", "replicas = 3; frames = 200; sources = 5; size = 1000") +
                  merger + stock("builder", "builder", "timeout = '1h'") + store() + feed("gen") +
                  channel("merge", "builder") + channel("builder", "store"),
              how);
      ASSERT_EXIT_STATUS(ended, 0);
      EXPECT_EQ(report().number("frames/complete"), 200U);
      EXPECT_EQ(frames().back().dump("sources"), "[0,1,2,3,4]");
      EXPECT_EQ(report().device("merge").number("bytes_copied"), 0U);
      EXPECT_EQ(out_of_order(), 0U);
    }
  }
}

TEST_F(Merger, InOrderOfArrivalNoSenderIsWaitedFor) {
  Program program = start(stock("gen", "generator", fast) + custom("quiet", "steps") +
                          stock("merge", "merger") + feed("gen") + feed("quiet") + noted());
  wait_until("every frame", [&] { return noted_frames().size() == 200; });
  write("quiet-end", "");
  EXPECT_EQ(program.wait().status, 0);
}

TEST_F(Merger, ASenderThatIsAheadWaitsOnItsCredit) {
  Program program =
      start(stock("gen", "generator", fast) + custom("slow", "steps", "frames = [7]") +
            ordered("1h") + feed("gen") + feed("slow") + noted());
  const Json ahead = wait_until_ahead();
  EXPECT_EQ(ahead.device("merge").number("messages_in"), 2U);
  EXPECT_LE(ahead.device("gen").number("messages_out"), 7U);
  write("slow-7", "");
  wait_until("frames 0 to 7, and 7 again", [&] { return noted_frames().size() == 9; });
  write("slow-end", "");
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(noted_frames().size(), 201U);
  EXPECT_TRUE(std::ranges::is_sorted(noted_frames()));
}

TEST_F(Merger, ASilentSenderIsPassedOverAndWhatItSendsLateIsCounted) {
  Program program =
      start(stock("gen", "generator", fast) + custom("slow", "steps", "frames = [7]") +
            ordered("20ms") + feed("gen") + feed("slow") + noted());
  wait_until("every frame", [&] { return noted_frames().size() == 200; });
  write("slow-7", "");
  write("slow-end", "");
  const Ended ended = program.wait();
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(noted_frames().back(), 7U);
  EXPECT_EQ(out_of_order(), 1U);
  EXPECT_THAT(ended.err, HasSubstr("frame 7 goes on after frame 199"));
  EXPECT_THAT(ended.out, HasSubstr("merged out of order: 1"));
}

TEST_F(Merger, TheTimeoutDoesNotRunForASenderThatIsHeldBack) {
  const std::string paced = "frames = 1e12; sources = 1; size = 1000; rate = 1000";
  Program program = start(
      stock("gen", "generator", paced) + stock("held", "generator", paced) + ordered("2s") +
      store() + feed("gen") +
      channel("held", "['merge', 'store']", "pattern = 'publish'; window = 4000") + noted() +
      stock("clock", "generator", paced) + custom("ticks", "note") + channel("clock", "ticks"));
  const Json running = wait_for_messages("store", 5);
  send_signal(running, "store", SIGSTOP);
  wait_for_messages("ticks", 3000);
  send_signal(running, "store", SIGCONT);
  wait_for_messages("store", 20);
  program.signal(SIGINT);
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_TRUE(std::ranges::is_sorted(noted_frames()));
}

TEST_F(Merger, ADiamondWithASilentBranchDoesNotDeadlock) {
  const Ended ended =
      run(stock("gen", "generator", fast) + custom("split", "split", "picks = [0, 150]") +
          stock("left", "relay") + stock("right", "relay") + ordered("20ms") +
          channel("gen", "split", "window = 4000") + channel("split.picked", "left") +
          channel("split.rest", "right", "window = 4000") + feed("left") + feed("right") + noted());
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(noted_frames().size(), 200U);
}

TEST_F(Merger, PutsTheWorkOfReplicasBackInOrder) {
  const Ended ended = run(stock("gen", "generator", fast) + stock("work", "relay", "replicas = 3") +
                          ordered("1h") + channel("gen", "work") + feed("work") + noted());
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(noted_frames().size(), 200U);
  EXPECT_TRUE(std::ranges::is_sorted(noted_frames()));
}

// Its stream cannot end until the others have taken their last, and the merger holds those up.
TEST_F(Merger, DoesNotWaitForAReplicaThatGotNoneOfTheLastWork) {
  Program program = start(stock("gen", "generator", fast) + stock("work", "relay", "replicas = 3") +
                              ordered("1h") + channel("gen", "work") + feed("work") + noted(),
                          {"--paused"});
  const Json paused = wait_for_status("a paused start", [](const Json& now) {
    return std::ranges::all_of(now.list("devices"), [](const Json& device) {
      return device.text("state") == (device.text("name") == "gen" ? "paused" : "running");
    });
  });
  send_signal(paused, "work/2", SIGSTOP);
  ASSERT_EXIT_STATUS(tailrace({"ctl", "resume", "--domain", "test"}), 0);
  wait_for_status("the last frame",
                  [](const Json& now) { return now.device("gen").number("messages_out") == 200; });
  send_signal(paused, "work/2", SIGCONT);
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(report().device("work/2").number("messages_in"), 0U);
  EXPECT_EQ(noted_frames().size(), 200U);
  EXPECT_TRUE(std::ranges::is_sorted(noted_frames()));
}

TEST_F(Merger, NeedsRoomForOneDecodedMessageHoweverManySendersItHas) {
  std::string records;
  for (char frame = 0; frame < 20; ++frame) records += std::string(1024, frame);
  write("in.raw", records);
  std::string topology = ordered("1h", "memory = '2KiB'") + noted();
  for (const std::string name : {"a", "b", "c"}) {
    topology += stock(name, "file-source",
                      "path = 'in.raw'; format = 'records'; record_size = 1024; "
                      "source = { offset = 0, type = 'u8' }; frame = { offset = 1, type = 'u8' }");
    topology += feed(name, "compress = 'zstd'");
  }
  const Ended ended = run(topology);
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(noted_frames().size(), 60U);
  EXPECT_TRUE(std::ranges::is_sorted(noted_frames()));
  EXPECT_EQ(report().device("note").number("bytes_in"), 3 * records.size());
}

TEST_F(Merger, WhatItHeldAtACrashIsRepeatedOrCountedAsLost) {
  for (const bool repeats : {true, false}) {
    const std::string delivery = repeats ? "delivery = 'at-least-once'" : "";
    const std::string quiet = repeats ? "a" : "b";
    Program program =
        start(stock("gen", "generator", fast) + custom(quiet, "steps") +
              ordered("1h", "restart = 'on-failure'") + store() + feed("gen", delivery) +
              feed(quiet, delivery) + channel("merge", "store", delivery));
    send_signal(wait_until_ahead(), "merge", SIGKILL);
    program.wait_to_say("restarting it");
    write(quiet + "-end", "");
    EXPECT_EQ(program.wait().status, repeats ? 0 : 1);
    EXPECT_EQ(frames().size(), repeats ? 200U : 199U);
    // The count may be one too high if the kill comes in the middle of a look.
    EXPECT_GE(report().number("lost"), repeats ? 0U : 1U);
    EXPECT_LE(report().number("lost"), repeats ? 0U : 2U);
  }
}

TEST_F(Merger, WhatASenderQueuedBeforeItsRestartGoesFirst) {
  Program program =
      start(stock("gen", "generator", fast + "restart = 'on-failure'") + custom("quiet", "steps") +
            ordered("1h") + feed("gen") + feed("quiet") + noted());
  send_signal(wait_until_ahead(), "gen", SIGKILL);
  wait_for_status("a second queue",
                  [](const Json& now) { return now.device("gen").number("messages_out") >= 10; });
  write("quiet-end", "");
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_GE(noted_frames().size(), 200U);
  EXPECT_TRUE(std::ranges::is_sorted(noted_frames()));
}

TEST_F(Merger, RefusesOptionsThatMakeNoSense) {
  const auto complaint = [&](const std::string& keys) {
    return check(stock("gen", "generator") + stock("merge", "merger", keys) + feed("gen")).err;
  };
  EXPECT_THAT(complaint("order = 'frames'"), HasSubstr("did you mean 'frame'?"));
  EXPECT_THAT(complaint("order = 'frame'; timeout = '0s'"), HasSubstr("must be over 0"));
  EXPECT_THAT(complaint("timeout = '1s'"), HasSubstr("only a merger with order"));
}

}  // namespace
}  // namespace tailrace::test

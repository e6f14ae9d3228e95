#include <algorithm>
#include <csignal>
#include <tailrace/node.hpp>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct RunTimeChannels : RunTest {
  /// A program that is in the run's domain, and not in its topology.
  Node outsider() const { return Node({.domain = "test", .directory = path("domains")}); }

  /// "listen" runs until the file main-end exists.
  static std::string listener(const std::string& keys = "") {
    return custom("main", "steps", "frames = [0]") + custom("listen", "listen", keys) + store() +
           channel("main", "listen") + channel("listen", "store");
  }
  void end_listener() const {
    write("main-0", "");
    write("main-end", "");
  }
  void wait_until_sent(std::uint64_t count) const {
    wait_for_status("the messages to be sent", [&](const Json& now) {
      return now.device("talk").number("messages_out") >= count;
    });
  }
  static std::uint64_t receive_all(Receiver& receiver) {
    std::uint64_t count = 0;
    Result<Message> next;
    for (; (next = receiver.receive(60s)); ++count) EXPECT_EQ((*next)[0].header.frame, count);
    EXPECT_EQ(next.status(), Status::end_of_stream);
    return count;
  }
};

TEST_F(RunTimeChannels, JoinTheLoopAndTheBooks) {
  Program program = start(listener() + custom("talk", "talk", "frames = 100"));
  wait_for_status("all that was said",
                  [](const Json& now) { return now.device("store").number("messages_in") == 100; });
  end_listener();
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(report().device("talk").number("messages_out"), 100U);
  EXPECT_EQ(report().device("talk").number("bytes_out"), 100'000U);
  EXPECT_EQ(report().device("listen").number("messages_in"), 101U);
  EXPECT_EQ(report().device("listen").number("bytes_copied"), 0U);
  EXPECT_EQ(extract(7).size(), 100'000U);
}

TEST_F(RunTimeChannels, AHandlerClosesItsOwnInputAndTheRestGoesToAnotherReceiver) {
  Program program = start(listener("limit = 3"));
  Node node = outsider();
  Sender sender = node.push("local://side");
  for (std::uint64_t frame = 0; frame < 3; ++frame) {
    sender.send({{.frame = 100 + frame}, {}}, 60s).value();
  }
  wait_for_status("three messages",
                  [](const Json& now) { return now.device("store").number("messages_in") == 3; });
  wait_until("the hang-up", [&] { return sender.stats().receivers == 0; });
  Receiver other = node.pull("local://side");
  sender.send({{.frame = 0}, {}}, 60s).value();
  EXPECT_TRUE(other.receive(60s));
  end_listener();
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(read_file(path("side-closed")), "3");
}

TEST_F(RunTimeChannels, ACompressedQueueLargerThanThePoolIsHandledAtTheEnd) {
  Program program =
      start(custom("main", "steps") + custom("listen", "listen", "memory = '256KiB'") + store() +
            channel("main", "listen") + channel("listen", "store"));
  Node node = outsider();
  Sender sender = node.push("local://side", {.compression = {Encoding::zstd}});
  sender.wait_for_receivers(1, 60s).value();
  const Json running = wait_until_running();
  const auto listen = static_cast<int>(running.device("listen").number("pid"));
  const auto source = static_cast<int>(running.device("main").number("pid"));
  ::kill(listen, SIGSTOP);
  for (std::uint64_t frame = 0; frame < 20; ++frame) {
    Buffer payload = node.allocate(100'000, 60s).value();
    std::ranges::fill(payload.bytes(), std::byte{'x'});
    sender.send({{.source = 7, .frame = frame}, std::move(payload)}, 60s).value();
  }
  write("main-end", "");
  wait_until("the port's end", [&] { return !is_alive(source); });
  ::kill(listen, SIGCONT);
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(report().device("listen").number("bytes_in"), 2'000'000U);
  EXPECT_TRUE(extract(7) == std::string(2'000'000, 'x'));
}

TEST_F(RunTimeChannels, AnOpenInputKeepsNeitherAFinishedNorADrainedRunAlive) {
  for (const bool drained : {true, false}) {
    Program program = start(listener());
    Node node = outsider();
    Sender sender = node.push("local://side");
    sender.wait_for_receivers(1, 60s).value();
    wait_until_running();
    drained ? program.signal(SIGINT) : end_listener();
    std::uint64_t frame = 1;
    wait_until("the end of the run", [&] {
      for (int burst = 0; burst < 100; ++burst) {
        if (sender.try_send({{.frame = frame}, {}})) ++frame;
      }
      return program.has_ended();
    });
    ASSERT_EXIT_STATUS(program.wait(), 0);
  }
}

TEST_F(RunTimeChannels, WhatIsQueuedWhenThePortsEndIsHandled) {
  Program program = start(listener());
  Node node = outsider();
  Sender sender = node.push("local://side");
  sender.wait_for_receivers(1, 60s).value();
  const auto pid = static_cast<int>(wait_until_running().device("listen").number("pid"));
  ::kill(pid, SIGSTOP);
  for (std::uint64_t frame = 1; frame <= 500; ++frame) sender.send({{.frame = frame}, {}}).value();
  program.signal(SIGINT);
  wait_for_status("the source to end",
                  [](const Json& now) { return now.device("main").text("state") == "finished"; });
  ::kill(pid, SIGCONT);
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(frames().size(), 500U);
}

TEST_F(RunTimeChannels, TheDeathOfASenderIsAWarningAndTheInputStaysOpen) {
  Program program = start(listener());
  Node node = outsider();
  // Destroyed by an exception, a sender hangs up as a crash would.
  EXPECT_THROW(
      {
        Sender doomed = node.push("local://side");
        doomed.send({{.frame = 1}, {}}, 60s).value();
        throw std::logic_error("gone");
      },
      std::logic_error);
  program.wait_to_say("went away without closing");
  Sender sender = node.push("local://side");
  sender.send({{.frame = 2}, {}}, 60s).value();
  end_listener();
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(frames().size(), 3U);
}

TEST_F(RunTimeChannels, ClosingAnOutputKeepsWhatIsQueuedEvenForTheNextReceiver) {
  Node node = outsider();
  Receiver first = node.pull("local://side");
  Program program = start(custom("talk", "talk", "frames = 50; then = 'idle'"));
  wait_until_sent(50);
  first.close();
  Receiver second = node.pull("local://side");
  EXPECT_EQ(receive_all(second), 50U);
  program.signal(SIGINT);
  ASSERT_EXIT_STATUS(program.wait(), 0);
}

TEST_F(RunTimeChannels, WhatNoReceiverTakesIsCountedAsLost) {
  Node node = outsider();
  Receiver receiver = node.pull("local://side");
  Program program = start(custom("talk", "talk", "frames = 50"));
  wait_until_sent(50);
  receiver.close();
  EXPECT_EQ(program.wait().status, 1);
  EXPECT_EQ(report().number("lost"), 50U);
}

TEST_F(RunTimeChannels, ADrainEndsTheWaitForAReceiverThatNeverCame) {
  Program program = start(custom("talk", "talk", "frames = 50; receivers = 0"));
  wait_until_running();
  program.signal(SIGINT);
  program.wait();
  EXPECT_EQ(report().device("talk").text("state"), "finished");
  EXPECT_EQ(report().number("lost"), report().device("talk").number("messages_out"));
}

TEST_F(RunTimeChannels, ASubscriberThatLeavesIsNoLoss) {
  Node node = outsider();
  Receiver subscriber = node.subscribe("local://side");
  Program program = start(custom("talk", "talk", "frames = 50; publish = true; then = 'idle'"));
  wait_until_sent(50);
  subscriber.close();
  program.signal(SIGINT);
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(report().number("dropped"), 50U);
}

TEST_F(RunTimeChannels, MisuseFailsTheDeviceAndSaysWhy) {
  const std::string keys = "frames = 0; receivers = 0; then = ";
  EXPECT_THAT(run(custom("talk", "talk", keys + "'send'")).err, HasSubstr("has been closed"));
  EXPECT_THAT(run(custom("talk", "talk", keys + "'close-port'")).err,
              HasSubstr("only an output from open_output()"));
}

}  // namespace
}  // namespace tailrace::test

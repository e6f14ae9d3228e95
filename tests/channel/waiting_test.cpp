// Threads that block, poll and share: none may miss its wake-up, and none may wake for nothing.

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class Waiting : public OverEveryLink {
 protected:
  /// Threads share one sender, one receiver and one pool, with too little of each to go round.
  void crowd(std::chrono::nanoseconds spin, std::size_t memory, std::size_t window) {
    constexpr std::uint32_t threads = 4;
    const std::uint64_t each = over_network() ? 400 : 1000;
    Node source = make_node({.memory = memory, .spin = spin});
    Node sink = make_node({.spin = spin});
    Receiver in = sink.pull(address());
    Sender out = source.push(address(), {.window = window});
    std::vector<std::atomic<int>> seen(threads * each);
    std::list<Thread> receivers;
    std::list<Thread> senders;
    for (std::uint32_t thread = 0; thread < threads; ++thread) {
      receivers.emplace_back([&] {
        std::array<std::uint64_t, threads> next{};
        for (const std::uint64_t number : remaining_numbers(in)) {
          EXPECT_LE(std::exchange(next.at(number / each), number + 1), number);
          ++seen[number];
        }
      });
      senders.emplace_back([&, thread] {
        for (std::uint64_t i = 0; i < each; ++i) {
          out.send(numbered(source, thread * each + i, i % 3 == 0 ? 8 : kib), ample).value();
        }
      });
    }
    senders.clear();
    EXPECT_TRUE(out.close(ample));
    receivers.clear();
    EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), threads * each);
  }

  Node near = make_node({.name = "near", .memory = mib});
  Node far = make_node({.name = "far"});
};

TEST_P(Waiting, ManyThreadsShareANarrowChannel) { crowd(50us, mib, 2 * kib); }
TEST_P(Waiting, ManyThreadsShareANarrowChannelWithoutSpinning) { crowd(0us, mib, 2 * kib); }
TEST_P(Waiting, ManyThreadsShareASmallPool) { crowd(50us, 2 * kib, mib); }
TEST_P(Waiting, ManyThreadsShareASmallPoolWithoutSpinning) { crowd(0us, 2 * kib, mib); }

TEST_P(Waiting, TwoThreadsThatSleepAtEveryTurnNeverMissOne) {
  Node left = make_node({.spin = 0us});
  Node right = make_node({.spin = 0us});
  const Thread echo([&] {
    Receiver in = right.pull(address("ping"));
    Sender out = right.push(address("pong"));
    while (Result<Message> message = in.receive()) out.send(std::move(*message)).value();
  });
  Receiver in = left.pull(address("pong"));
  Sender out = left.push(address("ping"));
  for (std::uint64_t i = 0; i < 3000; ++i) {
    out.send(numbered(left, i, i % 2 == 0 ? 8 : 200)).value();
    ASSERT_EQ(number_of(in.receive().value()), i);
  }
}

TEST_P(Waiting, AnAllocationWakesWhenAReceiverDropsTheBuffer) {
  Receiver in = far.pull(address());
  Sender out = near.push(address());
  out.send(numbered(near, 1, mib), ample).value();
  const Thread allocator([&] { near.allocate(mib, ample).value(); });
  EXPECT_TRUE(allocator.falls_asleep());
  EXPECT_EQ(next_number(in), 1U);
}

TEST_P(Waiting, AnAllocationWakesForABufferThatWasLentAfterItFellAsleep) {
  Message message = numbered(near, 1, mib);
  const Thread allocator([&] { near.allocate(mib, ample).value(); });
  EXPECT_TRUE(allocator.falls_asleep());
  Receiver in = far.pull(address());
  Sender out = near.push(address());
  out.send(std::move(message), ample).value();
  EXPECT_EQ(next_number(in), 1U);
  EXPECT_TRUE(eventually([&] { return allocator.done(); }));
}

TEST_P(Waiting, AnAllocationWakesWhenABufferComesBackThroughAnIdleRelay) {
  Node last = make_node();
  Receiver sink = last.pull(address("onward"));
  Receiver in = far.pull(address());
  Sender onward = far.push(address("onward"));
  Sender out = near.push(address());
  out.send(numbered(near, 1, mib), ample).value();
  onward.send(in.receive(ample).value(), ample).value();
  const Thread allocator([&] { near.allocate(mib, ample).value(); });
  // Over a network the relay has bytes of its own, so the first ones are free already.
  EXPECT_TRUE(over_network() || allocator.falls_asleep());
  EXPECT_EQ(next_number(sink), 1U);
}

TEST_P(Waiting, ClosingANodeReleasesEveryBlockedThread) {
  const Receiver stuck = far.pull(address("full"));
  Sender full = near.push(address("full"), {.window = kib});
  Sender closing = near.push(address("full"));
  Sender lonely = near.push(address("lonely"));
  Receiver silent = near.pull(address("silent"));
  full.send(numbered(near, 0, mib / 2), ample).value();
  closing.send(numbered(near, 0), ample).value();
  Message message = numbered(near, 1, kib);

  std::list<Thread> threads;
  const auto blocks = [&](const std::function<Status()>& call) {
    return threads.emplace_back([call] { EXPECT_EQ(call(), Status::closed); }).falls_asleep();
  };
  EXPECT_TRUE(blocks([&] { return full.send(std::move(message)).status(); }));
  EXPECT_TRUE(blocks([&] { return closing.close(Deadline::never()).status(); }));
  EXPECT_TRUE(blocks([&] { return lonely.wait_for_receivers(1).status(); }));
  EXPECT_TRUE(blocks([&] { return silent.receive().status(); }));
  EXPECT_TRUE(blocks([&] { return near.allocate(mib).status(); }));
  EXPECT_TRUE(blocks([&] {
    Poller poller;
    poller.add(silent);
    poller.wait().value();
    return silent.try_receive().status();
  }));
  near.close();
  threads.clear();
  EXPECT_EQ(number_of(message), 1U);
  EXPECT_THROW(near.pull(address()), Error);
}

TEST_P(Waiting, APollerNamesReadyChannelsInTurn) {
  std::array ins{far.pull(address("a")), near.pull(address("b"))};
  std::array outs{near.push(address("a")), far.push(address("b"))};
  Poller poller;
  EXPECT_EQ(poller.wait().status(), Status::closed);
  EXPECT_EQ(poller.add(ins[0]), 0U);
  EXPECT_EQ(poller.add(ins[1]), 1U);
  EXPECT_EQ(poller.wait(Deadline::immediate()).status(), Status::would_block);
  EXPECT_EQ(poller.wait(2ms).status(), Status::timeout);
  {
    const Thread waiter([&] { EXPECT_EQ(poller.wait().value(), 1U); });
    EXPECT_TRUE(waiter.falls_asleep());
    outs[1].send(numbered(far, 1), ample).value();
  }
  outs[0].send(numbered(near, 0), ample).value();
  ASSERT_TRUE(eventually([&] { return ins[0].stats().senders == 1; }));
  ASSERT_TRUE(soon([&] { return readable(ins[0].descriptor()); }));
  for (std::size_t turn = 0; turn < 4; ++turn) EXPECT_EQ(poller.wait(ample).value(), turn % 2);

  poller.remove(0);
  EXPECT_THROW(poller.remove(0), Error);
  EXPECT_EQ(next_number(ins[1]), 1U);
  EXPECT_EQ(poller.wait(Deadline::immediate()).status(), Status::would_block);
  outs[1].close(ample).value();
  EXPECT_EQ(poller.wait(ample).value(), 1U);
  EXPECT_EQ(ins[1].try_receive().status(), Status::end_of_stream);
}

TEST_P(Waiting, APollerWaitsForRoomForTheMessageThatWasTurnedAway) {
  Receiver in = far.pull(address());
  Sender out = near.push(address(), {.window = 4 * kib});
  Poller poller;
  poller.add(out);
  poller.wait(ample).value();
  fill_window(near, out, kib);
  EXPECT_EQ(fill_window(near, out, 2 * kib), 0U);
  EXPECT_EQ(next_number(in), 0U);
  const Thread waiter([&] {
    poller.wait().value();
    EXPECT_EQ(fill_window(near, out, 2 * kib), 1U);
  });
  EXPECT_TRUE(waiter.falls_asleep());
  EXPECT_EQ(next_number(in), 1U);
}

TEST_P(Waiting, AReceiversDescriptorIsReadableForAsLongAsThereIsSomethingToReceive) {
  Receiver in = far.pull(address());
  const int descriptor = in.descriptor();
  EXPECT_FALSE(readable(descriptor));
  Sender out = near.push(address());
  for (int round = 0; round < 3; ++round) {
    for (std::uint64_t i = 0; i < 3; ++i) out.send(numbered(near, i), ample).value();
    EXPECT_TRUE(readable(descriptor, ample));
    for (std::uint64_t i = 0; i < 3; ++i) {
      EXPECT_TRUE(soon([&] { return readable(descriptor); }) && readable(descriptor));
      EXPECT_EQ(number_of(in.try_receive().value()), i);
    }
    EXPECT_FALSE(readable(descriptor));
  }
  out.close(ample).value();
  EXPECT_TRUE(readable(descriptor, ample));
  EXPECT_EQ(in.try_receive().status(), Status::end_of_stream);
  EXPECT_TRUE(readable(descriptor));
}

TEST_P(Waiting, ASendersDescriptorIsReadableForAsLongAsThereIsCredit) {
  Sender out = near.push(address(), {.window = 2 * kib});
  const int descriptor = out.descriptor();
  EXPECT_FALSE(readable(descriptor));
  Receiver in = far.pull(address());
  EXPECT_TRUE(readable(descriptor, ample));
  for (int round = 0; round < 3; ++round) {
    for (std::uint64_t i = 0; i < 2; ++i) {
      EXPECT_TRUE(soon([&] { return readable(descriptor); }) && readable(descriptor));
      out.try_send(numbered(near, i, kib)).value();
    }
    EXPECT_FALSE(readable(descriptor));
    for (std::uint64_t i = 0; i < 2; ++i) EXPECT_EQ(next_number(in), i);
    EXPECT_TRUE(has_queued(out, 0));
  }
}

TEST_P(Waiting, EventLoopsAtBothEndsCarryAStreamWithNoBlockingCall) {
  constexpr std::uint64_t count = 3000;
  Receiver in = far.pull(address());
  const Thread sender([&] {
    Sender out = near.push(address(), {.window = 2 * kib});
    for (std::uint64_t sent = 0; sent < count;) {
      ASSERT_TRUE(readable(out.descriptor(), ample));
      sent += out.try_send(numbered(near, sent, 700)) ? 1 : 0;
    }
  });
  std::vector<std::uint64_t> numbers;
  for (Status status = Status::ok; status != Status::end_of_stream;) {
    ASSERT_TRUE(readable(in.descriptor(), ample));
    Result<Message> message = in.try_receive();
    if (message) numbers.push_back(number_of(*message));
    status = message.status();
  }
  EXPECT_EQ(numbers, numbers_below(count));
}

TEST_P(Waiting, NoThreadRunsWhileNothingIsBeingSent) {
  const Buffer kept = near.allocate(kib).value();  // So that the whole pool never comes free.
  Node last = make_node();
  Receiver sink = last.pull(address("onward"));
  Receiver in = far.pull(address());
  Sender onward = far.push(address("onward"));
  Sender out = near.push(address(), {.window = kib});
  out.send(numbered(near, 0, kib), ample).value();
  onward.send(in.receive(ample).value(), ample).value();
  const Message held = sink.receive(ample).value();
  out.send(numbered(near, 1, kib), ample).value();
  // Network links wake for their heartbeats, which are further apart than the quiet looked for.
  const Thread receiver([&] { EXPECT_FALSE(sink.receive()); });
  const Thread sender([&] { EXPECT_FALSE(out.send(numbered(near, 2, kib))); });
  const Thread allocator([&] { EXPECT_FALSE(near.allocate(mib)); });

  // Each thread's state and count of sleeps. Names tell them from a sanitizer's own.
  const auto snapshot = [] {
    std::map<std::string, std::string> threads;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      const std::string id = task.path().filename();
      if (thread_status(id, "Name") == "tailrace-engine" ||
          thread_status(id, "Name") == Thread::name) {
        threads[id] = thread_status(id, "State") + thread_status(id, "voluntary_ctxt_switches");
      }
    }
    return threads;
  };
  EXPECT_TRUE(eventually([&] {
    const auto before = snapshot();
    std::this_thread::sleep_for(150ms);
    return before.size() >= 6 && snapshot() == before &&
           std::all_of(before.begin(), before.end(), [](auto& t) { return t.second[0] == 'S'; });
  }));
  last.close();
  near.close();
}

INSTANTIATE_TEST_SUITE_P(Every, Waiting, Waiting::schemes_with_network(), Waiting::label);

}  // namespace
}  // namespace tailrace::test

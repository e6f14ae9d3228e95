#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "channel/send_end.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

const ReceiverOptions newest{.overflow = Overflow::drop_oldest};

std::vector<std::uint64_t> numbers_between(std::uint64_t first, std::uint64_t end) {
  std::vector<std::uint64_t> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void publish_numbers(Node& node, Sender& out, std::uint64_t first, std::uint64_t end,
                     std::size_t size) {
  for (std::uint64_t i = first; i < end; ++i) out.try_send(numbered(node, i, size)).value();
}

class DropOldest : public OverEveryLink {
 protected:
  Sender publisher(std::size_t subscribers, std::size_t window) {
    Sender out = near.publish(address(), {.window = window});
    out.wait_for_receivers(subscribers, ample).value();
    return out;
  }
  Message many_parts(std::uint64_t frame, std::size_t parts, std::size_t size) {
    Message message;
    while (message.size() < parts) message.append(numbered(near, frame, size));
    return message;
  }

  Node near = make_node({.name = "near", .memory = mib});
  Node far = make_node({.name = "far"});
};

TEST_P(DropOldest, ASlowSubscriberGetsTheNewestEvenAfterThePublisherHasGone) {
  Receiver in = far.subscribe(address(), newest);
  Sender out = publisher(1, 64 * kib);
  publish_numbers(near, out, 0, 1000, 16 * kib);  // Sixteen times the pool.
  EXPECT_EQ(near.stats().bytes_allocated, 64 * kib);
  EXPECT_EQ(out.stats().dropped, 996U);
  EXPECT_EQ(out.stats().queued, 4U);
  EXPECT_EQ(out.stats().stalls, 0U);
  near.close();
  EXPECT_EQ(remaining_numbers(in), numbers_between(996, 1000));
  EXPECT_EQ(in.stats().dropped, 996U);
}

TEST_P(DropOldest, SmallMessagesLapTheQueueManyTimes) {
  Receiver in = far.subscribe(address(), newest);
  Sender out = publisher(1, mib);
  publish_numbers(near, out, 0, 70'000, 8);
  near.close();
  EXPECT_EQ(remaining_numbers(in), numbers_between(70'000 - 4096, 70'000));
}

TEST_P(DropOldest, WhatHasBeenTakenStaysIntactAndFreesItsCredit) {
  Receiver in = far.subscribe(address(), newest);
  Sender out = publisher(1, 2 * kib);
  publish_numbers(near, out, 0, 3, kib);
  const Message held = in.receive(ample).value();
  publish_numbers(near, out, 3, 4, kib);
  EXPECT_EQ(out.stats().dropped, 1U);
  publish_numbers(near, out, 4, 100, kib);
  EXPECT_EQ(number_of(held), 1U);
  const Thread closer([&] { out.close(ample).value(); });
  EXPECT_THAT(remaining_numbers(in), ElementsAre(98, 99));
}

TEST_P(DropOldest, ALargeMessageDisplacesManyAndAVeryLongOneIsDroppedWhole) {
  Receiver in = far.subscribe(address(), newest);
  Sender out = publisher(1, 200 * kib);
  publish_numbers(near, out, 0, 100, kib);
  for (std::uint64_t i = 100; i < 110; ++i) out.try_send(many_parts(i, 1500, 128)).value();
  EXPECT_EQ(out.stats().dropped, 109U);
  const Message last = in.receive(ample).value();
  EXPECT_EQ(last.size(), 1500U);
  EXPECT_EQ(number_of(last), 109U);
}

TEST_P(DropOldest, NothingIsDroppedForASendThatAnotherSubscriberBlocks) {
  Receiver in = far.subscribe(address(), newest);
  const Receiver blocking = far.subscribe(address());
  Sender out = publisher(2, 2 * kib);
  EXPECT_EQ(fill_window(near, out, kib), 2U);
  near.close();
  EXPECT_THAT(remaining_numbers(in), ElementsAre(0, 1));
}

TEST_P(DropOldest, TheNewestWaitForASupervisedSubscriberToComeBack) {
  Sender out = detail::ChannelAccess::wrap(detail::SendEnd::open(
      detail::ChannelAccess::core(near),
      {.address = address(), .shape = {detail::Pattern::publish}, .window = 3 * kib}, {{"far"}}));
  Receiver in = far.subscribe(address(), newest);
  out.wait_for_receivers(1, ample).value();
  publish_numbers(near, out, 0, 10, kib);
  in.close();
  ASSERT_TRUE(eventually([&] { return out.stats().receivers == 0; }));
  publish_numbers(near, out, 10, 2000, kib);
  in = far.subscribe(address(), newest);
  const Thread closer([&] { out.close(ample).value(); });
  EXPECT_EQ(remaining_numbers(in), numbers_between(1997, 2000));
  EXPECT_EQ(out.stats().dropped, 1997U);
}

TEST_P(DropOldest, UnderARacingReaderEachMessageIsDeliveredInOrderOrCounted) {
  for (const unsigned seed : {1U, 2U, 3U}) {
    constexpr std::uint64_t published = 6000;
    Receiver in = far.subscribe(address(), newest);
    Sender out = publisher(1, std::size_t{seed} * seed * 600);
    const Thread sender([&] {
      std::mt19937 random(seed);
      for (std::uint64_t i = 0; i < published; ++i) {
        out.try_send(many_parts(i, 1 + i % 3, random() % 300)).value();
        if (random() % 64 == 0) std::this_thread::yield();
      }
      out.close(ample).value();
    });
    std::mt19937 random(seed);
    std::uint64_t delivered = 0;
    std::uint64_t next = 0;
    for (Result<Message> got; (got = in.receive(ample)); ++delivered) {
      const std::uint64_t number = number_of(*got);
      ASSERT_GE(number, next) << "seed " << seed;
      ASSERT_EQ(got->size(), 1 + number % 3);
      for (const Part& part : *got) ASSERT_TRUE(is_marked(part.payload.view(), number));
      next = number + 1;
      if (random() % 64 == 0) std::this_thread::yield();
    }
    EXPECT_EQ(next, published);
    EXPECT_EQ(delivered + out.stats().dropped, published);
    EXPECT_EQ(in.stats().dropped, out.stats().dropped);
  }
  EXPECT_TRUE(
      eventually([&] { return near.stats().bytes_lent + near.stats().bytes_allocated == 0; }));
}

INSTANTIATE_TEST_SUITE_P(Links, DropOldest, DropOldest::schemes(), DropOldest::label);

class DropOldestProcesses : public Sandbox {
 protected:
  static constexpr const char* address = "local://data";

  /// What a child tells its parent.
  struct Board {
    std::atomic<pid_t> child;
    std::atomic<std::uint64_t> latest;
    std::atomic<std::uint64_t> delivered;
  };

  ~DropOldestProcesses() override { ::munmap(&board, sizeof board); }

  void read_until_the_end() {
    board.child = ::getpid();
    Node node = make_node();
    Receiver in = node.subscribe(address, newest);
    for (Result<Message> got; (got = in.receive(ample)); ++board.delivered) {
      ASSERT_GT(number_of(*got), board.latest);
      board.latest = number_of(*got);
    }
    EXPECT_EQ(board.delivered + in.stats().dropped, board.latest);
  }
  void stop_child() const {
    ::kill(board.child, SIGSTOP);
    ::waitpid(board.child, nullptr, WUNTRACED);
  }

  Board& board = *static_cast<Board*>(
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(DropOldestProcesses, AStoppedSubscriberResumesWithTheNewest) {
  Child subscriber([&] { read_until_the_end(); });
  Node node = make_node({.memory = 64 * kib});
  Sender out = node.publish(address, {.window = 4 * kib});
  out.wait_for_receivers(1, ample).value();
  // Each stop finds the subscriber somewhere else in its work.
  for (std::uint64_t first = 1; first < 4000; first += 200) {
    publish_numbers(node, out, first, first + 50, kib);
    stop_child();
    const std::uint64_t before = board.delivered;
    publish_numbers(node, out, first + 50, first + 200, kib);
    if (first + 200 > 4000) node.close();
    ::kill(board.child, SIGCONT);
    ASSERT_TRUE(eventually([&] { return board.latest == first + 199; }));
    EXPECT_LE(board.delivered - before, 5U) << "a window's worth, and the one that it had in hand";
  }
  EXPECT_TRUE(subscriber.succeeds());
  EXPECT_EQ(board.delivered + out.stats().dropped, 4000U);
}

TEST_F(DropOldestProcesses, AKilledSubscriberGivesEverythingBack) {
  const Child subscriber([&] { read_until_the_end(); });
  Node node = make_node({.memory = mib});
  Sender out = node.publish(address, {.window = 4 * kib});
  out.wait_for_receivers(1, ample).value();
  std::uint64_t next = 1;
  for (; board.delivered < 100; ++next) out.try_send(numbered(node, next, kib)).value();
  ::kill(board.child, SIGKILL);
  for (; out.stats().receivers != 0; ++next) out.try_send(numbered(node, next, kib)).value();
  EXPECT_TRUE(
      eventually([&] { return node.stats().bytes_lent + node.stats().bytes_allocated == 0; }));
  const SenderStats stats = out.stats();
  const std::uint64_t known = board.delivered + stats.dropped + stats.undelivered + stats.unheard;
  EXPECT_LE(stats.messages - known, 1U) << "the one that it had in hand";
}

TEST_F(DropOldestProcesses, WhatAKilledPublisherHadQueuedStillArrives) {
  Child publisher([&] {
    Node node = make_node();
    Sender out = node.publish(address, {.window = 4 * kib});
    out.wait_for_receivers(1, ample).value();
    publish_numbers(node, out, 0, 100, kib);
    static_cast<void>(::raise(SIGKILL));
  });
  Node node = make_node();
  Receiver in = node.subscribe(address, newest);
  EXPECT_FALSE(publisher.succeeds());
  for (std::uint64_t i = 96; i < 100; ++i) EXPECT_EQ(next_number(in), i);
  EXPECT_EQ(in.receive(ample).status(), Status::peer_lost);
  EXPECT_EQ(in.stats().dropped, 96U);
}

}  // namespace
}  // namespace tailrace::test

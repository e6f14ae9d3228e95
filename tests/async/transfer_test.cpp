#include <random>

#include "fixtures.hpp"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

namespace tailrace::test {
namespace {

/// A window holds one message of `large` bytes.
class Transfers : public OverEveryLink {
 protected:
  static constexpr std::size_t large = 4 * kib;

  Transfers() { out.wait_for_receivers(1, ample).value(); }

  Future<Unsent> send(std::uint64_t number, Deadline deadline = Deadline::never()) {
    return async_send(out, numbered(source, number, large), deadline);
  }
  /// Sends messages numbered from 0 until no more will go, and returns how many did.
  std::uint64_t fill() { return fill_window(source, out, large); }

  Node source = make_node();
  Node sink = make_node();
  Sender out = source.push(address(), {.window = large});
  Receiver in = sink.pull(address());
};

INSTANTIATE_TEST_SUITE_P(, Transfers, OverEveryLink::schemes(), OverEveryLink::label);

TEST_P(Transfers, AreDoneAtOnceWhenTheyCanBe) {
  Future<Unsent> sent = send(3);
  ASSERT_TRUE(sent.ready());
  EXPECT_TRUE(sent.get().value().message.empty());
  ASSERT_TRUE(readable(in.descriptor(), ample));
  Future<Message> received = async_receive(in);
  ASSERT_TRUE(received.ready());
  EXPECT_EQ(number_of(received.get().value()), 3U);
  EXPECT_EQ(async_receive(in, Deadline::immediate()).get().status(), Status::would_block);
}

TEST_P(Transfers, FinishInOrderWhileBothSidesCompute) {
  constexpr std::uint64_t count = 100;
  std::vector<Future<Unsent>> sends(count);
  std::vector<Future<Message>> receives(count);
  for (std::uint64_t i = 0; i < count; ++i) sends[i] = send(i);
  EXPECT_FALSE(sends.back().ready());
  {
    const Thread sender([&] {
      while (!sends.back().ready()) continue;
    });
    for (Future<Message>& receive : receives) receive = async_receive(in);
    while (!receives.back().ready()) continue;
  }
  for (std::uint64_t i = 0; i < count; ++i) {
    EXPECT_TRUE(sends[i].get(Deadline::immediate()));
    EXPECT_EQ(number_of(receives[i].get(Deadline::immediate()).value()), i);
  }
}

TEST_P(Transfers, ASendThatFailsHandsItsMessageBack) {
  const std::uint64_t filled = fill();
  Message message = numbered(source, 100, large);
  const std::byte* bytes = message[0].payload.view().data();
  Future<Unsent> cancelled = async_send(out, std::move(message));
  Future<Unsent> kept = send(filled);
  Result<Unsent> late = send(101, 1ms).get(ample);
  EXPECT_EQ(late.status(), Status::timeout);
  EXPECT_EQ(number_of(late->message), 101U);
  Result<Unsent> impatient = send(102).get(1ms);
  EXPECT_EQ(impatient.status(), Status::timeout);
  EXPECT_EQ(number_of(impatient->message), 102U);

  cancelled.cancel();
  Result<Unsent> back = cancelled.get(Deadline::immediate());
  EXPECT_EQ(back.status(), Status::cancelled);
  EXPECT_EQ(back->message[0].payload.bytes().data(), bytes);
  for (std::uint64_t i = 0; i <= filled; ++i) EXPECT_EQ(next_number(in), i);
  EXPECT_TRUE(kept.get(ample));
  EXPECT_EQ(out.stats().undelivered, 0U);
}

TEST_P(Transfers, AReceiveThatIsCancelledDroppedOrLateTakesNothing) {
  Future<Message> cancelled = async_receive(in);
  static_cast<void>(async_receive(in));
  EXPECT_EQ(async_receive(in, 1ms).get(ample).status(), Status::timeout);
  cancelled.cancel();
  EXPECT_EQ(cancelled.get().status(), Status::cancelled);
  send(1);
  EXPECT_EQ(next_number(in), 1U);
  EXPECT_EQ(in.stats().dropped, 0U);
}

TEST_P(Transfers, EveryMessageIsDeliveredOnceOrHandedBackWhenCancellationsRace) {
  const auto dawdle = [](std::mt19937& random) {
    for (const Deadline end(std::chrono::microseconds(random() % 60)); !end.passed();) continue;
  };
  std::vector<std::uint64_t> accepted;
  std::vector<std::uint64_t> received;
  {
    const Thread sender([&] {
      std::mt19937 random(1);
      for (std::uint64_t i = 0; i < 1000; ++i) {
        Future<Unsent> sent = send(i);
        dawdle(random);
        if (random() % 4 != 0) sent.cancel();
        Result<Unsent> result = sent.get(ample);
        if (result) {
          accepted.push_back(i);
        } else {
          EXPECT_EQ(result.status(), Status::cancelled);
          EXPECT_EQ(number_of(result->message), i);
        }
      }
      out.close(ample).value();
    });
    std::mt19937 random(2);
    for (Status status = Status::ok; status == Status::ok || status == Status::cancelled;) {
      Future<Message> next = async_receive(in);
      dawdle(random);
      if (random() % 4 != 0) next.cancel();
      Result<Message> result = next.get(ample);
      status = result.status();
      if (result) received.push_back(number_of(*result));
    }
  }
  EXPECT_EQ(received, accepted);
}

TEST_P(Transfers, AMessageThatNobodyTakesFromItsFutureIsCounted) {
  {
    Future<Message> forgotten = async_receive(in);
    send(1);
    ASSERT_TRUE(forgotten.wait(ample));
  }
  EXPECT_TRUE(eventually([&] { return in.stats().dropped == 1; }));

  send(2).get(ample).value();
  send(3, 1ms);
  after(source, 0ms).then([&](Result<>) { return send(4, 1ms); });
  EXPECT_TRUE(eventually([&] { return out.stats().undelivered == 2; }));
}

TEST_P(Transfers, PendingSendsAreBoundedAndHandedBackAtAClose) {
  fill();
  std::vector<Future<Unsent>> sends(pending_limit);
  sends[0] = send(0);
  for (std::size_t i = 1; i < sends.size(); ++i) sends[i] = async_send(out, numbered(source, i));
  Result<Unsent> extra = send(7).get(Deadline::immediate());
  EXPECT_EQ(extra.reason(), "would block: 4096 operations are pending already");
  EXPECT_EQ(number_of(extra->message), 7U);

  {
    const Sender gone = std::move(out);
  }
  for (std::size_t i = 0; i < sends.size(); ++i) {
    Result<Unsent> result = sends[i].get(ample);
    ASSERT_EQ(result.status(), Status::closed);
    ASSERT_EQ(number_of(result->message), i);
  }
  Result<Unsent> too_late = send(8).get();
  EXPECT_EQ(too_late.status(), Status::closed);
  EXPECT_EQ(number_of(too_late->message), 8U);
}

TEST_P(Transfers, DestroyingANodeEndsAllThatIsPending) {
  const Buffer all = sink.allocate(NodeOptions().memory).value();
  Future<Buffer> memory = async_allocate(sink, kib);
  Future<Message> message = async_receive(in);
  Watch handler = on_message(in, [](Result<Message>) { ADD_FAILURE(); });
  Watch timer = every(sink, 1h, [] {});
  {
    const Node gone = std::move(sink);
  }
  EXPECT_EQ(memory.get(ample).status(), Status::closed);
  EXPECT_EQ(message.get(ample).status(), Status::closed);
  EXPECT_EQ(handler.ended().get(ample).status(), Status::closed);
  EXPECT_EQ(timer.ended().get(ample).status(), Status::closed);
  EXPECT_EQ(async_receive(in).get(ample).status(), Status::closed);
  EXPECT_EQ(async_allocate(sink, kib).get().status(), Status::closed);
}

TEST_P(Transfers, BadMessagesAreToldOf) {
  EXPECT_THAT([&] { async_send(out, Message()); }, ThrowsMessage<Error>(HasSubstr("no parts")));
  Sender by_frame = source.push_by_frame(address("frames"), 2);
  Message mixed = numbered(source, 1);
  mixed.append(numbered(source, 2));
  Result<Unsent> result = async_send(by_frame, std::move(mixed)).get(ample);
  EXPECT_THAT(result.reason(), HasSubstr("cannot hold frames 1 and 2"));
  EXPECT_EQ(result->message.size(), 2U);
}

TEST_P(Transfers, AnAllocationWaitsForMemoryToComeBack) {
  Node small = make_node({.memory = mib});
  Sender lender = small.push(address("loans"));
  Receiver borrower = sink.pull(address("loans"));
  Message kept = numbered(small, 1, mib);
  lender.send(kept.share(), ample).value();
  Message held = borrower.receive(ample).value();
  EXPECT_EQ(async_allocate(small, 2 * mib).get(ample).status(), Status::too_large);
  EXPECT_THAT(async_allocate(small, kib, 1ms).get(ample).reason(), HasSubstr("no room for"));
  Future<Buffer> memory = async_allocate(small, mib);
  ASSERT_TRUE(fall_asleep("tailrace-engine"));
  EXPECT_FALSE(memory.ready());
  kept = {};
  held = {};
  EXPECT_EQ(memory.get(ample).value().size(), mib);
}

Future<std::uint64_t> relay(Receiver in, Sender& out) {
  for (std::uint64_t count = 0;; ++count) {
    Result<Message> message = co_await async_receive(in);
    if (message.status() == Status::end_of_stream) co_return count;
    (co_await async_send(out, std::move(message).value())).value();
  }
}

TEST_P(Transfers, ACoroutineRelaysAStream) {
  Sender onward = sink.push(address("onward"), {.window = large});
  Receiver last = source.pull(address("onward"));
  Future<std::uint64_t> relayed = relay(std::move(in), onward);
  for (std::uint64_t i = 0; i < 100; ++i) send(i);
  for (std::uint64_t i = 0; i < 100; ++i) ASSERT_EQ(next_number(last), i);
  static_cast<void>(out.close(ample));  // The relay may hang up as soon as it sees the end.
  EXPECT_EQ(relayed.get(ample).value(), 100U);
}

TEST_P(Transfers, AHandlerGetsEachMessageAndEachLossUntilTheStreamEnds) {
  std::vector<std::uint64_t> numbers;
  std::atomic<int> losses{0};
  Watch handler = on_message(in, [&](Result<Message> message) {
    if (message) return numbers.push_back(number_of(*message));
    losses += message.status() == Status::peer_lost ? 1 : 100;
  });
  try {
    Sender failing = source.push(address());
    failing.wait_for_receivers(1, ample).value();
    throw Error("it hangs up");
  } catch (const Error&) {
    EXPECT_TRUE(eventually([&] { return losses == 1; }));
  }
  for (std::uint64_t i = 0; i < 100; ++i) out.send(numbered(source, i, large), ample).value();
  out.close(ample).value();
  EXPECT_EQ(handler.ended().get(ample).status(), Status::end_of_stream);
  EXPECT_EQ(numbers, numbers_below(100));
}

TEST_P(Transfers, AHandlerThatThrowsEndsAndLeavesTheRestQueued) {
  for (std::uint64_t i = 0; i < 3; ++i) out.send(numbered(source, i), ample).value();
  Watch handler = on_message(in, [](Result<Message>) { throw Error("indigestible"); });
  EXPECT_THAT([&] { handler.ended().get(ample).value(); },
              ThrowsMessage<Error>(HasSubstr("indigestible")));
  EXPECT_EQ(next_number(in), 1U);
}

TEST_P(Transfers, AStreamThatNeverRunsDryStarvesNothing) {
  std::atomic<std::uint64_t> handled{0};
  for (std::uint64_t i = 0; i < 4; ++i) out.send(numbered(source, i), ample).value();
  Watch handler = on_message(in, [&](Result<Message> message) {
    async_send(out, std::move(message).value());
    ++handled;
  });
  ASSERT_TRUE(eventually([&] { return handled > 1000; }));
  let_callbacks_run(sink);
  handler.stop();
  EXPECT_EQ(in.stats().messages, handled);
  EXPECT_EQ(handler.ended().get(Deadline::immediate()).status(), Status::cancelled);
}

TEST_P(Transfers, TheEngineSleepsWhileOperationsWait) {
  Receiver quiet = sink.pull(address("quiet"));
  const Watch handler = on_message(quiet, [](Result<Message>) {});
  const Future<Message> receive = async_receive(quiet);
  fill();
  const Future<Unsent> blocked = send(9);
  EXPECT_TRUE(fall_asleep("tailrace-engine"));
}

using AcrossProcesses = Sandbox;

TEST_F(AcrossProcesses, AProcessThatOnlyComputesReplies) {
  ASSERT_TRUE(eventually([] { return threads_named("tailrace-engine").empty(); }));
  Child server([&] {
    Node node = make_node();
    Receiver requests = node.pull("local://requests");
    Sender replies = node.push("local://replies");
    Watch handler = on_message(requests, [&](Result<Message> request) {
      async_send(replies, std::move(request).value());
    });
    while (!handler.ended().ready()) continue;
    EXPECT_EQ(handler.ended().get().status(), Status::end_of_stream);
  });
  Node node = make_node();
  Sender requests = node.push("local://requests");
  Receiver replies = node.pull("local://replies");
  for (std::uint64_t i = 0; i < 50; ++i) {
    requests.send(numbered(node, i, kib), ample).value();
    ASSERT_EQ(next_number(replies), i);
  }
  requests.close(ample).value();
  EXPECT_TRUE(server.succeeds());
}

TEST_F(AcrossProcesses, TheChildOfAForkFindsAllClosedAndLeavesItsParentAlone) {
  Node node = make_node();
  Sender out = node.push("local://data");
  Receiver in = node.pull("local://data");
  Future<Message> pending = async_receive(in);
  Future<> chained = after(node, 1h).then([](Result<>) {});
  Watch timer = every(node, 1h, [] {});
  offload(node, [] {}).get(ample).value();
  ASSERT_TRUE(fall_asleep("tailrace-engine") && fall_asleep("tailrace-worker"));
  Child child([&] {
    pending.cancel();
    EXPECT_EQ(pending.get().status(), Status::closed);
    EXPECT_EQ(chained.then([](Result<> result) { return result; }).get().status(), Status::closed);
    timer = {};
    EXPECT_EQ(async_receive(in).get().status(), Status::closed);
    EXPECT_THAT([&] { offload(node, [] {}); }, ThrowsMessage<Error>(HasSubstr("parent process")));
    // ThreadSanitizer cannot follow threads that start after such a fork.
#if !defined(__SANITIZE_THREAD__) && !__has_feature(thread_sanitizer)
    Node own = make_node();
    EXPECT_EQ(offload(own, [] { return 4; }).get(ample).value(), 4);
#endif
  });
  EXPECT_TRUE(child.succeeds());
  out.send(numbered(node, 6), ample).value();
  EXPECT_EQ(number_of(pending.get(ample).value()), 6U);
}

}  // namespace
}  // namespace tailrace::test

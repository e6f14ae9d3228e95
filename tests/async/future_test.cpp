#include "fixtures.hpp"

namespace tailrace::test {
namespace {

class Futures : public Sandbox {
 protected:
  Node node = make_node();
};

Future<int> at_once(int value) { co_return value; }

TEST_F(Futures, GiveTheirResultOnceAndOutlastADeadline) {
  Future<> timer = after(node, Deadline::never());
  EXPECT_FALSE(timer.ready());
  EXPECT_EQ(timer.get(Deadline::immediate()).status(), Status::would_block);
  EXPECT_EQ(timer.get(1ms).status(), Status::timeout);
  ASSERT_TRUE(timer.valid());
  timer.cancel();
  EXPECT_TRUE(timer.ready());
  EXPECT_EQ(timer.get().status(), Status::cancelled);
  EXPECT_FALSE(timer.valid());
  EXPECT_THAT([&] { timer.wait(); }, ThrowsMessage<Error>(HasSubstr("this future is empty")));
}

TEST_F(Futures, ChainValuesResultsAndOtherFuturesOnTheEngine) {
  Future<std::string> chain =
      after(node, 1ms)
          .then([owned = std::make_unique<int>(20)](Result<>) { return *owned; })
          .then([](Result<int> number) { return Result<int>(*number + 1); })
          .then([&](Result<int> number) { return offload(node, [n = *number] { return 2 * n; }); })
          .then([](Result<int> number) { return own_thread_name() + std::to_string(*number); });
  EXPECT_EQ(chain.get(ample).value(), "tailrace-engine42");
}

TEST_F(Futures, CarryAnExceptionPastLaterCallbacksAndRunNothingTwice) {
  int runs = 0;
  Future<> chain =
      after(node, 0ms).then([&](Result<>) { throw ++runs; }).then([&](Result<>) { runs += 100; });
  EXPECT_THROW(chain.get(ample).value(), int);
  after(node, 0ms).then([&](Result<>) { throw Error(std::to_string(++runs)); });
  after(node, 60ms).get(ample).value();  // Past when the engine would repeat a task of its own.
  let_callbacks_run(node);
  EXPECT_EQ(runs, 2);
}

TEST_F(Futures, RefuseToBlockInACallback) {
  Future<> blocked = after(node, 0ms).then([&](Result<>) {
    EXPECT_EQ(at_once(1).get().value(), 1);
    return after(node, 1h).get();
  });
  EXPECT_THAT([&] { blocked.get(ample).value(); },
              ThrowsMessage<Error>(HasSubstr("must not block")));
}

/// With no node, the futures have no engine either.
Future<int> count_down(Node* node, int left) {
  if (left == 0) return at_once(-1);
  const auto next = [=](Result<>) { return count_down(node, left - 1); };
  return node == nullptr ? at_once(0).then(next) : async_allocate(*node, 8).then(next);
}

TEST_F(Futures, TakeNoStackForAChainThatIsAlwaysReady) {
  EXPECT_EQ(count_down(&node, 20000).get(ample).value(), -1);
  EXPECT_EQ(count_down(nullptr, 20000).get(ample).value(), -1);
}

TEST_F(Futures, PassACancellationUpALongChain) {
  Future<> chain = after(node, Deadline::never());
  for (int i = 0; i < 20000; ++i) chain = chain.then([](Result<> result) { return result; });
  chain.cancel();
  EXPECT_EQ(chain.get(ample).status(), Status::cancelled);
}

TEST_F(Futures, PassACancellationToWhatACallbackBeginsLater) {
  Gate gate;
  Future<> chain = offload(node, [&] { gate.pass(); }).then([&](Result<> done) {
    EXPECT_TRUE(done);
    return after(node, Deadline::never());
  });
  ASSERT_TRUE(gate.holds(1));
  chain.cancel();
  gate.open();
  EXPECT_EQ(chain.get(ample).status(), Status::cancelled);
}

Future<std::string> where_it_goes_on(Node& node, std::shared_ptr<int> /*argument*/) {
  (co_await async_allocate(node, 8)).value();
  co_return own_thread_name();
}

TEST_F(Futures, ACoroutineGoesOnOnTheEngineAndIsGoneBeforeItsResultComes) {
  const auto argument = std::make_shared<int>();
  EXPECT_EQ(where_it_goes_on(node, argument).get(ample).value(), "tailrace-engine");
  EXPECT_EQ(argument.use_count(), 1);
}

Future<int> fail_later(Node& node, bool by_throwing) {
  (co_await after(node, 0ms)).value();
  if (by_throwing) throw Error("from within");
  co_return Result<>(Status::refused, "politely");
}

Future<int> add_one(Future<int> number) { co_return (co_await number).value() + 1; }

TEST_F(Futures, ACoroutineCarriesItsFailureToWhoeverTakesIt) {
  EXPECT_EQ(add_one(at_once(1)).get().value(), 2);
  EXPECT_EQ(fail_later(node, false).get(ample).reason(), "refused: politely");
  EXPECT_THAT([&] { add_one(fail_later(node, true)).get(ample).value(); },
              ThrowsMessage<Error>(HasSubstr("from within")));
}

Future<Status> never_wait(Node& node, std::atomic<int>& rounds) {
  for (;; ++rounds) {
    const Result<Buffer> buffer = co_await async_allocate(node, 8);
    if (!buffer) co_return buffer.status();
  }
}

TEST_F(Futures, ACoroutineThatNeverHasToWaitStarvesNothingAndCanBeCancelled) {
  std::atomic<int> rounds{0};
  Future<Status> loop = never_wait(node, rounds);
  ASSERT_TRUE(eventually([&] { return rounds > 1000; }));
  let_callbacks_run(node);
  loop.cancel();
  EXPECT_EQ(loop.get(ample).value(), Status::cancelled);
}

TEST_F(Futures, ACoroutineCallbackKeepsItsCaptures) {
  Future<int> later =
      after(node, 0ms).then([this, owned = std::make_unique<int>(5)](Result<>) -> Future<int> {
        (co_await after(node, 1ms)).value();
        co_return *owned;
      });
  EXPECT_EQ(later.get(ample).value(), 5);
}

TEST_F(Futures, ANodeMayBeDestroyedFromItsOwnCallback) {
  auto own = std::make_unique<Node>(make_node());
  Future<> other = after(*own, Deadline::never());
  Future<> trigger = after(*own, Deadline::never()).then([&](Result<>) { own.reset(); });
  trigger.cancel();
  EXPECT_TRUE(trigger.get(ample));
  EXPECT_EQ(other.get(ample).status(), Status::closed);
  EXPECT_TRUE(eventually([] { return threads_named("tailrace-engine").size() == 1; }));
}

}  // namespace
}  // namespace tailrace::test

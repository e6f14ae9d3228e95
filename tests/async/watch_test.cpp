#include <fcntl.h>

#include "fixtures.hpp"

namespace tailrace::test {
namespace {

class Watches : public Sandbox {
 protected:
  Watches() {
    if (::pipe2(ends, O_NONBLOCK) != 0) throw Error("cannot make a pipe");
  }
  ~Watches() override {
    for (const int end : ends) ::close(end);
  }

  bool put() const { return ::write(ends[1], "abcd", 4) == 4; }
  bool take() const {
    char byte = 0;
    return ::read(ends[0], &byte, 1) == 1;
  }

  Node node = make_node();
  int ends[2] = {-1, -1};
  std::atomic<int> calls{0};
};

TEST_F(Watches, ATimerNeverComesEarly) {
  const Deadline due(3ms);
  EXPECT_TRUE(after(node, due).then([&](Result<>) { return due.passed(); }).get(ample).value());

  const Clock::time_point start = Clock::now();
  const Watch timer = every(node, 1ms, [&] { EXPECT_TRUE(Clock::now() >= start + ++calls * 1ms); });
  EXPECT_TRUE(eventually([&] { return calls >= 5; }));
}

TEST_F(Watches, SeveralMayWaitForOneDescriptor) {
  EXPECT_EQ(when_readable(node, ends[0], 1ms).get(ample).status(), Status::timeout);
  Future<> one = when_readable(node, ends[0]);
  Future<> two = when_readable(node, ends[0]);
  let_callbacks_run(node);
  EXPECT_FALSE(one.ready());
  ASSERT_TRUE(put());
  EXPECT_TRUE(one.get(ample));
  EXPECT_TRUE(two.get(ample));
  EXPECT_TRUE(when_readable(node, ends[0], Deadline::immediate()).get(ample));
}

TEST_F(Watches, AFullPipeBecomesWritable) {
  while (put()) continue;
  Future<> room = when_writable(node, ends[1]);
  const Watch writer = on_writable(node, ends[1], [&] {
    if (room.ready()) calls += put() ? 1 : 0;
  });
  let_callbacks_run(node);
  EXPECT_FALSE(room.ready());
  std::vector<char> page(::getpagesize());
  ASSERT_GT(::read(ends[0], page.data(), page.size()), 0);
  EXPECT_TRUE(eventually([&] { return calls > 0; }));
  EXPECT_TRUE(fall_asleep("tailrace-engine"));
}

TEST_F(Watches, ACallbackIsCalledForAsLongAsThereIsSomethingToRead) {
  const Watch reader = on_readable(node, ends[0], [&] { calls += take() ? 1 : 100; });
  for (int round = 1; round <= 2; ++round) {
    ASSERT_TRUE(put());
    ASSERT_TRUE(eventually([&] { return calls == 4 * round; }));
  }
}

TEST_F(Watches, AWatchThatHasEndedHoldsItsDescriptorOpenNoLonger) {
  Future<> hang_up = when_readable(node, ends[0]);
  Watch watch = on_readable(node, ends[1], [] {});
  ::close(std::exchange(ends[1], -1));
  watch.stop();
  EXPECT_TRUE(hang_up.get(ample));
}

TEST_F(Watches, StoppingWaitsForTheCallbackAndDestroysIt) {
  Gate gate;
  const auto captured = std::make_shared<int>();
  Watch timer = every(node, 1us, [&, captured] {
    gate.pass();
    ++calls;
  });
  ASSERT_TRUE(gate.holds(1));
  const Thread stopper([&] {
    timer = {};
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(captured.use_count(), 1);
  });
  EXPECT_TRUE(stopper.falls_asleep());
  gate.open();
}

TEST_F(Watches, ACallbackMayDestroyItsOwnWatchAndNode) {
  auto own = std::make_unique<Node>(make_node());
  Watch reader;
  std::atomic<bool> assigned{false};
  reader = on_readable(*own, ends[0], [&] {
    if (!assigned) return;
    reader = {};
    own.reset();
    ++calls;
  });
  assigned = true;
  ASSERT_TRUE(put());
  EXPECT_TRUE(eventually([] { return threads_named("tailrace-engine").size() == 1; }));
  EXPECT_TRUE(eventually([&] { return calls == 1; }));
}

TEST_F(Watches, MistakesAreNamed) {
  const auto says = [](const char* words) { return ThrowsMessage<Error>(HasSubstr(words)); };
  const int file = ::open("/proc/self/exe", O_RDONLY);
  EXPECT_THAT([&] { return when_readable(node, file); }, says("always ready"));
  ::close(file);
  EXPECT_THAT([&] { return when_readable(node, -1); }, says("descriptor -1: Bad file"));
  EXPECT_THAT([&] { return every(node, 0s, [] {}); }, says("longer than zero"));
  EXPECT_THAT([&] { return on_readable(node, ends[0], nullptr); }, says("needs a callback"));
  node.close();
  EXPECT_EQ(after(node, 1h).get(ample).status(), Status::closed);
  EXPECT_EQ(offload(node, [] {}).get(ample).status(), Status::closed);
}

}  // namespace
}  // namespace tailrace::test

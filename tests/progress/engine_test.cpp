#include "progress/engine.hpp"

#include <optional>

#include "progress/wait.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

using detail::Task;

class Progress : public Sandbox {
 protected:
  using Count = std::atomic<int>;

  Task counting(const std::shared_ptr<Count>& count) const {
    return {engine, count, [](Count& so_far) { ++so_far; }};
  }

  /// Returns once everything that is due before `delay` from now has run.
  void pass(Clock::duration delay = {}) const {
    const auto count = std::make_shared<Count>();
    const Task task = counting(count);
    task.schedule(delay);
    ASSERT_TRUE(eventually([&] { return *count == 1; }));
  }

  std::shared_ptr<detail::Engine> engine = std::make_shared<detail::Engine>();
  std::shared_ptr<Count> runs = std::make_shared<Count>();
};

TEST_F(Progress, ATimerRunsOnceAndNoSoonerThanAsked) {
  const Deadline due(5ms);
  const Task task(engine, runs, [&](Count& count) { count += due.passed() ? 1 : 100; });
  task.schedule(5ms);
  pass(10ms);
  EXPECT_EQ(*runs, 1);
}

TEST_F(Progress, ASoonerTimerWakesTheEngineAndALaterOneChangesNothing) {
  const Task task = counting(runs);
  task.schedule(1h);
  pass();
  EXPECT_EQ(*runs, 0);
  task.schedule(1ms);
  task.schedule(1h);
  pass(1ms);
  EXPECT_EQ(*runs, 1);
}

TEST_F(Progress, ATaskRunsAtEachRingOfWhatItWatches) {
  const os::Bell bell;
  const Task task = counting(runs);
  task.watch(bell.descriptor());
  for (int rings = 1; rings <= 3; ++rings) {
    bell.ring();
    ASSERT_TRUE(eventually([&] { return *runs == rings; }));
  }
  task.unwatch(bell.descriptor());
  bell.ring();
  pass(1ms);
  EXPECT_EQ(*runs, 3);
}

TEST_F(Progress, ATaskThatThrowsIsRunAgain) {
  const Task task(engine, runs, [](Count& count) {
    if (++count == 1) throw Error("short of descriptors");
  });
  task.schedule();
  EXPECT_TRUE(eventually([&] { return *runs == 2; }));
}

TEST_F(Progress, NothingRunsOnceItsTaskOrItsOwnerHasGone) {
  auto owner = std::make_shared<int>();
  const Task orphan(engine, owner, [&](int&) { ++*runs; });
  owner.reset();
  // On the engine's own thread, so that nothing can run between scheduling and destroying.
  const Task outer(engine, runs, [&](Count&) { counting(runs).schedule(); });
  orphan.schedule();
  outer.schedule();
  pass();
  pass();
  EXPECT_EQ(*runs, 0);
}

TEST_F(Progress, ATaskKeepsItsEngineAliveAndMayBeTheOneToEndIt) {
  const std::weak_ptr weak = engine;
  const auto owner = std::make_shared<std::optional<Task>>();
  std::mutex mutex;
  {
    const std::lock_guard lock(mutex);
    owner->emplace(std::move(engine), owner, [&](std::optional<Task>& task) {
      const std::lock_guard running(mutex);
      task.reset();
    });
    (*owner)->schedule();
  }
  EXPECT_TRUE(eventually([&] {
    const std::lock_guard lock(mutex);
    return weak.expired();
  }));
}

TEST_F(Progress, OneRingWakesEverySleeperEvenIfItCameBeforeTheSleep) {
  const os::Bell bell;
  detail::Sleepers sleepers({&bell});
  const detail::Sleepers::Bed one(sleepers);
  const detail::Sleepers::Bed two(sleepers);
  detail::WakeFlag flag;
  flag.raise();
  flag.wake(bell);
  EXPECT_FALSE(flag.raised());
  one.sleep(Deadline::never());
  two.sleep(Deadline::never());
}

TEST_F(Progress, ASpinnerGivesUpAHabitThatDoesNotPayAndTakesItUpAgain) {
  detail::Spinner spinner(1us);
  const auto looks = [&](bool done) {
    bool looked = false;
    spinner.spin(Deadline::never(), 1, [&] { return (looked = true) && done; });
    return looked;
  };
  int spins = 0;
  for (int i = 0; i < 100; ++i) spins += looks(false) ? 1 : 0;
  EXPECT_LT(spins, 10);
  EXPECT_TRUE(eventually([&] { return looks(true); }));
  EXPECT_TRUE(looks(true));
}

TEST(Deadlines, DoNotOverflowTheClock) {
  EXPECT_TRUE(Deadline(std::chrono::hours::max()).is_never());
  EXPECT_FALSE(Deadline(1h).passed());
  EXPECT_TRUE(Deadline(0s).passed());
  EXPECT_TRUE(Deadline(std::chrono::hours::min()).passed());
}

}  // namespace
}  // namespace tailrace::test

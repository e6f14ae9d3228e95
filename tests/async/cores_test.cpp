#include <set>

#include "fixtures.hpp"
#include "progress/polling.hpp"

namespace tailrace::test {
namespace {

using os::Cores;

class Offloading : public Sandbox {
 protected:
  Gate gate;
  Node node = make_node();
};

TEST_F(Offloading, WorkersComeAtFirstUseSleepWhenIdleAndGoWithTheLastNode) {
  EXPECT_TRUE(eventually([] { return threads_named("tailrace-worker").empty(); }));
  EXPECT_EQ(offload(node, own_thread_name).get(ample).value(), "tailrace-worker");
  EXPECT_THAT([&] { offload(node, [] { throw Error("spilt"); }).get(ample).value(); },
              ThrowsMessage<Error>(HasSubstr("spilt")));
  EXPECT_TRUE(fall_asleep("tailrace-worker"));
  node = make_node();
  EXPECT_TRUE(eventually([] { return threads_named("tailrace-worker").empty(); }));
}

TEST_F(Offloading, AllNodesShareOneWorkerACoreAndOnlyWaitingWorkCanBeWithdrawn) {
  std::vector<Future<>> running(os::cores_of_process().size());
  for (Future<>& work : running) work = offload(node, [&] { gate.pass(); });
  ASSERT_TRUE(gate.holds(running.size()));
  Node other = make_node();
  Future<> cancelled = offload(other, [] { ADD_FAILURE(); });
  Future<> closed = offload(node, [] { ADD_FAILURE(); });
  Future<int> waiting = offload(other, [] { return 1; });
  EXPECT_TRUE(
      eventually([&] { return threads_named("tailrace-worker").size() == running.size(); }));
  cancelled.cancel();
  running[0].cancel();
  {
    const Node gone = std::move(node);
  }
  EXPECT_EQ(cancelled.get(Deadline::immediate()).status(), Status::cancelled);
  EXPECT_EQ(closed.get(Deadline::immediate()).status(), Status::closed);
  gate.open();
  for (Future<>& work : running) EXPECT_TRUE(work.get(ample));
  EXPECT_EQ(waiting.get(ample).value(), 1);
}

TEST_F(Offloading, WorkKeepsToTheMaskOfTheProcessAndNotOfItsCaller) {
  const Cores all = os::cores_of_process();
  {
    const Thread pinned([&] {
      os::confine_this_thread({all.front()});
      EXPECT_EQ(offload(node, os::cores_of_thread).get(ample).value(), all);
    });
  }
  os::confine_this_thread({all.back()});
  EXPECT_EQ(offload(node, os::cores_of_thread).get(ample).value(), Cores{all.back()});
  os::confine_this_thread(all);
}

TEST(IdleCores, HwlocMapsThisHostAndSaysNothing) {
  testing::internal::CaptureStderr();
  const os::CoreMap map = os::load_core_map();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  for (const unsigned core : os::cores_of_process()) EXPECT_TRUE(map.contains(core));
  EXPECT_TRUE(os::read_load().idle.contains(os::current_core()));
}

TEST(IdleCores, AWholePhysicalCoreComesFirstAndThenTheNearest) {
  // Cores 0 and 1 are one physical core, 0 to 3 share a cache, and 0 to 7 a package.
  const os::CoreMap map = os::load_core_map("package:2 l3:2 core:2 pu:2");
  ASSERT_EQ(map.size(), 16U);
  const auto best = [&](const Cores& allowed, std::set<unsigned> busy) {
    return detail::best_cores(map, allowed, [&](unsigned core) { return !busy.contains(core); }, 0);
  };
  const Cores all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  EXPECT_EQ(best(all, {}), (Cores{2, 3}));
  EXPECT_EQ(best(all, {2}), (Cores{4, 5, 6, 7}));
  EXPECT_EQ(best(all, {2, 4, 6}), (Cores{8, 9}));
  EXPECT_EQ(best(all, {2, 4, 6, 8}), (Cores{1}));
  EXPECT_EQ(best({0, 1, 9}, {}), (Cores{9}));
  EXPECT_EQ(best({0, 1}, {1}), Cores{});
  EXPECT_EQ(detail::best_cores({}, {0, 1, 2}, [](unsigned) { return true; }, 1), (Cores{0, 2}));
}

TEST(IdleCores, TheKernelsCountsAreRead) {
  const os::LoadReading reading = os::parse_load(
      "cpu  9 9 9 9 9\ncpu0 1 2 3 40 5 6\ncpu12 1 2 3 100 0\nintr 7\nprocs_running 3\n");
  EXPECT_TRUE(reading.idle == (decltype(reading.idle){{0, 450ms}, {12, 1s}}));
  EXPECT_EQ(reading.runnable, 3U);
}

/// A host whose clock and load are the test's to set. The engine starts on core 0.
class Polling : public testing::Test {
 protected:
  /// Plays events `gap` apart, and returns after what share of them the engine polled.
  double play(Clock::duration gap, Clock::duration time) {
    int events = 0;
    int polls = 0;
    for (const auto end = now + time; now < end; ++events) {
      now += gap;
      for (unsigned core = 0; core < busy.size(); ++core) {
        const bool used = busy[core] || (polling && core == here);
        load.idle[core] += used ? Clock::duration() : gap;
      }
      if (polling) own += busy[here] ? gap / 2 : gap;
      polling = choice.after_events(now, now, limit) > now;
      polls += polling ? 1 : 0;
    }
    return static_cast<double>(polls) / events;
  }
  /// As play(), once the choice has had time to settle.
  double settle(Clock::duration gap) {
    play(gap, 250ms);
    return play(gap, 200ms);
  }

  os::LoadReading read() {
    ++readings;
    return load;
  }
  void confine(const Cores& cores) {
    if (cores.size() == 1) here = cores[0];
    masks.push_back(cores);
  }

  Clock::time_point now{1h};
  Clock::duration limit = 50us;
  Clock::duration own{};
  std::vector<bool> busy{false, false};
  os::LoadReading load{.idle = {}, .runnable = 1};
  Cores allowed{0, 1};
  unsigned here = 0;
  int readings = 0;
  std::vector<Cores> masks;
  bool polling = false;
  detail::PollingChoice choice{{.read_load = [this] { return read(); },
                                .thread_time = [this] { return own; },
                                .current_core = [this] { return here; },
                                .allowed_cores = [this] { return allowed; },
                                .confine = [this](const Cores& cores) { confine(cores); }}};
};

TEST_F(Polling, GoesOnWhileEventsAreCloseAndLooksAtTheLoadSeldom) {
  EXPECT_EQ(settle(40us), 1);
  EXPECT_LE(readings, 5);
  EXPECT_TRUE(masks.empty());
  EXPECT_EQ(play(1ms, 100ms), 0);
  EXPECT_GT(settle(40us), 0.99);
}

TEST_F(Polling, NeverLooksAtTheLoadForRareEventsOrWithNoSpin) {
  EXPECT_EQ(settle(1ms), 0);
  limit = {};
  EXPECT_EQ(settle(40us), 0);
  EXPECT_EQ(readings, 0);
}

TEST_F(Polling, IsGivenUpWhenItKeepsMissing) { EXPECT_LT(settle(80us), 0.01); }

TEST_F(Polling, NeverBeginsWhileEveryCoreIsBusyAndStopsWhenTheyBecomeSo) {
  busy = {true, true};
  EXPECT_EQ(play(40us, 500ms), 0);
  busy = {false, false};
  EXPECT_EQ(settle(40us), 1);
  busy = {true, true};
  EXPECT_EQ(settle(40us), 0);
}

TEST_F(Polling, StopsIfItHasCrowdedTwoThreadsOnToOneCore) {
  busy = {false, true};
  EXPECT_EQ(settle(40us), 1);
  load.runnable = 3;
  EXPECT_EQ(settle(40us), 0);
}

TEST_F(Polling, RestsNowAndThenWhereItCannotTellThat) {
  busy = {false, true, false, false};
  EXPECT_NEAR(play(40us, 2300ms), 0.87, 0.05);
}

TEST_F(Polling, MovesToAnIdleCoreThatItMayUseAndDoesNotStayPinned) {
  busy = {true, false, false};
  allowed = {0};
  EXPECT_EQ(settle(40us), 0);
  allowed = {0, 2};
  EXPECT_EQ(settle(40us), 1);
  EXPECT_EQ(masks, (std::vector<Cores>{{2}, {0, 2}}));
}

TEST_F(Polling, TrustsNoOldReading) {
  EXPECT_EQ(settle(40us), 1);
  play(5s, 5s);
  EXPECT_EQ(play(40us, 90ms), 0);
}

}  // namespace
}  // namespace tailrace::test

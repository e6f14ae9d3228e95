// The root's judgement, with no process: the tests play the only host.

#include <gmock/gmock.h>

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/scratch.hpp"
#include "run/harness.hpp"
#include "run/placement.hpp"
#include "run/root/director.hpp"

namespace tailrace::runner {
namespace {

using std::chrono::seconds;
using test::channel;
using test::stock;

Topology topology_from(const std::string& text) {
  const formats::Scratch scratch;
  Mistakes mistakes;
  Topology topology = load_topology(scratch.write("t.toml", text), {}, false, mistakes);
  EXPECT_FALSE(mistakes.any()) << testing::PrintToString(mistakes.take());
  return topology;
}

/// Whether a blocked source and an idle device below it are called a deadlock after that long.
bool is_deadlock_after(seconds time, const std::string& holder, std::uint64_t in_hand,
                       const std::string& channel_keys = "") {
  const Topology topology =
      topology_from(stock("gen", "generator") + holder + channel("gen", "holder", channel_keys));
  const RunState state = place_replicas(topology, 1);
  Census census(topology, state);
  Troubles troubles(topology, census, seconds(10));
  const auto look_after = [&](std::chrono::nanoseconds running) {
    detail::Counters counters{};
    counters.running_ns.add(running.count());
    census.note({.id = {0, 0}, .counts = counters.values(), .activity = Activity::credit});
    counters.in_hand.set(in_hand);
    census.note({.id = {1, 0}, .counts = counters.values(), .activity = Activity::idle});
    return troubles.look(state);
  };
  EXPECT_TRUE(look_after({}).empty());
  const std::vector<Trouble> found = look_after(time);
  return !found.empty() && found.front().kind == std::string("deadlock");
}

TEST(Bottlenecks, ARestartBetweenTwoReadingsIsNotBlamedOnTheLink) {
  using std::chrono::milliseconds;
  const Topology topology =
      topology_from(stock("gen", "generator") + stock("work", "relay") + channel("gen", "work"));
  const RunState state = place_replicas(topology, 1);
  Census census(topology, state);
  const auto named = [&] {
    const Bottleneck found =
        find_bottleneck(topology, census, state, whole_run({}, {topology, census}));
    return found.name + " " + found.cause;
  };
  detail::Counters counters{};
  counters.running_ns.add(100'000'000);
  counters.blocked_ns.add(90'000'000);
  counters.delivery_ns.add(90'000'000);
  census.note({.id = {0, 0}, .counts = counters.values()});
  const Clock::time_point start = Clock::now();
  census.advance({1, 0}, Stage::running, start);
  EXPECT_EQ(named(), "gen link");

  census.advance({1, 0}, Stage::waiting, start + milliseconds(5));
  census.advance({1, 0}, Stage::configured, start + milliseconds(80));
  census.advance({1, 0}, Stage::running, start + milliseconds(95));
  EXPECT_EQ(named(), "work halted");
  EXPECT_EQ(census.records().at({1, 0}).outages(start + seconds(1)), milliseconds(90));
}

TEST(Deadlocks, AWaitForATimeoutIsNoneUntilThatHasPassedInVain) {
  for (const std::string& holder :
       {stock("holder", "builder", "timeout = '1min'"),
        stock("holder", "merger", "order = 'frame'; timeout = '1min'")}) {
    SCOPED_TRACE(holder);
    EXPECT_FALSE(is_deadlock_after(seconds(69), holder, 3));
    EXPECT_FALSE(is_deadlock_after(seconds(69), holder, 0, "delivery = 'at-least-once'"));
    EXPECT_TRUE(is_deadlock_after(seconds(70), holder, 3));
  }
}

TEST(Deadlocks, ABuilderThatHoldsNothingHasNoTimeoutToWaitFor) {
  const std::string builder = stock("holder", "builder", "timeout = '1min'");
  EXPECT_FALSE(is_deadlock_after(seconds(9), builder, 0));
  EXPECT_TRUE(is_deadlock_after(seconds(10), builder, 0));
}

using detail::RunStage;

/// A source and a relay, in run 1.
class NumberedRun : public testing::TestWithParam<RunStage>, private detail::Wires {
 protected:
  static constexpr ReplicaId source{0, 0};
  static constexpr ReplicaId relay{1, 0};

  void SetUp() override {
    for (const detail::Answer& answer : start_up_) {
      for (const ReplicaId id : {source, relay}) report(Said{id, answer});
    }
    report(Asked{1, {.verb = Request::start}});
    ASSERT_THAT(obey_until(), testing::ElementsAre(RunStage::start, RunStage::go));
    ASSERT_EQ(std::exchange(reply_, {}).value().output, "1\n");
  }

  void report(const Report& report) {
    tree_.report(pack(report));
    deliver();
  }
  void answer(std::uint64_t errand) {
    tree_.answer({errand});
    deliver();
  }
  void restart(ReplicaId id) {
    for (const detail::Answer& answer : start_up_) report(Said{id, answer});
  }

  /// Answers each step, up to the first of that stage or until none comes. Returns those answered.
  std::vector<RunStage> obey_until(std::optional<RunStage> stage = std::nullopt) {
    std::vector<RunStage> taken;
    while (!steps_.empty() && steps_.front().stage != stage) {
      taken.push_back(steps_.front().stage);
      answer(take_step());
    }
    return taken;
  }
  /// Returns its errand.
  std::uint64_t take_step() {
    const std::uint64_t errand = steps_.front().errand;
    steps_.pop_front();
    return errand;
  }

  std::deque<detail::RunStep> steps_;  ///< Ordered, and not yet taken.
  std::optional<Reply> reply_;

 private:
  detail::WireId dial(const detail::Contact& /*contact*/) override { return 0; }
  void send(detail::WireId /*wire*/, Bytes /*message*/) override {}
  void close(detail::WireId /*wire*/) override {}

  void deliver() {
    do {
      while (const std::optional<detail::Tree::News> news = tree_.take_news()) hear(*news);
      director_.tick();
    } while (tree_.has_news());
  }

  void hear(const detail::Tree::News& news) {
    if (news.kind == detail::Tree::News::report) return director_.hear(news);
    if (news.kind == detail::Tree::News::letter) {
      reply_ = unpack<Reply>(news.payload);
      return;
    }
    const auto decree = unpack<Decree>(news.payload);
    if (const auto* survey = std::get_if<Survey>(&decree)) tree_.answer({survey->errand});
    const auto* take = std::get_if<TakeStep>(&decree);
    if (take != nullptr && take->step.errand != 0) steps_.push_back(take->step);
  }

  Membership alone() const {
    Membership root;
    root.welcome.state = place_replicas(topology_, 1);
    return root;
  }

  const std::vector<detail::Answer> start_up_{detail::Configured{}, detail::Connected{},
                                              detail::Running{}};
  const Topology topology_ = topology_from("[runs]\n" + stock("gen", "generator") +
                                           stock("pass", "relay") + channel("gen", "pass"));
  const Membership root_ = alone();
  detail::Tree tree_{{}, *this, Clock::now()};
  Console console_;
  Director director_{topology_, {}, root_, tree_, console_, [] { return std::vector<Tally>{}; }};
};

TEST_P(NumberedRun, AStopOvertakesTheStepThatACrashLeftUnanswered) {
  using enum RunStage;
  report(Asked{2, {.verb = Request::stop}});
  obey_until(GetParam());
  ASSERT_EQ(steps_.size(), 1U);
  const std::uint64_t overtaken = take_step();

  report(Crashed{relay, "pass has crashed"});
  EXPECT_TRUE(steps_.empty());
  restart(relay);
  ASSERT_EQ(steps_.size(), 1U);
  // Its answer, however late, does not pass for that of the new step.
  answer(overtaken);
  ASSERT_EQ(steps_.size(), 1U);
  EXPECT_FALSE(reply_);

  EXPECT_THAT(obey_until(), testing::ElementsAre(halt, drain, drain, settle, close, close));
  EXPECT_EQ(reply_.value().exit_status, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, NumberedRun, testing::Values(RunStage::drain, RunStage::settle),
                         [](const auto& stage) {
                           return stage.param == RunStage::drain ? "Drain" : "Settle";
                         });

}  // namespace
}  // namespace tailrace::runner

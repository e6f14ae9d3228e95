#include <fmt/core.h>

#include <csignal>
#include <sstream>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using testing::HasSubstr;

struct Tap : RunTest {
  static std::string paced(const std::string& keys = "") {
    return stock("gen", "generator", "frames = 1e12; rate = 1000; size = 1000; " + keys);
  }
  static std::string into_store() { return store() + channel("gen", "store"); }

  Program attach(Words words) const {
    words.insert(words.begin(), {"tap", "--domain", "test"});
    return {path("."), std::move(words)};
  }
  static std::vector<Json> lines_of(const Ended& ended) {
    std::vector<Json> lines;
    std::istringstream text(ended.out);
    for (std::string line; std::getline(text, line);) lines.emplace_back(line);
    return lines;
  }
  static std::uint64_t missed(const Ended& ended) {
    return std::stoull(ended.err.substr(ended.err.rfind(", ") + 2));
  }
  static void drain(Program& program) {
    program.signal(SIGINT);
    const Ended ended = program.wait();
    EXPECT_EQ(ended.status, 0) << ended.err;
  }
  /// How many segments of shared pools the process has mapped, its own and others'.
  static std::size_t mappings(const Json& device) {
    return occurrences(read_file(fmt::format("/proc/{}/maps", device.number("pid"))), "memfd:");
  }
};

TEST_F(Tap, PrintsWhatPassesItsFilterWithProcessesAndWithThreads) {
  for (const Words& how : {Words{}, Words{"--threads"}}) {
    Program program = start(paced("replicas = 2") + into_store(), how);
    wait_until_running();
    const Ended tapped =
        attach({"gen", "--json", "--count", "6", "--every", "5", "--source", "1,3", "--hex", "4"})
            .wait();
    ASSERT_EXIT_STATUS(tapped, 0);
    EXPECT_THAT(tapped.err, HasSubstr("6 messages, "));
    drain(program);

    const std::vector<Json> lines = lines_of(tapped);
    ASSERT_EQ(lines.size(), 6U);
    for (const Json& line : lines) {
      EXPECT_EQ(line.text("device"), "gen/1");
      EXPECT_EQ(line.number("frame") % 5, 0U);
      EXPECT_EQ(line.number("bytes"), 1000U);
    }
    std::string hex;
    const auto source = static_cast<std::uint32_t>(lines[0].number("parts/0/source"));
    for (const char byte : extract(source).substr(lines[0].number("frame") * 1000, 4)) {
      hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    }
    EXPECT_EQ(lines[0].text("parts/0/hex"), hex);
    EXPECT_EQ(report().device("gen/1").number("bytes_copied"), 0U);
  }
}

TEST_F(Tap, RecordsLargePayloadsOfAPortWithNoChannelAndNeverOverwrites) {
  Program program =
      start(stock("gen", "generator", "frames = 1e12; rate = 20; sources = 1; size = '20MiB'"));
  wait_until_running();
  ASSERT_EXIT_STATUS(attach({"gen.out", "--count", "1", "--record", "tap.tlr"}).wait(), 0);
  const Ended again = attach({"gen.out", "--record", "tap.tlr"}).wait();
  EXPECT_EQ(again.status, 2);
  EXPECT_THAT(again.err, HasSubstr("already exists"));
  drain(program);
  ASSERT_EQ(frames("tap.tlr").size(), 1U);
  EXPECT_EQ(frames("tap.tlr")[0].number("bytes"), 20U << 20U);
  EXPECT_EQ(report().device("gen").number("bytes_copied"), 20U << 20U);
}

TEST_F(Tap, ShowsTheWantedPartsOfABuiltFrameAndFindsTheOnlyRun) {
  Program program = start(paced() + stock("builder", "builder") + channel("gen", "builder"));
  wait_until_running();
  const Ended tapped = tailrace({"tap", "builder", "--count=1", "--source=0", "--source=1"});
  EXPECT_THAT(tapped.out,
              testing::ContainsRegex("^builder  frame [0-9]+  source 0-1  2 parts  2000 bytes\n$"));

  Program second(path("."), {"run", "t.toml", "--domain", "second"});
  wait_until("the second run", [&] { return exists("domains/second/supervisor-taps"); });
  const Ended unsure = tailrace({"tap", "builder"});
  EXPECT_EQ(unsure.status, 2);
  EXPECT_THAT(unsure.err, HasSubstr("--domain: second, test"));
  drain(second);
  drain(program);
}

TEST_F(Tap, StoppedItHoldsNothingUpAndAccountsForEveryMessage) {
  // The pool is far smaller than what the tap's queue holds.
  Program program =
      start(custom("gen", "count", "frames = 600; size = '64KiB'; memory = '256KiB'; gate = 'go'") +
            custom("note", "note") + channel("gen", "note"));
  wait_until_running();
  Program tap = attach({"gen", "--record", "tap.tlr"});
  tap.wait_to_say("tapping gen.out");
  tap.signal(SIGSTOP);
  write("go", "");
  ASSERT_EXIT_STATUS(program.wait(), 0);
  EXPECT_EQ(report().number("lost") + report().number("dropped"), 0U);
  EXPECT_EQ(report().device("gen").number("messages_out"), 600U);
  EXPECT_EQ(occurrences(read_file(path("note.log")), " w\n"), 600U);

  tap.signal(SIGCONT);
  const Ended tapped = tap.wait();
  ASSERT_EXIT_STATUS(tapped, 0);
  EXPECT_GT(missed(tapped), 0U);
  EXPECT_EQ(frames("tap.tlr").size() + missed(tapped), 600U);
}

TEST_F(Tap, KilledItLeavesNothingBehindAndAnotherGoesOn) {
  Program program = start(paced() + into_store());
  const Json before = wait_for_messages("store", 5).device("gen");
  const std::size_t mapped = mappings(before);
  Program victim = attach({"gen", "--record", "victim.tlr"});
  Program survivor = attach({"gen", "--record", "survivor.tlr"});
  victim.wait_to_say("tapping");
  survivor.wait_to_say("tapping");
  victim.signal(SIGKILL);
  victim.wait();
  const std::size_t recorded = read_file(path("survivor.tlr")).size();
  wait_until("more samples",
             [&] { return read_file(path("survivor.tlr")).size() > recorded + 9999; });
  EXPECT_GT(mappings(before), mapped);
  drain(survivor);
  EXPECT_FALSE(frames("survivor.tlr").empty());

  wait_for_status("the tap's node to go", [&](const Json& now) {
    return now.device("gen").number("sockets") == before.number("sockets") &&
           mappings(before) == mapped;
  });
  drain(program);
  EXPECT_EQ(report().number("lost") + report().number("dropped"), 0U);
}

TEST_F(Tap, FollowsOneReplicaThroughItsRestart) {
  Program program =
      start(paced("replicas = 2; sources = 2; restart = 'on-failure'") + into_store());
  const Json running = wait_until_running();
  Program tap = attach({"gen/1.out", "--record", "tap.tlr"});
  tap.wait_to_say("tapping gen/1.out");
  ::kill(static_cast<int>(running.device("gen/1").number("pid")), SIGKILL);
  program.wait_to_say("restarting it");
  wait_until_running();
  // More than the first life can have left in the tap's queue.
  const std::size_t earlier = status().device("gen/1").number("messages_out");
  wait_until("samples of the second life",
             [&] { return read_file(path("tap.tlr")).size() > (earlier + 5) * 1200; });
  drain(program);
  ASSERT_EXIT_STATUS(tap.wait(), 0);
  EXPECT_GT(frames("tap.tlr").back().number("frame"), earlier);
  EXPECT_EQ(frames("tap.tlr").back().dump("sources"), "[1]");
}

TEST_F(Tap, EndsWhenItsSupervisorIsKilled) {
  Program program = start(paced() + into_store());
  const Json running = wait_until_running();
  Program tap = attach({"gen", "--kind", "9"});
  tap.wait_to_say("tapping");
  program.signal(SIGKILL);
  program.wait();
  const Ended tapped = tap.wait();
  EXPECT_EQ(tapped.out, "");
  EXPECT_THAT(tapped.err, HasSubstr("0 messages, and the run did not say"));
  wait_until("the orphans to end",
             [&] { return !is_alive(static_cast<int>(running.device("store").number("pid"))); });
}

TEST_F(Tap, RefusesWhatItCannotTap) {
  const auto refusal = [&](const Words& words) {
    const Ended ended = attach(words).wait();
    EXPECT_EQ(ended.status, 2) << ended.err;
    return ended.err;
  };
  EXPECT_THAT(refusal({"gen"}), HasSubstr("no run in the domain 'test'"));
  EXPECT_THAT(tailrace({"tap", "gen"}).err, HasSubstr("no live run"));
  Program program = start(paced("replicas = 2") + into_store());
  wait_until_running();
  EXPECT_THAT(refusal({"gne", "--record", "tap.tlr"}), HasSubstr("did you mean 'gen'?"));
  EXPECT_FALSE(exists("tap.tlr"));
  EXPECT_THAT(refusal({"gen.outt"}), HasSubstr("did you mean 'out'?"));
  EXPECT_THAT(refusal({"gen/2"}), HasSubstr("has 2, counted from 0"));
  EXPECT_THAT(refusal({"store"}), HasSubstr("has no output"));
  EXPECT_THAT(refusal({"gen", "--every", "0"}), HasSubstr("1 or more"));
  EXPECT_THAT(refusal({"gen", "--kind", "70000"}), HasSubstr("--kind"));
  EXPECT_THAT(refusal({"gen", "--json", "--record", "tap.tlr"}), HasSubstr("excludes"));
  drain(program);
}

}  // namespace
}  // namespace tailrace::test

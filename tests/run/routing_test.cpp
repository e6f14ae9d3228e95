// Filters, dropping the oldest and compression, as a topology's channels ask for them.

#include <csignal>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using Routing = RunTest;

/// As in "0:[0,1] 5:[0,1] ".
std::string outline(const std::vector<Json>& frames) {
  std::string text;
  for (const Json& frame : frames) text += frame.dump("frame") + ":" + frame.dump("sources") + " ";
  return text;
}

/// Records of a kibibyte that compress well: a source, a frame id and then filler.
std::string dull_records(char sources, char frames) {
  std::string bytes;
  for (char frame = 0; frame < frames; ++frame) {
    for (char source = 0; source < sources; ++source) {
      bytes += std::string{source, frame} + std::string(1022, frame);
    }
  }
  return bytes;
}

std::string dull_source() {
  return stock("in", "file-source",
               "path = 'in.raw'; format = 'records'; record_size = 1024; "
               "source = { offset = 0, type = 'u8' }; frame = { offset = 1, type = 'u8' }");
}

TEST_F(Routing, AFilterOnAnyPatternNarrowsABuildersSourcesAndLosesNothing) {
  for (const std::string terms :
       {"pattern = 'push'", "pattern = 'by-frame'; delivery = 'at-least-once'",
        "pattern = 'publish'", "pattern = 'publish'; delivery = 'at-least-once'"}) {
    const Ended ended =
        run(stock("gen", "generator", "frames = 12; size = 1000; replicas = 2") +
            stock("pass", "relay") + stock("builder", "builder", "timeout = '1h'") + store() +
            channel("gen", "pass", "filter = { sources = [0, 1, 3] }") +
            channel("pass", "builder", terms + "; filter = { sources = [1, 2, 3], every = 5 }") +
            channel("builder", "store"));
    ASSERT_EXIT_STATUS(ended, 0);
    EXPECT_EQ(outline(frames()), "0:[1,3] 5:[1,3] 10:[1,3] ") << terms;
    EXPECT_EQ(report().number("frames/complete"), 3U);
    EXPECT_EQ(report().number("lost") + report().number("dropped"), 0U);
    EXPECT_EQ(report().device("builder").number("messages_in"), 6U);
  }
}

TEST_F(Routing, SubscribersOfOnePortEachHaveTheirOwnFilter) {
  const auto subscriber = [](const std::string& name, const std::string& filter) {
    return stock(name, "file-sink", "path = '" + name + ".tlr'") +
           channel("builder", name, "pattern = 'publish'; filter = { " + filter + " }");
  };
  const Ended ended =
      run(stock("gen", "generator", "frames = 3; sources = 2; size = 1000") +
          stock("builder", "builder", "sources = [0, 1, 7]") + channel("gen", "builder") +
          subscriber("whole", "flags = 'built', without_flags = ['missing', 'late', 0x10000]") +
          subscriber("gaps", "flags = ['missing', 4]") +
          subscriber("one", "sources = 1, kinds = [0]") + subscriber("none", "kinds = [2]"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().device("whole").number("bytes_in"), 6000U);
  EXPECT_EQ(frames("whole.tlr").at(0).dump("missing"), "[]");
  EXPECT_EQ(report().device("gaps").number("bytes_in"), 0U);
  EXPECT_EQ(frames("gaps.tlr").at(2).dump("missing"), "[7]");
  EXPECT_EQ(outline(frames("one.tlr")), "0:[1] 1:[1] 2:[1] ");
  EXPECT_EQ(report().device("none").number("messages_in"), 0U);
}

TEST_F(Routing, ABuilderDoesNotWaitOnAStalledPathForFramesThatWereFilteredOut) {
  // The builder holds all of the generator's memory, and source 1 comes through two forwarders.
  const Ended ended =
      run(stock("gen", "generator", "frames = 12; sources = 2; size = '64KiB'; memory = '256KiB'") +
          stock("pass", "relay") + stock("on", "relay") +
          stock("builder", "builder", "timeout = '20ms'") + store() +
          channel("gen", "builder", "pattern = 'publish'; filter = { sources = 0 }") +
          channel("gen", "pass", "pattern = 'publish'; filter = { sources = 1, every = 100 }") +
          channel("pass", "on") + channel("on", "builder") + channel("builder", "store"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(frames().size(), 12U);
}

TEST_F(Routing, ADeviceCanAskWhatItsPortsWant) {
  const Ended ended =
      run(custom("lazy", "lazy") + store() + stock("side", "file-sink", "path = 'side.tlr'") +
          channel("lazy", "store", "filter = { every = 4 }") +
          channel("lazy.side", "side", "pattern = 'publish'; filter = { every = 5 }"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(outline(frames()), "0:[0] 4:[0] 8:[0] ");
  EXPECT_EQ(outline(frames("side.tlr")), "0:[0] 5:[0] ");
  EXPECT_EQ(report().device("lazy").number("messages_out"), 5U);
}

TEST_F(Routing, AFilterOutlastsItsReceiversCrash) {
  const Ended ended =
      run(stock("gen", "generator", "frames = 40; sources = 1; size = 1000") +
          custom("frail", "crash",
                 "frame = 20; how = 'abort'; tally = 'tally'; times = 1; restart = 'on-failure'") +
          store() + channel("gen", "frail", "delivery = 'at-least-once'; filter = { every = 10 }") +
          channel("frail", "store", "delivery = 'at-least-once'"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().number("restarts"), 1U);
  EXPECT_EQ(outline(frames()), "0:[0] 10:[0] 20:[0] 30:[0] ");
}

TEST_F(Routing, AStoppedDropOldestSubscriberHoldsNothingUpAndEndsWithTheNewest) {
  Program program =
      start(stock("gen", "generator", "frames = 1e12; sources = 1; size = 1000; rate = 5000") +
            store() + stock("slow", "file-sink", "path = 'slow.tlr'") +
            channel("gen", "store", "pattern = 'publish'") +
            channel("gen", "slow", "pattern = 'publish'; overflow = 'drop-oldest'; window = 4000"));
  const auto slow = static_cast<int>(wait_until_running().device("slow").number("pid"));
  ::kill(slow, SIGSTOP);
  wait_for_messages("store", 100);
  program.signal(SIGINT);
  program.wait_to_say("drain");
  ::kill(slow, SIGCONT);
  const Ended ended = program.wait();
  ASSERT_EXIT_STATUS(ended, 0);
  const std::vector<Json> all = frames();
  const std::vector<Json> some = frames("slow.tlr");
  EXPECT_EQ(some.back().number("frame"), all.back().number("frame"));
  EXPECT_GE(report().number("dropped"), 90U);
  EXPECT_EQ(some.size() + report().number("dropped"), all.size());
}

TEST_F(Routing, CompressedChannelsAreUnseenByTheDevicesOnThem) {
  write("in.raw", dull_records(2, 50));
  const auto topology = [](const std::string& terms) {
    return dull_source() + stock("builder", "builder", "memory = '8KiB'; timeout = '20s'") +
           stock("pass", "relay", "memory = '4KiB'") + store() + channel("in", "builder", terms) +
           channel("builder", "pass", terms) + channel("pass", "store");
  };
  ASSERT_EXIT_STATUS(run(topology("compress = 'none'")), 0);
  const std::string expected = extract(0) + extract(1);
  const auto bytes_beside_topology = [&] {
    return read_file(path("out.tlr")).size() - read_file(path("t.toml")).size();
  };
  const std::size_t size = bytes_beside_topology();
  for (const Words& more : {Words{}, Words{"--threads"}}) {
    for (const std::string terms :
         {"compress = 'zstd'; level = -3", "compress = 'lz4'; delivery = 'at-least-once'"}) {
      const Ended ended = run(topology(terms), more);
      ASSERT_EXIT_STATUS(ended, 0);
      EXPECT_EQ(report().number("frames/complete"), 50U);
      EXPECT_EQ(report().device("builder").number("bytes_in"), expected.size());
      EXPECT_TRUE(extract(0) + extract(1) == expected);
      EXPECT_EQ(bytes_beside_topology(), size);
    }
  }
}

TEST_F(Routing, AMessageThatDecodesToMoreThanADevicesMemoryFailsItAndIsLost) {
  write("in.raw", dull_records(1, 1));
  const Ended ended =
      run(dull_source() + store("memory = 512") + channel("in", "store", "compress = 'zstd'"));
  ASSERT_EXIT_STATUS(ended, 1);
  EXPECT_THAT(ended.err, testing::HasSubstr("cannot fit in the pool of 'store'"));
  EXPECT_EQ(report().number("lost"), 1U);
}

TEST_F(Routing, EachMistakeIsToldOnceWithItsLine) {
  // The keys begin on line 11.
  const std::string start =
      stock("gen", "generator") + stock("a", "relay") + stock("b", "file-sink", "path = 'b.tlr'");
  const std::string publish = "pattern = 'publish'; ";
  std::string too_many = "filter.sources = [";
  for (int i = 0; i < 1025; ++i) too_many += "1, ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"filter = 3", "11: 'filter': expected a table"},
      {"filter = { source = [1] }", "11: unknown key 'filter.source'.*mean 'filter.sources'"},
      {"filter = { sources = [] }", "11: .*empty"},
      {"filter = { sources = [-1] }", "11: 'filter.sources': "},
      {too_many + "]", "11: .*1024 entries"},
      {"filter.every = 1; filter.kinds = [65536]", "12: 'filter.kinds': .*65535"},
      {"filter = { every = 0 }", "11: 'filter.every': .*from 1"},
      {"filter = { flags = 'lat' }", "11: .*unknown flag 'lat'; did you mean 'late'"},
      {"filter = { flags = 'late', without_flags = 2 }", "11: .*both set and clear"},
      {"compress = 'zsdt'; level = 3", "11: unknown compress 'zsdt'; did you mean 'zstd'"},
      {"compress = 'lz4'; level = 13", "12: 'level': lz4 has levels from 1 to 12"},
      {"level = 3", "11: 'level': it needs a codec"},
      {"overflow = 'drop-oldest'", "11: .*publish"},
      {publish + "delivery = 'at-least-once'; overflow = 'drop-oldest'", "13: .*cannot drop"},
  };
  for (const auto& [keys, expected] : cases) {
    const Ended ended = check(start + channel("gen", "a", keys) + channel("a", "b"));
    EXPECT_EQ(ended.status, 2) << expected;
    EXPECT_THAT(ended.err, testing::ContainsRegex("t.toml:" + expected));
    EXPECT_EQ(occurrences(ended.err, "t.toml:"), 1U) << ended.err;
  }
  const Ended ended = check(start + channel("gen", "a", publish + "compress = 'lz4'") +
                            channel("gen", "b", "pattern = 'publish'"));
  EXPECT_THAT(ended.err, testing::ContainsRegex("t.toml:15: .*must agree on 'compress'"));
}

}  // namespace
}  // namespace tailrace::test

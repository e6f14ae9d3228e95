#include <sys/stat.h>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using Topology = RunTest;
using Usage = RunTest;

// Lines 1 and 2, 3 and 4, and 5 to 7.
const std::string source = stock("gen", "generator");
const std::string relay = stock("pass", "relay");
const std::string wire = channel("gen", "pass");

TEST_F(Topology, EachMistakeIsToldOnceWithItsLineAndTheNearestWord) {
  const std::string both = source + relay;
  const std::string three = both + stock("more", "relay");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "1: there is no device"},
      {source + "frames = = 3\n", "3: not valid TOML"},
      {source + source, "3: not valid TOML"},
      {"[devices.gen]\ntype = 'generator'\n", "1: unknown key 'devices'.*mean 'device'"},
      {"[[device]]\ntype = 'generator'\n", "1: each device is a table"},
      {both + "[channel]\nfrom = 'gen'\n", "5: .*double brackets"},
      {stock("gen", "genrator"), "2: unknown type 'genrator'; did you mean 'generator'"},
      {"[device.gen]\ntpye = 'generator'\n", "2: unknown key 'tpye'; did you mean 'type'"},
      {"[device.gen]\nframes = 3\n", "1: .*needs a 'type'"},
      {source + "command = ['true']\n", "3: .*not both"},
      {stock("'<b>x</b>'", "generator"), "1: '<b>x</b>' cannot name a device"},
      {stock(R"("a\u001b[2J")", "generator"), R"(1: 'a\\x1b)"},
      {stock(std::string(65, 'a'), "generator"), "1: .*up to 64"},
      {source + "frmes = 3\n", "3: unknown key 'frmes'.*mean 'frames'"},
      {source + "replica = 3\n", "3: unknown key 'replica'.*mean 'replicas'"},
      {source + "replicas = 0\n", "3: .*from 1 to 1024"},
      {source + "replicas = 1000000\n", "3: .*from 1 to 1024"},
      {source + "replicas = [2]\n", "3: .*not a list"},
      {source + "frames = [[1]]\n", "3: .*only strings"},
      {source + "memory = 'lots'\n", "3: .*expected a size"},
      {source + "size = '64 KiBs'\n", "3: .*expected a size"},
      {source + "restart = 'on_failure'\n", "3: .*mean 'on-failure'"},
      {source + "start_timeout = 5\n", "3: .*unit"},
      {source + "hosts = [0, -1]\n", "3: 'hosts': .*65535"},
      {source + "pin = { cores = [\"a\"] }\n", "3: 'pin.cores'"},
      {stock("in", "file-source", "format = 'rdh'; path = 'no.raw'"), "4: .*no.raw"},
      {stock("in", "file-source", "format = 'rdh'"), "1: .*path"},
      {stock("in", "file-source", "format = 'rdh'; pth = 't.toml'"), "4: .*mean 'path'"},
      {"[device.mine]\ncommand = ['./absent']\n", "2: .*no program .*absent"},
      {"[device.mine]\ncommand = ['./t.toml']\n", "2: .*not an executable"},
      {"[device.mine]\ncommand = 'no-such-program -v'\n", "2: .*in PATH.*as a list"},
      {"[device.mine]\ncommand = []\n", "2: .*empty"},
      {both, "3: no channel leads to device 'pass'"},
      {both + channel("gen", "pas"), "7: unknown device 'pas'; did you mean 'pass'"},
      {both + channel("gen.otu", "pass"), "6: .*port 'otu'; did you mean 'out'"},
      {both + channel("gen", "pass.inn"), "7: .*port 'inn'; did you mean 'in'"},
      {both + "[[channel]]\nform = 'gen'\nto = 'pass'\n", "6: unknown key 'form'.*mean 'from'"},
      {both + "[[channel]]\nfrom = 'gen'\n", "5: .*needs a 'to'"},
      {both + wire + "pattern = 'by_frame'\n", "8: .*mean 'by-frame'"},
      {both + wire + "delivery = 'exactly-once'\n", "8: unknown delivery"},
      {both + wire + "window = 0\n", "8: .*above zero"},
      {both + wire + "overflow = 'drop-newest'\n", "8: .*publish"},
      {both + wire + "pattern = 'publish'\ndelivery = 'at-least-once'\noverflow = 'drop-newest'\n",
       "10: .*cannot drop"},
      {both + wire + wire, "10: duplicate channel.*line 7"},
      {both + wire + channel("pass", "pass"), "10: .*cycle"},
      {three + wire + channel("pass", "more") + channel("more", "pass"), "15: .*cycle"},
      {three + wire + channel("gen", "more"), "12: .*already has a channel"},
      {three + channel("gen", "['pass', 'more']"), "9: .*list needs"},
      {three + channel("gen", "pass", "pattern = 'publish'; delivery = 'at-least-once'") +
           channel("gen", "more", "pattern = 'publish'"),
       "14: .*agree on 'delivery'"},
      {source + stock("two", "generator") + channel("gen", "two"), "7: .*'two' has no input"},
      {source + stock("pass", "builder", "replicas = 2") + wire, "8: .*by-frame"},
      {stock("in", "file-source", "format = 'rdh'; path = './out.tlr'") + store() +
           channel("in", "store"),
       "7: .*which device 'in' reads"},
      {stock("in", "file-source", "format = 'rdh'; path = '1.raw'") +
           stock("store", "file-sink", "path = '{replica}.raw'; replicas = 2; overwrite = true") +
           channel("in", "store"),
       "7: .*which device 'in' reads"},
      {source + store() + stock("too", "file-sink", "path = 'out.tlr'; overwrite = true") +
           channel("gen", "['store', 'too']", "pattern = 'publish'"),
       "9: .*also writes"}};
  write("out.tlr", "precious");
  write("1.raw", "precious");
  for (const auto& [topology, expected] : cases) {
    SCOPED_TRACE(topology);
    const Ended checked = check(topology);
    EXPECT_EQ(checked.status, 2);
    EXPECT_THAT(checked.err, ContainsRegex("t.toml:" + expected));
    EXPECT_EQ(occurrences(checked.err, "\n") - occurrences(checked.err, ": warning: "), 1U)
        << checked.err;
  }
}

TEST_F(Topology, TooManyDevicesOrChannelsAreRefusedAtTheFirstTooMany) {
  std::string devices;
  for (int i = 0; i <= 4096; ++i) devices += stock("d" + std::to_string(i), "relay");
  Ended ended = check(devices);
  ASSERT_EXIT_STATUS(ended, 2);
  EXPECT_THAT(ended.err, testing::StartsWith("t.toml:8193: a topology has at most 4096 devices"));

  // Each of 91 sources publishes to each of 91 relays.
  std::string mesh, relays;
  for (int i = 0; i < 91; ++i) relays += "'r" + std::to_string(i) + "', ";
  for (int i = 0; i < 91; ++i) {
    const std::string n = std::to_string(i);
    mesh += stock("s" + n, "generator") + stock("r" + n, "relay") + "[[channel]]\nfrom = 's" + n +
            "'\npattern = 'publish'\nto = [" + relays + "]\n";
  }
  ended = check(mesh);
  ASSERT_EXIT_STATUS(ended, 2);
  EXPECT_THAT(ended.err, testing::StartsWith("t.toml:725: a topology has at most 8192 channels"));
}

TEST_F(Topology, AllMistakesComeAtOnceAndNothingStarts) {
  const Ended ended = run(stock("gen", "generator", "size = 'big'; frames = -1; sede = 1") +
                          store() + channel("gen", "store", "pattern = 'psuh'"));
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.err, ContainsRegex("t.toml:3: .*t.toml:4: .*t.toml:5: .*t.toml:13: "));
  EXPECT_FALSE(exists("out.tlr"));
}

TEST_F(Topology, AMisspeltRequiredKeyHidesNoOtherMistake) {
  const Ended ended =
      check(stock("in", "file-source", "formt = 'rdh'; pth = 't.toml'; replica = 2"));
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.err, ContainsRegex(":3: .*'format'.*:4: .*'path'.*:5: .*'replicas'"));
}

TEST_F(Topology, WindowsTextAndEverySpellingOfASizeWork) {
  for (const std::string size : {"'64KiB'", "'64 kib'", "65536", "65_536", "'65536'"}) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char letter :
         stock("gen", "Generator", "frames = 1; sources = 1; hosts = [0]; size = " + size) +
             store() + channel("gen", "store", "window = " + size)) {
      saved += letter == '\n' ? "\r\n" : std::string(1, letter);
    }
    const Ended ended = run(saved);
    ASSERT_EXIT_STATUS(ended, 0);
    EXPECT_EQ(report().device("store").number("bytes_in"), 65536U) << size;
  }
}

TEST_F(Topology, AnUnconnectedOutputIsAWarningAndIsCounted) {
  const Ended ended = run(stock("gen", "generator", "frames = 5; sources = 2"));
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_THAT(ended.err, HasSubstr("t.toml:1: warning: no channel leaves 'gen.out'"));
  EXPECT_EQ(report().device("gen").number("unconnected"), 10U);
}

TEST_F(Topology, SetOverridesKeysAndPathsStayRelativeToTheFile) {
  write("sub/t.toml", source + store() + channel("gen", "store"));
  const Ended ended =
      tailrace({"run", "--set", "gen.frames=3", "sub/t.toml", "--set", "gen.size=1KiB", "--set",
                "gen.replicas=2", "--set", "store.path=a,b=\xff.tlr", "--report", "report.json"});
  ASSERT_EXIT_STATUS(ended, 0);
  EXPECT_EQ(report().device("gen/1").number("bytes_out"), 3U * 2 * 1024);
  EXPECT_EQ(frames("sub/a,b=\xff.tlr").size(), 3U);
}

TEST_F(Topology, AMistakeInSetNamesTheFlag) {
  const Ended ended = check(source, {"--set", "gne.frames=1", "--set", "gen.frmes=[1, 2]", "--set",
                                     "gen.rate=fast", "--set", "frames"});
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.err, HasSubstr("--set gne.frames=1: unknown device 'gne'; did you mean 'gen'"));
  EXPECT_THAT(ended.err, HasSubstr("--set gen.frmes=[1, 2]: unknown key 'frmes'"));
  EXPECT_THAT(ended.err, ContainsRegex("--set gen.rate=fast: .*expected a number"));
  EXPECT_THAT(ended.err, HasSubstr("--set frames: expected DEVICE.KEY=VALUE"));
}

TEST_F(Topology, CheckStartsNoProgram) {
  write("mine", "#!/bin/sh\ntouch started\n");
  ::chmod(path("mine").c_str(), 0700);
  const std::string topology = "[device.mine]\ncommand = ['./mine']\n";
  EXPECT_EQ(check(topology).status, 0);
  EXPECT_THAT(check("[device.mine]\ncommand = ['./mien']\n").err, HasSubstr("did you mean 'mine'"));
  EXPECT_FALSE(exists("started"));

  const Ended ended = run(topology);
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("must call tailrace::run()"));
  EXPECT_TRUE(exists("started"));
}

TEST_F(Topology, AFileThatIsNoProgramIsBadInput) {
  write("mine", "plain text");
  ::chmod(path("mine").c_str(), 0700);
  const Ended ended = run("[device.mine]\ncommand = ['./mine']\nrestart = 'on-failure'\n");
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.err, ContainsRegex("t.toml:2: .*cannot start './mine'"));
}

TEST_F(Topology, MistakesInUsersDevicesAreFoundBeforeAnyConnects) {
  const Ended ended = run(custom("count", "count", "frames = 'many'; replicas = 2") +
                          custom("split", "split", "picks = [1]; pics = 2") + store() +
                          channel("count", "split") + channel("split.piked", "store"));
  EXPECT_EQ(ended.status, 2);
  EXPECT_EQ(occurrences(ended.err, "t.toml:3: device 'count'"), 1U) << ended.err;
  EXPECT_THAT(ended.err, ContainsRegex("t.toml:8: unknown key 'pics'.*mean 'picks'"));
  EXPECT_THAT(ended.err, ContainsRegex("t.toml:17: .*port 'piked'; did you mean 'picked'"));
  EXPECT_FALSE(exists("out.tlr"));
}

TEST_F(Topology, ABuilderMustLearnItsSources) {
  const std::string topology = stock("builder", "builder") + relay + store() +
                               custom("count", "count", "frames = 2; announce = false") +
                               channel("count", "pass") + channel("pass", "builder") +
                               channel("builder", "store");
  const Ended ended = run(topology);
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.err, ContainsRegex("t.toml:1: .*'count' announced no.*`sources`.*announce"));
  for (const char* remedy : {"builder.sources=[0]", "count.announce=true"}) {
    const Ended mended = run(topology, {"--set", remedy});
    ASSERT_EXIT_STATUS(mended, 0);
    EXPECT_EQ(report().number("frames/complete"), 2U);
  }
}

TEST_F(Topology, ThreadsRefuseAUsersProgram) {
  const Ended ended = run(custom("count", "count", "frames = 1"), {"--threads"});
  EXPECT_EQ(ended.status, 2);
  EXPECT_THAT(ended.err, HasSubstr("t.toml:2: --threads runs only stock devices"));
}

TEST_F(Usage, BadUsageExitsWithTwoAndSaysWhy) {
  write("t.toml", source + store() + channel("gen", "store"));
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "Usage"},
      {{"rnu", "t.toml"}, "did you mean 'run'"},
      {{"run"}, "TOPOLOGY"},
      {{"run", "t.toml", "--thread"}, "did you mean '--threads'"},
      {{"run", "absent.toml"}, "cannot read 'absent.toml'"},
      {{"check", "."}, "directory"},
      {{"run", "t.toml", "--domain", "../up"}, "cannot name a domain"},
      {{"run", "t.toml", "--report", "no/such/report.json"}, "cannot write the report"},
      {{"run", "t.toml", "--report", "t.toml"}, "topology file"},
      {{"run", "t.toml", "--report", "out.tlr"}, "'store' uses that file"},
      {{"status", "--domain", "nobody"}, "no run in the domain 'nobody'"},
      {{"inspect", "t.toml"}, "t.toml"},
      {{"extract", "out.tlr", "--source", "-1"}, "--source"},
      {{"device", "relay", "pass"}, "started by `tailrace run`"}};
  for (const auto& [arguments, expected] : cases) {
    const Ended ended = tailrace(arguments);
    EXPECT_EQ(ended.status, 2) << expected;
    EXPECT_THAT(ended.err, HasSubstr(expected));
  }
  EXPECT_FALSE(exists("out.tlr"));
}

TEST_F(Usage, HelpAndVersionGoToStandardOutput) {
  const Ended help = tailrace({"run", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, HasSubstr("--set DEVICE.KEY=VALUE"));
  EXPECT_THAT(tailrace({"--help"}).out, Not(HasSubstr("--set")));
  EXPECT_THAT(tailrace({"--version"}).out, ContainsRegex("^tailrace [0-9]+\\.[0-9]+\\.[0-9]+\n$"));
}

}  // namespace
}  // namespace tailrace::test

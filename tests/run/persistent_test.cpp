#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

class PersistentRun : public RunTest {
 protected:
  static std::string endless_source() {
    return stock("gen", "generator", "frames = 1e12; sources = 1; rate = 1000; size = 500");
  }

  Ended command(Words words) const {
    words.insert(words.begin(), "persistent");
    words.insert(words.end(), {"--domain", "test"});
    return tailrace(words);
  }

  void expect_refusal(const Words& words, const std::string& why) const {
    const Ended ended = command(words);
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.err, testing::HasSubstr(why));
  }

  void wait_for_log(const std::string& text) const {
    wait_until("the log to say " + text, [&] { return read_file(path("log")) == text; });
  }

  static std::size_t buffers_open(std::uint64_t pid, const std::string& name) {
    std::size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
      std::error_code closed;
      count += occurrences(std::filesystem::read_symlink(entry, closed), "persistent-" + name);
    }
    return count;
  }

  void drain(Program& program) const {
    program.signal(SIGTERM);
    const Ended ended = program.wait();
    ASSERT_EXIT_STATUS(ended, 0);
    EXPECT_FALSE(exists("domains/test"));
  }
};

TEST_F(PersistentRun, TheSupervisorKeepsADeadDevicesBufferForRestartedOnes) {
  const std::string restart = "restart = 'on-failure'";
  const std::string reliably = "delivery = 'at-least-once'";
  Program program = start(custom("calibrate", "calibrate", restart) + endless_source() +
                          custom("apply", "apply", "log = 'log'; " + restart) + store() +
                          channel("gen", "apply", reliably) + channel("apply", "store", reliably));
  wait_for_log("1:7 ");
  const Json before = wait_for_status("the publisher to end", [](const Json& now) {
    return now.device("calibrate").text("state") == "finished";
  });
  ::kill(static_cast<int>(before.device("apply").number("pid")), SIGKILL);
  wait_for_log("1:7 1:7 ");

  write("next", std::string(1000, '\x09'));
  EXPECT_EQ(command({"put", "unused", "next"}).out, "1\n");
  EXPECT_EQ(command({"put", "gains", "next"}).out, "2\n");
  wait_for_log("1:7 1:7 2:9 ");
  const Json now = wait_for_messages("store", 5);
  EXPECT_EQ(buffers_open(now.number("pid"), "unused"), 1U);
  EXPECT_EQ(buffers_open(now.device("apply").number("pid"), "unused"), 0U);
  EXPECT_EQ(buffers_open(now.device("gen").number("pid"), ""), 0U);

  drain(program);
  EXPECT_EQ(report().device("apply").number("bytes_copied"), 0U);
  const std::string recorded = extract(0);
  EXPECT_TRUE(recorded.starts_with(std::string(1000, '\x07')));
  EXPECT_TRUE(recorded.ends_with(std::string(1000, '\x09')));
}

TEST_F(PersistentRun, TheCommandPutsListsGetsAndRemoves) {
  const std::string geometry("bytes\0of any kind\n", 18);
  write("geometry.bin", geometry);
  write("empty.bin", "");
  for (const Words& flags : {Words{}, Words{"--threads"}}) {
    Program program = start(endless_source() + store() + channel("gen", "store"), flags);
    wait_until_running();
    EXPECT_EQ(Json(command({"list", "--json"}).out).dump("buffers"), "[]");
    EXPECT_EQ(command({"put", "geometry", "empty.bin"}).out, "1\n");
    const Ended empty = command({"get", "geometry"});
    EXPECT_EQ(empty.status, 0);
    EXPECT_EQ(empty.out, "");
    EXPECT_EQ(command({"put", "geometry", "geometry.bin"}).out, "2\n");
    EXPECT_EQ(command({"get", "geometry"}).out, geometry);
    EXPECT_EQ(Json(command({"list", "--json"}).out).dump("buffers"),
              R"([{"bytes":18,"name":"geometry","type":0,"version":2}])");
    EXPECT_THAT(command({"list"}).out, testing::ContainsRegex("geometry +2 +18 "));
    expect_refusal({"put", "geometry", "absent.bin"}, "absent.bin");
    EXPECT_EQ(command({"remove", "geometry"}).status, 0);
    expect_refusal({"remove", "geometry"}, "no persistent buffer 'geometry'");
    expect_refusal({"get", "geometry"}, "no persistent buffer 'geometry'");
    drain(program);
  }
}

TEST_F(PersistentRun, TheCommandSaysWhatIsWrong) {
  expect_refusal({"list"}, "no run and no node in the domain 'test'");
  expect_refusal({"lst"}, "did you mean 'list'");
  expect_refusal({"put", "geometry"}, "usage: tailrace persistent put NAME FILE");
  expect_refusal({"get", "a/b"}, "cannot name a persistent buffer");
  EXPECT_FALSE(exists("domains/test"));
}

}  // namespace
}  // namespace tailrace::test

#include "os/pinning.hpp"

#include <filesystem>
#include <fstream>

#include "fixtures.hpp"
#include "os/events.hpp"
#include "os/process.hpp"

namespace tailrace::test {
namespace {

/// `task` is a directory of /proc.
os::Cores cores_in(const std::string& task) {
  std::ifstream status(task + "/status");
  std::string word;
  while (status >> word && word != "Cpus_allowed_list:") {
  }
  status >> word;
  return os::parse_ranges(word);
}

std::string memory_policy_in(const std::string& task) {
  std::string address;
  std::string policy;
  std::ifstream(task + "/numa_maps") >> address >> policy;
  return policy;
}

class Pinning : public Sandbox {
 protected:
  const std::string self = "/proc/thread-self";
  const os::Cores all = cores_in(self);
  const std::string policy = memory_policy_in(self);

  void TearDown() override {
    EXPECT_EQ(cores_in(self), all);
    EXPECT_EQ(memory_policy_in(self), policy);
    Sandbox::TearDown();
  }
};

TEST_F(Pinning, AProcessStartedMeanwhileKeepsItsCoresAndItsNode) {
  if (policy.empty()) GTEST_SKIP() << "this kernel has no NUMA";
  const os::Bell bell;
  std::optional<os::Process> child;
  {
    const os::Pinned pinned({.cores = {all.back()}, .numa = {0}});
    child.emplace("/bin/sleep", std::vector<std::string>{"sleep", "100"}, bell.descriptor(),
                  "BELL");
  }
  const std::string task = "/proc/" + std::to_string(child->id());
  EXPECT_EQ(cores_in(task), os::Cores{all.back()});
  EXPECT_TRUE(eventually([&] { return memory_policy_in(task) == "bind:0"; }));
}

TEST_F(Pinning, ANodeAloneStandsForThoseOfItsCoresThatAreAllowed) {
  if (policy.empty()) GTEST_SKIP() << "this kernel has no NUMA";
  os::Cores expected = all;
  std::erase_if(expected, [](unsigned core) {
    return !std::filesystem::exists("/sys/devices/system/node/node0/cpu" + std::to_string(core));
  });
  const os::Pinned node({.cores = {}, .numa = {0}});
  ASSERT_EQ(cores_in(self), expected);
  {
    const os::Pinned core({.cores = {expected.back()}, .numa = {}});
    const os::Pinned again({.cores = {}, .numa = {0}});
    EXPECT_EQ(cores_in(self), os::Cores{expected.back()});
  }
  EXPECT_EQ(memory_policy_in(self), "bind:0");
}

TEST_F(Pinning, WhatIsImpossibleIsRefusedWithWhatIsOnOffer) {
  const auto refusal = [](const os::Pinning& pinning) -> std::string {
    try {
      const os::Pinned pinned(pinning);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(refusal({}), "");
  EXPECT_THAT(refusal({{all[0]}, {0, 5000}}),
              HasSubstr("NUMA node 5000: this process may use only node"));
  EXPECT_THAT(refusal({{all[0], 100000}, {0}}), HasSubstr(" " + os::format_ranges(all)));
  const os::Pinned pinned({.cores = {all[0]}, .numa = {}});
  EXPECT_THAT(refusal({{all[0] + 1}, {}}), HasSubstr("only core " + std::to_string(all[0])));
}

TEST_F(Pinning, TheLibrarysThreadsStayWithinTheCoresOfAPinnedProcess) {
  ASSERT_TRUE(eventually([] { return threads_named("tailrace-worker").empty(); }));
  const os::Pinned pinned({.cores = {all.back()}, .numa = {}});
  Node node = make_node();
  EXPECT_EQ(offload(node, [&] { return cores_in(self); }).get(ample).value(),
            os::Cores{all.back()});
  std::size_t seen = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (!name.starts_with("tailrace-")) continue;
    EXPECT_EQ(cores_in(task.path()), os::Cores{all.back()}) << name;
    ++seen;
  }
  EXPECT_GT(seen, 0);
}

TEST(Ranges, AreReadAndWrittenAsTheKernelDoes) {
  const os::Cores cores{0, 1, 2, 5, 7, 8};
  EXPECT_EQ(os::format_ranges(cores), "0-2,5,7-8");
  EXPECT_EQ(os::parse_ranges("0-2,5,7-8\n"), cores);
  EXPECT_EQ(os::parse_ranges("\n"), os::Cores{});
}

}  // namespace
}  // namespace tailrace::test

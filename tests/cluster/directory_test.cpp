#include <gmock/gmock.h>

#include "cluster/memory_network.hpp"

namespace tailrace::test {
namespace {

using namespace detail;

/// Processes that do as a device's Dialler does, and count what they open.
struct Crowd {
  struct Process {
    std::size_t connections = 1;  ///< To its supervisor.
    std::size_t orders = 0;
    std::uint64_t door = 0;
    std::vector<std::string> away{};
    std::map<std::string, std::uint64_t> found{};
  };

  ProcessDirectory& directory(const std::string& name) {
    return network[static_cast<Rank>(std::stoul(name))].directory.value();
  }

  void start(const std::string& name) {
    processes[name] = {};
    directory(name).note_up(name);
  }

  void say(const std::string& name, const Answer& answer) {
    directory(name).hear(name, answer, network.now);
  }

  void settle() {
    while (network.settle(), !network.orders.empty()) {
      for (const auto& [name, order] : std::exchange(network.orders, {})) obey(name, order);
    }
  }

  void obey(const std::string& name, const Order& order) {
    Process& process = processes.at(name);
    ++process.orders;
    if (std::holds_alternative<OpenDoor>(order)) {
      if (process.door == 0) process.door = ++doors;
      say(name, DoorOpened{{process.door}});
    } else if (const auto* const found = std::get_if<Found>(&order)) {
      process.found[found->name] = found->door.id;
      ++process.connections;
      ++processes.at(found->name).connections;
    } else if (const auto* const away = std::get_if<Away>(&order)) {
      process.away.push_back(away->name);
    } else {
      say(name, Lookup{std::get<Summoned>(order).name});
    }
  }

  /// Each of the first half sends to one of the second.
  void start_in_pairs(Rank first_host, std::uint32_t hosts, std::uint32_t each) {
    std::vector<std::string> names;
    for (std::uint32_t number = 0; number < hosts * each; ++number) {
      start(names.emplace_back(std::to_string(first_host + number / each) + "/" +
                               std::to_string(number)));
    }
    settle();
    for (const std::string& name : names) ASSERT_EQ(processes[name].orders, 0U);
    for (std::size_t at = 0; at < names.size() / 2; ++at)
      say(names[at], Lookup{names[at + names.size() / 2]});
    settle();
  }

  /// What a process would hold if it called every other, and every supervisor, as it started.
  std::size_t connections_if_eager() {
    const std::map<std::string, Process> before = processes;
    start("0/eager");
    for (const auto& [name, process] : before) say("0/eager", Lookup{name});
    settle();
    return std::exchange(processes, before)["0/eager"].connections + network.hosts().size();
  }

  MemoryNetwork network;
  std::map<std::string, Process> processes{};
  std::uint64_t doors = 0;
};

TEST(Directory, AProcessHoldsTwoConnectionsHoweverLargeTheRunGrows) {
  Crowd crowd{MemoryNetwork(500)};
  crowd.start_in_pairs(0, 500, 4);
  for (const auto& [name, process] : crowd.processes) ASSERT_EQ(process.connections, 2U) << name;
  // A leaf knows of its own processes, and of those that they have asked for.
  EXPECT_EQ(crowd.network[100].directory.value().size(), 8U);
  EXPECT_EQ(crowd.connections_if_eager(), 2501U);

  const auto earlier = crowd.processes;
  crowd.network.add(500);
  crowd.start_in_pairs(500, 500, 1);
  const std::uint64_t number = crowd.network.root().broadcast("to all");
  crowd.settle();
  EXPECT_TRUE(crowd.network.root().all_have(number));
  EXPECT_EQ(crowd.network.root().counts().sends, 16U);
  ASSERT_EQ(crowd.processes.size(), 2500U);
  for (const auto& [name, process] : crowd.processes) ASSERT_EQ(process.connections, 2U) << name;
  for (const auto& [name, process] : earlier)
    ASSERT_EQ(crowd.processes[name].orders, process.orders) << name;
  for (Rank rank = 0; rank < 1000; rank += 7) ASSERT_LE(crowd.network.wires_of(rank), 17U);
  EXPECT_EQ(crowd.connections_if_eager(), 3501U);
}

TEST(Directory, AsksAProcessOnceHoweverManyLookItUp) {
  Crowd crowd{MemoryNetwork(50, 3)};
  for (Rank rank = 0; rank < 50; ++rank) crowd.start(std::to_string(rank) + "/0");
  for (Rank rank = 0; rank < 49; ++rank) crowd.say(std::to_string(rank) + "/0", Lookup{"49/0"});
  crowd.settle();
  EXPECT_EQ(crowd.processes["49/0"].orders, 1U);
  EXPECT_EQ(crowd.processes["49/0"].connections, 50U);
}

TEST(Directory, GivesARestartedProcesssNewDoorAndMeanwhileSaysThatItIsAway) {
  Crowd crowd{MemoryNetwork(7, 2)};
  for (const char* name : {"3/caller", "6/called"}) crowd.start(name);
  Crowd::Process& caller = crowd.processes["3/caller"];
  crowd.say("3/caller", Lookup{"6/called"});
  crowd.settle();
  const std::uint64_t old = caller.found.at("6/called");

  crowd.directory("6").note_down("6/called");
  crowd.say("3/caller", Lookup{"6/called", old});
  crowd.say("3/caller", Summon{{"6/called"}});
  crowd.settle();
  EXPECT_THAT(caller.away, testing::ElementsAre("6/called", "6/called"));
  crowd.start("6/called");
  crowd.settle();
  EXPECT_EQ(caller.found.at("6/called"), crowd.processes["6/called"].door);
  EXPECT_NE(caller.found.at("6/called"), old);

  crowd.say("3/caller", Summon{{"6/called"}});
  crowd.settle();
  EXPECT_EQ(crowd.processes["6/called"].found.at("3/caller"), caller.door);
}

TEST(Directory, AnswersAQuestionThatIsAskedAgainAfterItsWayWasLost) {
  Crowd crowd{MemoryNetwork(7, 2)};
  for (const char* name : {"3/caller", "6/called"}) crowd.start(name);
  crowd.say("3/caller", Lookup{"6/called"});
  crowd.network.settle(2);
  crowd.network.kill(2);
  crowd.network.pass(std::chrono::seconds(1));
  crowd.settle();
  EXPECT_TRUE(crowd.processes["3/caller"].found.empty());
  crowd.say("3/caller", Lookup{"6/called"});
  crowd.settle();
  EXPECT_EQ(crowd.processes["3/caller"].found.size(), 1U);
}

}  // namespace
}  // namespace tailrace::test

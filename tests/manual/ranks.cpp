#include <numeric>
#include <tailrace/call.hpp>
#include <tailrace/reorg.hpp>
#include <tailrace/workers.hpp>

#include "setting.hpp"

namespace manual {
namespace {

double plotted = 0;
void plot(double chi2) { plotted += chi2; }

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name
#define main() farm_main()
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wreturn-type"
#include "workers.1.inc"
#pragma GCC diagnostic pop
#undef main

/// Runs `work` on each of so many ranks, which are threads.
void on_ranks(int count, const std::function<void(tailrace::Node&, tailrace::Group&)>& work) {
  tailrace::Node node;
  std::vector<tailrace::Group> worlds = tailrace::Group::of_threads(node, count);
  std::vector<std::jthread> threads;
  threads.reserve(worlds.size());
  for (tailrace::Group& world : worlds) threads.emplace_back([&] { work(node, world); });
}

TEST(Ranks, WorkersFitEveryRun) {
  EXPECT_EQ(farm_main(), 0);
  EXPECT_EQ(plotted, 306);
}

TEST(Ranks, FunctionsAreCalledOnOthers) {
  on_ranks(3, [](tailrace::Node&, tailrace::Group& world) {
#include "calls.1.inc"
    EXPECT_TRUE(world.barrier());
  });
}

TEST(Ranks, ASumSurvivesAnyFailure) {
  on_ranks(2, [](tailrace::Node&, tailrace::Group& world) {
    const int mine = 2;
    int total = 0;
#include "groups.2.inc"
    EXPECT_EQ(total, 4);
  });
}

TEST(Ranks, ACornerIsTurned) {
  on_ranks(2, [](tailrace::Node&, tailrace::Group& world) {
    const std::uint64_t rows = 4, columns = 6;
    bool running = true;
    const auto fill = [](float* data, const tailrace::Share&) { std::fill_n(data, 12, 2.0F); };
    const auto use = [&](const float* data, const tailrace::Share&) {
      EXPECT_EQ(std::accumulate(data, data + 12, 0.0F), 24);
      running = false;
    };
#include "reorg.1.inc"
  });
}

TEST(Ranks, AFilterWorksInPlace) {
  using namespace tailrace;
  using Sample = float;
  const Distribution by_pulse({{8, Split::block}});
  const std::jthread ends([&] {
    Node node;
    Group group = std::move(Group::of_threads(node, 1).front());
    Reorg<Sample> raw(group, "raw", Side::sending, by_pulse);
    Reorg<Sample> filtered(group, "filtered", Side::receiving, by_pulse);
    connect_reorgs(node).value();
    auto pulses = raw.get(Side::sending).value();
    pulses.data()[0] = 2;
    raw.put(std::move(pulses)).value();
    EXPECT_EQ(filtered.get(Side::receiving).value().data()[0], 4);
    disconnect_reorgs(node).value();
  });
  on_ranks(1, [&](Node& node, Group& group) {
    const auto filter = [](auto& buffer) { buffer.data()[0] *= 2; };
#include "reorg.2.inc"
  });
}

// These two need a launcher's ranks.

TEST(Launched, RanksSendAndSum) {
  std::vector samples(3, 0.0F);
  const double energy = 1.5;
  double total = 0;
  {
#include "groups.1.inc"
  }
  EXPECT_EQ(total, 3);
}

TEST(Launched, TheReadmeSums) {
  tailrace::Node node;
  const int mine = 2;
  int total = 0;
#include "README.3.inc"
  EXPECT_EQ(total, 4);
}

}  // namespace

int farm() { return farm_main(); }

}  // namespace manual

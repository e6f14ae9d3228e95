#include <sys/mman.h>

#include "channel/end.hpp"
#include "fixture.hpp"
#include "group/directory.hpp"

namespace tailrace::test {
namespace {

/// Three processes, with no launcher to tell of a death. The parameter says whether each counts as
/// a host of its own, to be reached over loopback.
class Processes : public Sandbox, public testing::WithParamInterface<bool> {
 protected:
  ~Processes() override { ::munmap(board_, sizeof(Board)); }

  Group join(Node& node, int rank) {
    detail::Enlistment enlistment{.rank = rank, .hosts = {1, 1, 1}};
    if (GetParam()) {
      enlistment.hosts = {1, 2, 3};
      enlistment.reach = {.rails = {"tcp://127.0.0.1:0"}, .key = std::string(32, 'k')};
    }
    enlistment.reach.host = enlistment.hosts[rank];
    return detail::join_group(detail::ChannelAccess::core(node), enlistment,
                              std::make_shared<Directory>(*board_, rank));
  }

 private:
  struct Board {
    struct Entry {
      std::uint64_t id, host;
      std::array<char, 64> place;
    };
    std::array<Entry, 3> doors;
    std::atomic<int> announced;
  };

  class Directory final : public detail::Directory {
   public:
    Directory(Board& board, int rank) : board_(board), rank_(rank) {}
    void announce(const detail::Door& own, Listener listener) override {
      listener_ = std::move(listener);
      Board::Entry& entry = board_.doors[rank_] = {own.id, own.host, {}};
      if (!own.places.empty()) own.places[0].copy(entry.place.data(), entry.place.size() - 1);
      ++board_.announced;
      EXPECT_TRUE(eventually([&] { return board_.announced == 3; }));
    }
    void find(int rank) override {
      const Board::Entry& entry = board_.doors[rank];
      detail::Door door{entry.id, entry.host};
      if (entry.place[0] != 0) door.places.emplace_back(entry.place.data());
      listener_.found(rank, door);
    }
    bool reports_ends() const noexcept override { return false; }

   private:
    Board& board_;
    const int rank_;
    Listener listener_;
  };

  Board* const board_ = static_cast<Board*>(
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

INSTANTIATE_TEST_SUITE_P(Both, Processes, testing::Bool(),
                         [](const auto& given) { return given.param ? "far" : "near"; });

// Over a network a death takes seconds to tell from a lost connection.
class KilledProcesses : public Processes {};
INSTANTIATE_TEST_SUITE_P(Near, KilledProcesses, testing::Values(false));

constexpr Remote<Buffer(Buffer, Typed<float[]>)> stamp("stamp");
constexpr Remote<int(int)> die_at("die_at");

TEST_P(Processes, LendLargeArgumentsAndResults) {
  const auto serve = [&](int rank) {
    Node node = make_node({.memory = 48 * mib});
    Group world = join(node, rank);
    Calls calls(world);
    calls.define(stamp, [](Buffer buffer, Typed<float[]> seeds) {
      mark(buffer.bytes(), static_cast<std::uint64_t>(seeds[999]));
      return buffer;
    });
    world.barrier(ample).value();
    calls.finish(ample).value();
    EXPECT_EQ(node.stats().bytes_copied, 0);
  };
  Child one([&] { serve(1); });
  Child two([&] { serve(2); });
  Node node = make_node();
  Group world = join(node, 0);
  Calls calls(world);
  // More than the other's pool could take in. Across hosts the barrier would then never pass.
  std::vector<Future<Buffer>> stamped;
  std::vector<const std::byte*> places;
  for (std::size_t seed = 0; seed < 12; ++seed) {
    Buffer buffer = node.allocate(5 * mib).value();
    auto seeds = make<float[]>(node, 1000).value();
    seeds[999] = static_cast<float>(seed);
    places.push_back(buffer.view().data());
    stamped.push_back(calls.call(1, stamp, std::move(buffer), std::move(seeds)));
  }
  stamped[11].cancel();
  world.barrier(ample).value();
  for (std::size_t seed = 0; seed < 11; ++seed) {
    const Buffer buffer = stamped[seed].get(ample).value();
    EXPECT_TRUE(is_marked(buffer.view(), seed));
    EXPECT_TRUE(GetParam() || buffer.view().data() == places[seed]);
  }
  EXPECT_EQ(stamped[11].get(ample).status(), GetParam() ? Status::cancelled : Status::ok);
  Future<Buffer> large =
      calls.call(2, stamp, node.allocate(50 * mib).value(), make<float[]>(node, 1000).value());
  EXPECT_EQ(large.get(ample).status(), GetParam() ? Status::too_large : Status::ok);
  calls.finish(ample).value();
  EXPECT_EQ(node.stats().bytes_copied, 0);
  EXPECT_TRUE(one.succeeds() && two.succeeds());
}

TEST_P(KilledProcesses, NameAKilledRankAndFinishWithoutIt) {
  const auto serve = [&](int rank) {
    Node node = make_node();
    Group world = join(node, rank);
    Calls calls(world);
    calls.define(die_at, [&](int victim) -> Result<int> {
      if (victim == rank) ::kill(::getpid(), SIGKILL);
      if (victim < 0) return static_cast<int>(rank);
      return calls.call(victim, die_at, victim).get();
    });
    calls.finish(ample).value();
  };
  // The victim is the one that leads the finishing, and the other is in it already.
  const Child zero([&] { serve(0); });
  Child one([&] { serve(1); });
  Node node = make_node();
  Group world = join(node, 2);
  Calls calls(world);
  EXPECT_EQ(calls.call(0, die_at, -1).get(ample).value(), 0);
  expect_failure(calls.call(1, die_at, 0).get(ample), Status::peer_lost,
                 "'die_at' on rank 0 failed: rank 0");
  expect_failure(calls.call(0, die_at, -1).get(ample), Status::peer_lost, "rank 0");
  EXPECT_EQ(calls.call(1, die_at, -1).get(ample).value(), 1);
  calls.finish(ample).value();
  EXPECT_TRUE(one.succeeds());
}

}  // namespace
}  // namespace tailrace::test

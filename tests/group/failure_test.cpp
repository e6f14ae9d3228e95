#include "group/job.hpp"

namespace tailrace::test {
namespace {

using Deaths = Job;
INSTANTIATE_TEST_SUITE_P(Every, Deaths, testing::Values("local", "hosts"), Job::label);

void die() { static_cast<void>(std::raise(SIGKILL)); }

TEST_P(Deaths, AreNoticedByARankThatHasNoLinkToTheDead) {
  run_with_victim(3, 1, [](Group& group) {
    if (group.rank() == 1) die();
    require_failure(group.rank() == 0 ? group.receive(1, 0) : group.async_receive(1, 0).get(),
                    Status::peer_lost, "rank 1");
  });
}

TEST_P(Deaths, ComeAfterWhatWasSentAndAreToldOnceToAWildcard) {
  run_with_victim(3, 2, [](Group& group) {
    int value = 0;
    if (group.rank() == 1) return group.receive(0, 0, value).value(), group.send(0, 0, 6).value();
    const std::vector<std::byte> large(mib);
    if (group.rank() == 2) {
      require(group.probe(0, 1) && group.send(0, 0, 5));
      const Future<> cut_short = group.async_send(0, 2, large);
      die();
    }
    Future<> never_received = group.async_send(2, 1, large);
    require_failure(never_received.get(), Status::peer_lost, "rank 2 has died");
    require(group.receive(any_rank, 0, value) && value == 5);
    require_failure(group.receive(2, 2), Status::peer_lost, "rank 2");
    require_failure(group.receive(any_rank, 0, value), Status::peer_lost, "rank 2");
    require(group.send(1, 0, 0) && group.receive(any_rank, 0, value) && value == 6);
  });
}

TEST_P(Deaths, InTheMiddleOfACollectiveEndItAndTheSurvivorsGoOn) {
  run_with_victim(5, 2, [](Group& group) {
    std::vector<int> values(100'000, 1);
    const auto sum = [&](int a, int b) {
      if (group.rank() == 2) die();
      return a + b;
    };
    require_failure(group.all_reduce(values, values, Commutative{sum}), Status::peer_lost,
                    "rank 2");
    require_failure(group.barrier(), Status::peer_lost, "rank 2");
    Group rest = group.shrink().value();
    std::array<int, 4> ranks{};
    require(rest.all_gather(group.rank(), ranks) && ranks == std::array{0, 1, 3, 4});
    require_failure(group.barrier(), Status::closed);
  });
}

TEST_P(Deaths, ReachRanksThatWaitOnlyForSurvivors) {
  run_with_victim(4, 0, [](Group& group) {
    static_cast<void>(group.barrier());
    if (group.rank() == 0) die();
    require_failure(group.receive(group.rank() - 1, 0), Status::peer_lost, "rank 0 has died");
    Group rest = group.shrink().value();
    require(rest.size() == 3 && rest.rank() == group.rank() - 1 && rest.barrier());
  });
}

using LocalDeaths = Job;
INSTANTIATE_TEST_SUITE_P(OnOneHost, LocalDeaths, testing::Values("local"), Job::label);

TEST_P(LocalDeaths, AmongQuickCollectivesNeverGiveAWrongSum) {
  run_with_victim(3, 1, [](Group& group) {
    for (int turn = 0, sum = 0;; ++turn) {
      if (group.rank() == 1 && turn == 200) die();
      const Result<> summed = group.all_reduce(turn, sum, Op::sum);
      if (summed) {
        require(sum == 3 * turn && turn < 200);
        continue;
      }
      require(turn >= 199);
      return require_failure(summed, Status::peer_lost, "rank 1");
    }
  });
}

TEST_P(LocalDeaths, DuringAShrinkLeaveTheSurvivorsAgreed) {
  run_with_victim(4, 0, [](Group& group) {
    static_cast<void>(group.barrier());
    if (group.rank() == 0) {
      static_cast<void>(group.shrink(Deadline::immediate()));
      die();
    }
    // The dead rank may be in the first group, if it had got far enough.
    Group rest = group.shrink().value();
    if (rest.size() == 4) rest = rest.shrink().value();
    int sum = 0;
    require(rest.all_reduce(group.rank(), sum, Op::sum) && sum == 6);
  });
}

}  // namespace
}  // namespace tailrace::test

#include "reorg/reference.hpp"
#include "reorg/turns.hpp"

namespace tailrace::test {
namespace {

class Reorgs : public Job {};
INSTANTIATE_TEST_SUITE_P(Every, Reorgs, testing::Values("threads", "local", "hosts"), Job::label);

TEST_P(Reorgs, MatchTheReferenceForRandomArrays) {
  std::uint64_t seed = 1000 * GetParam().size() + GetParam()[0];
  for (const int size : {1, 2, 3, 5}) {
    run(size, [&](Group& group) { play_random_reorgs(group, seed, 9); });
    seed += 9;
  }
}

TEST_P(Reorgs, TurnAnArrayWithFewerRowsThanRanks) {
  run(4, [](Group& group) {
    Turn turn(group, "turn", by_rows(2, 3), by_columns(2, 3));
    require(turn.share(Side::sending).empty() == (group.rank() >= 2));
    require(turn.share(Side::receiving).empty() == (group.rank() == 3));
    turn.connect(ample).value();
    for (std::uint32_t stamp = 0; stamp < 5; ++stamp) {
      put_stamp(turn, stamp);
      require(gets_stamp(turn, stamp));
    }
    turn.disconnect(ample).value();
  });
}

TEST_P(Reorgs, MoveInTheBackground) {
  Meeting meeting;
  run(2, [&](Group& group) {
    Turn turn(group, "turn", by_rows(128, 128), by_columns(128, 128),
              {.sending = {1}, .receiving = {1}, .staging = 8 * kib});
    turn.connect(ample).value();
    put_stamp(turn, 1);
    Numbers first = turn.get(Side::receiving, ample).value();
    require(has_stamp(first, 1));
    meeting.attend(2);
    turn.put(std::move(first)).value();
    put_stamp(turn, 2);
    // Rank 1 stays out of the library until rank 0 has its part of the transfer, and its buffer
    // back.
    if (group.rank() == 0) require(gets_stamp(turn, 2) && turn.get(Side::sending, ample));
    meeting.attend(2);
    if (group.rank() == 1) require(gets_stamp(turn, 2));
    turn.disconnect(ample).value();
  });
}

TEST_P(Reorgs, InvolveOnlyTheRanksThatExchangeData) {
  Meeting meeting;
  run(4, [&](Group& group) {
    // Ranks 0 and 1 share one half of the rows, and ranks 2 and 3 the other.
    const Distribution halves({{24, Split::block, 2}, {40, Split::block, 2}}, {{1, 0}});
    if (group.rank() >= 2) meeting.attend(4);
    Turn turn(group, "turn", by_rows(), halves);
    turn.connect(ample).value();
    put_stamp(turn, 1);
    require(gets_stamp(turn, 1));
    turn.disconnect(ample).value();
    if (group.rank() < 2) meeting.attend(4);
  });
}

TEST_P(Reorgs, ConnectAgainAndChangeModeWithNoBarrier) {
  run(3, [](Group& group) {
    for (std::uint32_t mode = 0; mode < 4; ++mode) {
      Turn turn(group, "turn", by_rows(9 + mode, 30), by_columns(9 + mode, 30));
      for (std::uint32_t stamp = 0; stamp < 3; ++stamp) {
        turn.connect(ample).value();
        put_stamp(turn, stamp);
        if (group.rank() != 1) require(gets_stamp(turn, stamp));
        turn.disconnect(ample).value();
      }
      const ReorgStats stats = turn.stats();
      require(stats.sent == 3 && stats.received + stats.discarded == 3);
      require(stats.discarded == (group.rank() == 1 ? 3 : 0));
    }
  });
}

TEST_P(Reorgs, NameWhoNeverConnects) {
  Meeting meeting;
  run(3, [&](Group& group) {
    Turn turn(group, "turn", by_rows(), by_columns());
    if (group.rank() == 0) {
      require_failure(turn.connect(5ms), Status::timeout,
                      "waited in vain for rank 1, rank 2 to connect");
    }
    meeting.attend(3);
    turn.connect(ample).value();
    if (group.rank() == 0) {
      put_stamp(turn, 1);
      require_failure(turn.get(Side::receiving, 1ms), Status::timeout, "to put the next transfer");
    }
    meeting.attend(3);
    if (group.rank() != 0) put_stamp(turn, 1);
    require(gets_stamp(turn, 1));
    turn.disconnect(ample).value();
  });
}

TEST_P(Reorgs, RefuseRanksThatDisagree) {
  run(3, [](Group& group) {
    const bool odd = group.rank() == 1;
    Turn shape(group, "shape", by_rows(24, odd ? 41 : 40), by_columns(24, odd ? 41 : 40));
    const Result<> refusal = shape.connect(ample);
    require_failure(refusal, Status::refused, "24 x 41 elements of u32");
    require_failure(refusal, Status::refused, "rank 1 (");

    const Distribution plain({{24}, {40, Split::block}});
    Turn layout(group, "layout", by_rows(), odd ? plain : by_columns());
    require_failure(layout.connect(ample), Status::refused, "distribution of the receiving side");

    Turn extents(group, "extents", by_rows(), by_columns());
    extents.connect(ample).value();
    group.barrier(ample).value();
    // The others may have found the fault already.
    Result<Numbers> buffer = extents.get(Side::sending, ample);
    if (buffer && odd) buffer->resize({23, 40});
    if (buffer) static_cast<void>(extents.put(std::move(*buffer)));
    require_failure(extents.get(Side::receiving, ample), Status::refused, "23 x 40");
    require_failure(extents.disconnect(ample), Status::refused, "23 x 40");
  });
}

class ReorgProcesses : public Job {};
INSTANTIATE_TEST_SUITE_P(Every, ReorgProcesses, testing::Values("local", "hosts"), Job::label);

TEST_P(ReorgProcesses, NameARankThatDiesEvenToThoseThatAreNotItsPeers) {
  run_with_victim(3, 0, [](Group& group) {
    const Distribution halo(
        {{.extent = 24, .split = Split::block, .before = {1}, .after = {1}}, {40}});
    Turn turn(group, "halo", by_rows(), halo);
    turn.connect(ample).value();
    group.barrier(ample).value();
    put_stamp(turn, 1);
    require(gets_stamp(turn, 1));
    static_cast<void>(group.barrier(ample));
    if (group.rank() == 0) ::kill(::getpid(), SIGKILL);
    require_failure(turn.get(Side::receiving, ample), Status::peer_lost, "reorg 'halo': rank 0 (");
    require_failure(turn.get(Side::sending, ample), Status::peer_lost, "rank 0 (");
    require_failure(turn.disconnect(ample), Status::peer_lost, "rank 0 (");
    if (group.rank() == 1) require_failure(turn.connect(ample), Status::peer_lost, "rank 0");
  });
}

}  // namespace
}  // namespace tailrace::test

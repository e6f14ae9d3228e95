// tests/group_lab compares many more cases with Open MPI, but under no sanitizer.

#include "group/job.hpp"

namespace tailrace::test {
namespace {

using Collectives = Job;
INSTANTIATE_TEST_SUITE_P(Every, Collectives, testing::Values("threads", "local", "heap", "hosts"),
                         Job::label);

/// x -> a x + b. Composing them is associative, and depends on the order.
struct Affine {
  std::uint32_t a, b;
  static Affine then(const Affine& f, const Affine& g) { return {f.a * g.a, f.b * g.a + g.b}; }
};

TEST_P(Collectives, ReduceInRankOrder) {
  run(5, [](Group& group) {
    Affine expected{1, 0};
    for (std::uint32_t rank = 0; rank < 5; ++rank) expected = Affine::then(expected, {rank + 2, 1});
    for (const std::size_t count : {0, 1, 13, 25'001}) {
      const std::vector<Affine> mine(count, {group.rank() + 2U, 1});
      const auto right = [&](const void* all) {
        const std::vector<Affine> wanted(count, expected);
        return count == 0 || std::memcmp(all, wanted.data(), count * sizeof expected) == 0;
      };
      std::vector<Affine> result = mine;
      require(group.all_reduce(result, result, Affine::then) && right(result.data()));
      Buffer buffer = group.allocate(count * sizeof expected).value();
      std::copy_n(reinterpret_cast<const std::byte*>(mine.data()), buffer.size(),
                  buffer.bytes().data());
      const Buffer got = group.reduce<Affine>(3, buffer.share(), Affine::then).value();
      require(group.rank() == 3 ? got.writable() && right(got.view().data()) : got.empty());
    }
  });
}

TEST_P(Collectives, GiveEveryRankTheSameFloatsEveryTime) {
  run(6, [](Group& group) {
    for (const std::size_t count : {3, 20'000}) {
      std::vector<float> mine(count);
      for (std::size_t i = 0; i < count; ++i) {
        mine[i] = 1.0F / static_cast<float>(1 + (i * 7 + group.rank() * 131UL) % 997);
      }
      std::vector<float> first(count);
      std::vector<float> again(count);
      require(group.all_reduce(mine, first, Op::sum) && group.broadcast(2, first));
      require(group.async_all_reduce(mine, again, Op::sum).get() && again == first);
    }
  });
}

TEST_P(Collectives, MoveUnevenSharesInTheBackgroundAndOutOfStep) {
  Meeting meeting;
  run(4, [&](Group& group) {
    const int me = group.rank();
    const auto share = [](int from, int to) { return (from * 3 + to) % 4 * 100'000UL; };
    std::vector<std::size_t> out_counts;
    std::vector<std::size_t> in_counts;
    std::vector<std::byte> out;
    std::vector<Buffer> buffers;
    for (int other = 0; other < 4; ++other) {
      out_counts.push_back(share(me, other));
      in_counts.push_back(share(other, me));
      buffers.push_back(marked_buffer(group, share(me, other), me * 4 + other));
      out.insert(out.end(), buffers.back().view().begin(), buffers.back().view().end());
    }
    std::vector<std::byte> in(600'000);
    Future<> copied = group.async_all_to_all({out, out_counts}, {in, in_counts});
    auto lent = group.async_all_to_all(std::move(buffers));
    auto spread = group.async_all_gather(marked_buffer(group, share(me, 1), me));
    Future<Buffer> cast = group.async_broadcast(1, marked_buffer(group, mib, me));
    require(eventually(
        [&] { return copied.ready() && lent.ready() && spread.ready() && cast.ready(); }));
    meeting.attend(4);
    require(copied.get() && is_marked(cast.get().value().view(), 1));
    const std::vector<Buffer> shares = lent.get().value();
    const std::vector<Buffer> all = spread.get().value();
    for (int other = 0, at = 0; other < 4; at += static_cast<int>(in_counts[other++])) {
      require(is_marked(std::span(in).subspan(at, in_counts[other]), other * 4 + me));
      require(shares[other].size() == in_counts[other] &&
              is_marked(shares[other].view(), other * 4 + me));
      require(all[other].size() == share(other, 1) && is_marked(all[other].view(), other));
    }
  });
}

TEST_P(Collectives, OfTheUsersMemoryNeedNotFitThePool) {
  memory = GetParam() == "threads" ? 16 * mib : 12 * mib;
  run(2, [](Group& group) {
    std::vector<std::byte> bytes = marked_bytes(17 * mib, group.rank());
    require(group.broadcast(1, bytes) && is_marked(bytes, 1));
  });
}

TEST_P(Collectives, OnWhichRanksDisagreeFailForAllAndLeaveTheGroupUsable) {
  run(5, [](Group& group) {
    for (int i = 0; i < 8; ++i) group.barrier().value();  // From then on, they take the quick way.
    const bool odd = group.rank() == 3;
    std::vector<int> values(odd ? 2000 : 1000);
    int one = 1;
    float real = 0;
    require_failure(odd ? group.barrier() : group.broadcast(0, one), Status::refused,
                    "rank 3 called barrier");
    require_failure(group.broadcast(odd ? 1 : 0, one), Status::refused, "with root 1");
    require_failure(group.all_reduce(values, values, Op::sum), Status::refused, "of 8000 bytes");
    require_failure(group.all_reduce(one, one, odd ? Op::min : Op::max), Status::refused,
                    "(min, int32)");
    require_failure(
        odd ? group.all_reduce(real, real, Op::sum) : group.all_reduce(one, one, Op::sum),
        Status::refused, "float");
    std::vector<int> all(5000);
    require_failure(group.gather(0, values, all), Status::refused,
                    "rank 3 sends 8000 bytes to rank 0, which expects 4000");
    const auto fussy = [](int, int) -> int { throw Error("no good"); };
    require_failure(group.all_reduce(all, all, fussy), Status::refused, "no good");
    require(group.all_reduce(one, one, Op::sum) && one == 5);
  });
}

TEST_P(Collectives, ThatOneRankGivesUpFailForTheOthers) {
  run(3, [](Group& group) {
    if (group.rank() == 2) group.receive(0, 0).value();
    require_failure(group.barrier(group.rank() == 0 ? 1ms : Deadline::never()), Status::timeout,
                    "rank 0 gave up its barrier");
    if (group.rank() == 0) group.send(2, 0, 0).value();
    group.barrier().value();
  });
}

TEST_P(Collectives, OfSubgroupsAreTheirOwn) {
  run(5, [](Group& group) {
    const int me = group.rank();
    Group half = group.split(me == 4 ? -1 : me % 2, -me).value();
    Group pair = group.subgroup(std::array{4, 0});
    require(half.rank() == (me == 4 ? -1 : 1 - me / 2) && pair.size() == (me % 4 == 0 ? 2 : 0));
    std::array<int, 2> ranks{};
    if (me != 4) require(half.all_gather(me, ranks) && ranks == std::array{me % 2 + 2, me % 2});
    if (me % 4 == 0) require(pair.all_gather(me, ranks) && ranks == std::array{4, 0});
    require_error([&] { group.all_gather(me, ranks).value(); }, "give the counts");
    require_error([&] { group.all_to_all(std::vector<Buffer>()).value(); }, "a buffer for each");
  });
}

// As after a split that one rank gave up, and another finished.
TEST_P(Collectives, SplitAlikeThoughOneRankHasFormedMoreGroups) {
  run(2, [](Group& group) {
    const Group extra = group.rank() == 1 ? group.subgroup(std::array{0, 1}) : Group();
    require_failure(group.rank() == 0 ? Result<>(group.split(0)) : group.barrier(),
                    Status::refused);
    for (int turn = 0; turn < 2; ++turn) group.split(0).value().barrier(ample).value();
  });
}

using Lending = Job;
INSTANTIATE_TEST_SUITE_P(OnOneHost, Lending, testing::Values("threads", "local"), Job::label);

// Only the same pages can show what is written after they have been received.
TEST_P(Lending, CopiesNoBuffer) {
  run(3, [](Group& group) {
    Buffer mine = group.allocate(mib).value();
    const std::span<std::byte> written = mine.bytes();
    std::fill(written.begin(), written.end(), std::byte{1});
    Buffer sum = group.all_reduce<std::uint8_t>(std::move(mine), Op::sum).value();
    require(!sum.writable() && sum.view().front() == std::byte{3} &&
            sum.view().back() == std::byte{3});
    const Buffer cast = group.broadcast(1, sum.share()).value();
    if (group.rank() == 0) group.send(2, 0, sum.share()).value();
    const Buffer sent = group.rank() == 2 ? group.receive(0, 0).value().payload : sum.share();
    group.barrier().value();
    if (group.rank() == 0) written[5] = std::byte{9};
    group.barrier().value();
    require(sum.view()[5] == std::byte{9} && cast.view()[5] == std::byte{9} &&
            sent.view()[5] == std::byte{9});
  });
}

}  // namespace
}  // namespace tailrace::test

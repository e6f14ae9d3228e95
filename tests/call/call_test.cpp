#include <numeric>

#include "async/fixtures.hpp"
#include "fixture.hpp"

namespace tailrace::test {

struct Wide {
  std::array<double, 100> values;
};
struct Words {
  std::vector<std::string> list;
};
struct Unphysical : std::domain_error {
  using std::domain_error::domain_error;
};

}  // namespace tailrace::test

template <>
struct tailrace::Serialiser<tailrace::test::Words> {
  static std::size_t size(const test::Words& /*words*/) { return 200; }
  static std::size_t write(const test::Words& words, std::span<std::byte> bytes) {
    std::string text;
    for (const std::string& word : words.list) text += word + '\n';
    return text.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  }
  static test::Words read(std::span<const std::byte> bytes) {
    test::Words words;
    std::istringstream text(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    for (std::string word; std::getline(text, word);) words.list.push_back(word);
    return words;
  }
};

namespace tailrace::test {
namespace {

class RemoteCalls : public ThreeRanks {};

constexpr Remote<int(int)> unary("unary");

int twice(int number) { return 2 * number; }

TEST_F(RemoteCalls, CarryEveryKindOfValue) {
  constexpr Remote<std::string(char, const std::string&, double, std::string_view, Words)> mixed(
      "mixed");
  constexpr Remote<std::vector<int>(std::span<const int>, const Wide&)> scale("scale");
  constexpr Remote<void()> nothing("nothing");
  ranks[1].define(unary, twice);
  ranks[1].define(mixed, [](char a, std::string b, double c, std::string_view d, const Words& e) {
    return a + std::move(b) + std::to_string(static_cast<int>(c)) + std::string(d) + e.list.at(1);
  });
  ranks[1].define(scale, [](std::span<const int> numbers, const Wide& wide) {
    std::vector<int> scaled;
    for (const int number : numbers) scaled.push_back(number * static_cast<int>(wide.values[99]));
    return scaled;
  });
  ranks[1].define(nothing, [] {});
  ranks[1].start();

  EXPECT_EQ(ranks[0].call(1, unary, 21).get(ample).value(), 42);
  EXPECT_EQ(ranks[1].call(1, unary, 4).get(ample).value(), 8);
  EXPECT_EQ(ranks[0].call(1, mixed, 'a', "b", 3.5, "", {{"x", "y"}}).get(ample).value(), "ab3y");
  Wide wide{};
  wide.values[99] = 3;
  const std::vector<int> ones(1000, 1);
  EXPECT_EQ(ranks[2].call(1, scale, ones, wide).get(ample).value(), std::vector<int>(1000, 3));
  EXPECT_TRUE(ranks[2].call(1, scale, {}, wide).get(ample).value().empty());
  EXPECT_EQ(ranks[0].call(1, nothing).get(ample).status(), Status::ok);
  const std::vector<int> huge(17 * mib);
  expect_failure(ranks[0].call(1, scale, huge, wide).get(ample), Status::too_large, "`memory`");
}

TEST_F(RemoteCalls, SayWhatIsWrongWithACall) {
  ranks[1].define(unary, [](int) -> Result<int> { return Result<>(Status::timeout, "no beam"); });
  ranks[1].start();
  EXPECT_THAT([&] { ranks[1].define(unary, twice); },
              ThrowsMessage<Error>(HasSubstr("'unary' is defined already")));
  expect_failure(ranks[0].call(1, unary, 0).get(ample), Status::timeout,
                 "the call of 'unary' on rank 1 failed: no beam");
  expect_failure(ranks[0].call(0, unary, 0).get(ample), Status::refused, "not defined there");
  expect_failure(ranks[0].call(1, Remote<int(float)>("unary"), 0).get(ample), Status::refused,
                 "another signature");
  EXPECT_THAT([&] { ranks[0].call(3, unary, 0); }, ThrowsMessage<Error>(HasSubstr("0 to 2")));
  EXPECT_THAT([&] { Calls(groups[0], 0); }, ThrowsMessage<Error>(HasSubstr("1 to 256")));
}

TEST_F(RemoteCalls, BringExceptionsBackThroughNestedCalls) {
  define_all(unary, [&](int rank, int kind) {
    if (rank == 1) return ranks[1].call(2, unary, kind).get().value();
    if (kind == 0) throw Unphysical("negative\nmass");
    if (kind == 1) throw InputError("bad run");
    if (kind == 2) ranks[rank].finish().value();
    throw kind;
  });
  const auto call = [&](int kind) { return ranks[0].call(1, unary, kind).get(ample).value(); };
  EXPECT_THAT([&] { call(0); }, ThrowsMessage<std::domain_error>("negative\nmass"));
  EXPECT_THROW(call(1), InputError);
  EXPECT_THAT([&] { call(2); }, ThrowsMessage<Error>(HasSubstr("finish() would wait")));
  EXPECT_THAT([&] { call(3); }, ThrowsMessage<std::exception>(HasSubstr("of type int")));
  try {
    ADD_FAILURE() << call(0);
  } catch (const RemoteException& origin) {
    EXPECT_EQ(origin.rank(), 2);
    EXPECT_STREQ(origin.type(), "tailrace::test::Unphysical");
  }
}

TEST_F(RemoteCalls, DropNoResultOfWhenAllUnderTheLockThatCompletesIt) {
  // It drops the whole at the worst moment, as another thread might.
  struct Dropper final : detail::PromiseOf<void> {
    void notice(std::size_t /*index*/) noexcept override { all = {}; }
    Future<std::tuple<Result<std::shared_ptr<void>>, Result<int>>> all;
  };
  std::atomic<bool> dropped{false};
  const auto call_when_dropped = [&]() -> Future<std::shared_ptr<void>> {
    co_return std::shared_ptr<void>(nullptr, [&](void* /*nothing*/) {
      ranks[0].call(0, unary, 0);
      dropped = true;
    });
  };
  const auto dropper = std::make_shared<Dropper>();
  dropper->all = when_all(call_when_dropped(), ranks[0].call(1, unary, 0));
  detail::FutureAccess::promise(dropper->all)->tell(dropper, 0);
  ranks[1].start();
  EXPECT_TRUE(eventually([&] { return dropped.load(); }));
}

TEST_F(RemoteCalls, WaitForStartAndThenBeginInOrderUpToTheLimit) {
  int next = 0;
  ranks[1].define(unary, [&](int number) { return number - next++; });
  std::vector<Future<int>> futures;
  while (futures.size() < Calls::pending_limit) {
    futures.push_back(ranks[0].call(1, unary, static_cast<int>(futures.size())));
  }
  expect_failure(ranks[0].call(1, unary, 0).get(), Status::would_block, "65536 calls");
  EXPECT_EQ(futures[0].get(1ms).status(), Status::timeout);
  ranks[1].start();
  int out_of_order = 0;
  for (Future<int>& future : futures) out_of_order += future.get(ample).value() != 0 ? 1 : 0;
  EXPECT_EQ(out_of_order, 0);
}

TEST_F(RemoteCalls, RunOnAsManyThreadsAsAskedAndUseNoneWhenIdle) {
  Gate gate;
  Calls caller(groups[0]);
  Calls callee(groups[1], 3);
  callee.define(unary, [&](int number) {
    gate.pass();
    return number;
  });
  callee.start();
  std::vector<Future<int>> futures;
  futures.reserve(5);
  for (int number = 0; number < 5; ++number) futures.push_back(caller.call(1, unary, number));
  ASSERT_TRUE(gate.holds(3));
  EXPECT_EQ(when_any(futures).get(1ms).status(), Status::timeout);
  gate.open();
  EXPECT_EQ(when_all(futures).get(ample).value().at(4).value(), 4);
  EXPECT_EQ(threads_named("tailrace-call").size(), 3);
  EXPECT_TRUE(fall_asleep("tailrace-call") && fall_asleep("tailrace-engine"));
  EXPECT_EQ(caller.call(1, unary, 7).then([](Result<int> n) { return *n + 1; }).get(ample).value(),
            8);
}

}  // namespace
}  // namespace tailrace::test

#include <tailrace/when.hpp>

#include "fixtures.hpp"

namespace tailrace::test {
namespace {

class When : public Sandbox {
 protected:
  When() { out.wait_for_receivers(1, ample).value(); }

  std::vector<Future<Message>> receives(std::size_t count) {
    std::vector<Future<Message>> futures;
    while (futures.size() < count) futures.push_back(async_receive(in));
    return futures;
  }

  Node node = make_node();
  Receiver in = node.pull("inproc://data");
  Sender out = node.push("inproc://data");
};

TEST_F(When, AllGivesEveryResultInOrderFailuresIncluded) {
  auto futures = receives(2);
  futures.push_back(async_receive(in, 1ms));
  auto all = when_all(futures);
  EXPECT_FALSE(futures[0].valid());
  EXPECT_THAT([&] { return when_all(futures); }, ThrowsMessage<Error>(HasSubstr("is empty")));
  out.send(numbered(node, 0)).value();
  EXPECT_EQ(all.get(3ms).status(), Status::timeout);
  out.send(numbered(node, 1)).value();
  auto results = all.get(ample).value();
  EXPECT_EQ(number_of(results.at(0).value()), 0);
  EXPECT_EQ(number_of(results.at(1).value()), 1);
  EXPECT_EQ(results.at(2).status(), Status::timeout);
  EXPECT_TRUE(when_all(receives(0)).get(Deadline::immediate()).value().empty());
}

TEST_F(When, AllMixesTypesInACoroutineAndThrowsOnlyOnceAllHaveEnded) {
  const auto mixed = [&]() -> Future<std::string> {
    auto both = when_all(after(node, 1ms), offload(node, [] { return 7; }));
    auto [timer, number] = (co_await both).value();
    co_return own_thread_name() + std::to_string(timer ? *number : 0);
  };
  EXPECT_EQ(mixed().get(ample).value(), "tailrace-engine7");

  auto all = when_all(offload(node, [] { throw 1; }), async_receive(in));
  EXPECT_FALSE(all.wait(3ms));
  out.send(numbered(node, 0)).value();
  EXPECT_THROW(all.get(ample).value(), int);
}

TEST_F(When, CancellingOrDroppingAllDoesTheSameToEach) {
  auto all = when_all(receives(2));
  all.cancel();
  auto results = all.get(ample).value();
  for (auto& result : results) EXPECT_EQ(result.status(), Status::cancelled);
  static_cast<void>(when_all(receives(2)));
  out.send(numbered(node, 5)).value();
  EXPECT_EQ(next_number(in), 5);
}

TEST_F(When, AnyLeavesTheOthersGoingAndTakesResultsAsTheyCome) {
  Future<> timer = after(node, Deadline::never());
  Future<Message> receive = async_receive(in);
  EXPECT_EQ(when_any(timer, receive).get(1ms).status(), Status::timeout);
  auto chosen = when_any(timer, receive).then([](Result<std::size_t> index) {
    return own_thread_name() + std::to_string(index.value());
  });
  out.send(numbered(node, 3)).value();
  EXPECT_EQ(chosen.get(ample).value(), "tailrace-engine1");
  EXPECT_EQ(number_of(receive.get().value()), 3);
  EXPECT_FALSE(timer.ready());

  auto futures = receives(200);
  const Thread sender([&] {
    for (std::uint64_t number = 0; number < 200; ++number) out.send(numbered(node, number)).value();
  });
  std::vector<std::uint64_t> numbers;
  while (auto index = when_any(futures).get(ample)) {
    numbers.push_back(number_of(futures[*index].get(Deadline::immediate()).value()));
  }
  std::ranges::sort(numbers);
  EXPECT_EQ(numbers, numbers_below(200));
  EXPECT_EQ(when_any(futures).get().status(), Status::end_of_stream);
}

}  // namespace
}  // namespace tailrace::test

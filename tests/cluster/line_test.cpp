#include "cluster/line.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "cluster/codec.hpp"
#include "cluster/counters.hpp"
#include "os/socket.hpp"

namespace tailrace::detail {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct LineTest : testing::Test {
  std::pair<os::Fd, os::Fd> ends = os::socket_pair();
  Line supervisor{std::move(ends.first)};
  Line device{std::move(ends.second)};
};

TEST_F(LineTest, CarriesAPlanWithItsCounters) {
  Plan plan;
  plan.name = "builder/1";
  plan.memory = std::size_t{1} << 40U;
  plan.restarted = true;
  plan.options["sources"] = {{"1", "2"}, true};
  plan.inputs.push_back(
      {"in", "local://a.out", Pattern::publish, false, 4096, Overflow::drop_newest, {"a/0"}});
  const CounterPage page;
  page.counters().lost.set(7);
  supervisor.send(Configure{plan}, page.descriptor().get());
  supervisor.send(Drain{});

  const Plan got = std::get<Configure>(device.receive_order().value()).plan;
  EXPECT_EQ(got.name, "builder/1");
  EXPECT_EQ(got.memory, plan.memory);
  EXPECT_TRUE(got.restarted);
  EXPECT_THAT(got.options.at("sources").values, testing::ElementsAre("1", "2"));
  EXPECT_EQ(got.inputs.at(0).overflow, Overflow::drop_newest);
  EXPECT_THAT(got.inputs.at(0).peers, testing::ElementsAre("a/0"));
  EXPECT_TRUE(std::holds_alternative<Drain>(device.receive_order().value()));
  EXPECT_EQ(CounterPage(device.take_attachment()).counters().lost.get(), 7U);
  EXPECT_FALSE(device.receive_order());
}

TEST_F(LineTest, KeepsTextThatIsNotUtf8) {
  std::string every_byte(256, '\0');
  std::iota(every_byte.begin(), every_byte.end(), '\0');
  device.send(Warning{every_byte});
  EXPECT_EQ(std::get<Warning>(supervisor.receive_answer().value()).text, every_byte);
}

TEST_F(LineTest, QueuesAMessageLargerThanTheSocketWithoutBlocking) {
  Start start{std::vector<std::uint32_t>(300'000)};
  std::iota(start.sources.begin(), start.sources.end(), 0);
  supervisor.send(start);
  EXPECT_FALSE(supervisor.flush());
  std::optional<Order> order;
  for (int round = 0; round < 1000 && !(order = device.receive_order()); ++round) {
    supervisor.flush();
  }
  EXPECT_EQ(std::get<Start>(order.value()).sources, start.sources);
}

TEST_F(LineTest, DeliversWhatWasSentBeforeAHangUp) {
  supervisor.send(Drain{});
  device.send(Finished{});
  device = Line(os::Fd());
  EXPECT_TRUE(std::holds_alternative<Finished>(supervisor.receive_answer().value()));
  EXPECT_FALSE(supervisor.receive_answer());
  EXPECT_TRUE(supervisor.hung_up());
  supervisor.send(Drain{});
  EXPECT_TRUE(supervisor.flush());
}

TEST(Codec, RefusesAnotherVersion) {
  EXPECT_THAT([] { decode_order("[999,1,[]]"); },
              ThrowsMessage<Error>(HasSubstr("different versions")));
}

TEST(Codec, RefusesMalformedMessages) {
  const std::string start = "[" + std::to_string(line_version) + ",";
  for (const char* rest : {"", "2]", "99,[]]", "2,[1]]", "5,[-1,0]]", "6,[3]]", "6,[\"\\u20ac\"]]",
                           "1,[2,[]]]", "1,[1,[4294967296]]]"}) {
    EXPECT_THROW(decode_answer(start + rest), Error) << rest;
  }
}

}  // namespace
}  // namespace tailrace::detail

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
      {"in", "a.out", Pattern::publish, false, {{"a", 2, 3, 4096, Overflow::drop_newest}}});
  const CounterPage page;
  page.counters().lost.set(7);
  supervisor.send(Configure{plan}, page.descriptor().get());
  supervisor.send(Drain{});

  const Plan got = std::get<Configure>(device.receive_order().value()).plan;
  EXPECT_EQ(got.name, "builder/1");
  EXPECT_EQ(got.memory, plan.memory);
  EXPECT_TRUE(got.restarted);
  EXPECT_THAT(got.options.at("sources").values, testing::ElementsAre("1", "2"));
  EXPECT_EQ(got.inputs.at(0).channels.at(0).overflow, Overflow::drop_newest);
  EXPECT_EQ(got.inputs.at(0).channels.at(0).name_of(2), "a/2");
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

TEST_F(LineTest, NamesTheVersionOfAProgramThatSpeaksAnother) {
  const std::string first = ".[2,0,[]]";
  ASSERT_EQ(os::send_packet(device.socket(), std::as_bytes(std::span(first))), os::Io::done);
  EXPECT_THAT([&] { supervisor.receive_answer(); },
              ThrowsMessage<Error>(HasSubstr("here, 2 there")));
}

TEST(Codec, RefusesMalformedMessages) {
  const std::string whole = encode(Answer(Connected{true, {1, 300, 70000}}));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(decode_answer(whole.substr(0, size)), Error) << size;
  }
  using namespace std::string_literals;
  // Too long; of no kind; a flag of 2; a list longer than the message; a source of 2^32.
  for (const std::string& bytes : {whole + "x", "\x63"s, "\x01\x02\x00"s, "\x01\x01\xff\xff\x7f"s,
                                   "\x01\x01\x01\x80\x80\x80\x80\x10"s}) {
    EXPECT_THROW(decode_answer(bytes), Error) << bytes.size();
  }
}

}  // namespace
}  // namespace tailrace::detail

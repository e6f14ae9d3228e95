// How ends find each other at a network address.

#include "network/faulty_rails.hpp"

namespace tailrace::test {
namespace {

class Meeting : public OverFaultyRails {
 protected:
  void expect_a_link(const std::string& receivers, const std::string& senders) {
    Node far = make_node();
    Receiver in = far.pull(receivers);
    Node near = make_node();
    near.push(senders).send(numbered(near, 3, kib), ample).value();
    EXPECT_THAT(remaining_numbers(in), ElementsAre(3));
  }

  const std::string address = "tcp://" + first.place();
  const std::string port = std::to_string(first.number());
};

TEST_F(Meeting, AHostNameLeadsToItsAddress) {
  expect_a_link("tcp://localhost:" + port, address);
  expect_a_link(address, "tcp://localhost:" + port);
}

TEST_F(Meeting, AnAddressMayNameOnePlaceTwiceOrMixKindsOfRail) {
  expect_a_link(address + "," + first.place(), address + "," + first.place());
  Host far = make_host();
  Host near = make_host();
  const std::string mixed = address + ",faulty://" + second.place() + "/mixed";
  Receiver in = far.node.pull(mixed);
  Sender out = near.node.push(mixed);
  for (std::uint64_t i = 0; near.rails->at(second.place()).written < mib; ++i) {
    out.send(dense(near.node, i, mib), ample).value();
    ASSERT_TRUE(is_dense(in.receive(ample).value(), i, mib));
  }
}

TEST_F(Meeting, BothEndsMayBeOfOneNode) {
  Node node = make_node();
  Receiver in = node.pull(address);
  node.push(address).send(numbered(node, 1, kib), ample).value();
  EXPECT_THAT(remaining_numbers(in), ElementsAre(1));
}

TEST_F(Meeting, TheLinksOfGuestsOutliveTheHostAndOneOfThemTakesOver) {
  Node host = make_node();
  const Sender hosts_own = host.push(address);
  Node far = make_node();
  Node near = make_node();
  Receiver in = far.pull(address, {.senders = 2});
  Sender out = near.push(address);
  out.send(numbered(near, 1, kib), ample).value();
  EXPECT_EQ(next_number(in), 1U);

  host.close();
  Node late = make_node();
  late.push(address).send(numbered(late, 2, kib), ample).value();
  EXPECT_EQ(next_number(in), 2U);
  out.send(numbered(near, 3, kib), ample).value();
  EXPECT_EQ(next_number(in), 3U);
  EXPECT_EQ(out.stats().receivers, 1U);
}

TEST_F(Meeting, ThePortIsFreeOnceItsLastEndHasGone) {
  Node node = make_node();
  std::optional in = node.pull(address);
  const auto tcp = os::tcp_rails();
  EXPECT_EQ(tcp->listen(first.place()), nullptr);
  in.reset();
  EXPECT_TRUE(eventually([&] { return tcp->listen(first.place()) != nullptr; }));
}

TEST_F(Meeting, ANodeWhosePeerHasStoppedAnsweringClosesAllTheSame) {
  Host far = make_host({.network = {.linger = 0s}});
  Host near = make_host({.network = {.heartbeat = 1h, .linger = 20ms}});
  const Receiver in = far.node.pull(one_rail());
  Sender out = near.node.push(one_rail());
  out.wait_for_receivers(1, ample).value();
  far.rails->at(first.place()).cut = true;
  out.send(numbered(near.node, 1, kib)).value();
  EXPECT_THAT(out.close(2ms).reason(), HasSubstr("1 messages"));
  near.node.close();
  EXPECT_TRUE(eventually([&] { return near.node.stats().bytes_allocated == 0; }));
}

}  // namespace
}  // namespace tailrace::test

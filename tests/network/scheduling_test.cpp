// What goes down which rail, and how many times.

#include "network/faulty_rails.hpp"

namespace tailrace::test {
namespace {

class Scheduling : public OverFaultyRails {
 protected:
  /// The publisher listens, so that all it writes is counted in one place.
  void subscribe(std::size_t count, const ReceiverOptions& options = {}) {
    if (!out) out = near.node.publish(one_rail());
    for (; count != 0; --count) {
      hosts.push_back(make_host());
      subscribers.push_back(hosts.back().node.subscribe(one_rail(), options));
      out->wait_for_receivers(subscribers.size(), ample).value();
    }
  }
  std::uint64_t written() const { return near.rails->at(first.place()).written; }

  Host near = make_host();
  std::optional<Sender> out;
  std::vector<Host> hosts;
  std::vector<Receiver> subscribers;
};

TEST_F(Scheduling, SmallMessagesArePackedWhileTheRailIsBusy) {
  Host far = make_host({.memory = 64 * mib});
  Receiver in = far.node.pull(one_rail());
  out = near.node.push(one_rail(), {.window = 32 * mib});
  out->wait_for_receivers(1, ample).value();
  // With no room for it, the receiver leaves the first in the rail.
  Buffer hog = far.node.allocate(64 * mib).value();
  out->send(numbered(near.node, 0, 24 * mib)).value();
  for (std::uint64_t i = 1; i <= 5000; ++i) out->send(numbered(near.node, i)).value();
  const std::uint64_t before = near.rails->at(first.place()).writes;
  hog = {};
  for (std::uint64_t i = 0; i <= 5000; ++i) ASSERT_EQ(next_number(in), i);
  EXPECT_LT(near.rails->at(first.place()).writes - before, 1000U);
}

TEST_F(Scheduling, ALargeTransferThatIsStuckHoldsUpNoOtherChannel) {
  Host far = make_host({.memory = 64 * mib});
  const Receiver bulk_in = far.node.pull(one_rail("bulk"));
  Receiver small_in = far.node.pull(one_rail("small"));
  Sender bulk = near.node.push(one_rail("bulk"));
  Sender small = near.node.push(one_rail("small"));
  const Buffer hog = far.node.allocate(32 * mib).value();
  bulk.send(numbered(near.node, 0, 48 * mib), ample).value();
  for (std::uint64_t i = 0; i < 100; ++i) {
    small.send(numbered(near.node, i, 200), ample).value();
    ASSERT_EQ(next_number(small_in), i);
  }
  EXPECT_EQ(bulk.stats().queued, 1U);
}

TEST_F(Scheduling, ATransferFinishesWhileNeitherSideCalls) {
  Host far = make_host();
  Receiver in = far.node.pull(one_rail());
  out = near.node.push(one_rail());
  // A run of small messages first, after which both threads are driving the link themselves.
  for (std::uint64_t i = 0; i < 500; ++i) {
    out->send(numbered(near.node, i), ample).value();
    ASSERT_EQ(next_number(in), i);
  }
  out->send(dense(near.node, 1, 32 * mib), ample).value();
  EXPECT_TRUE(eventually([&] { return written() > 32 * mib; }));
  EXPECT_TRUE(is_dense(in.receive(ample).value(), 1, 32 * mib));
}

TEST_F(Scheduling, APublicationCrossesToAHostOnce) {
  subscribe(4);
  for (std::uint64_t i = 0; i < 8; ++i) {
    out->send(dense(near.node, i, i % 2 == 0 ? mib : 8), ample).value();
  }
  for (Receiver& in : subscribers) {
    for (std::uint64_t i = 0; i < 8; ++i) {
      const Message message = in.receive(ample).value();
      EXPECT_TRUE(is_dense(message, i, i % 2 == 0 ? mib : 8));
      EXPECT_FALSE(message[0].payload.writable());
    }
  }
  EXPECT_LT(written(), 5 * mib);
  for (const Host& host : hosts) {
    EXPECT_TRUE(eventually([&] { return host.node.stats().bytes_allocated == 0; }));
    EXPECT_EQ(host.node.stats().bytes_copied, 0U);
  }
}

TEST_F(Scheduling, SubscribersWithTheSameFilterShareACrossing) {
  subscribe(2, {.filter = {.sources = {1}}});
  subscribe(1, {.filter = {.sources = {2}}});
  Message message = numbered(near.node, 1, mib, 1);
  message.append(numbered(near.node, 2, mib, 2));
  out->send(std::move(message), ample).value();
  EXPECT_EQ(next_number(subscribers[0]), 1U);
  EXPECT_EQ(next_number(subscribers[1]), 1U);
  EXPECT_EQ(next_number(subscribers[2]), 2U);
  EXPECT_LT(written(), 3 * mib);
}

TEST_F(Scheduling, NoSubscriberWaitsOnTheOneThatCarriesForIt) {
  near = make_host({.network = {.heartbeat = 20ms, .linger = 0s}});
  subscribe(3, {.overflow = Overflow::drop_newest});
  const auto reaches_the_first = [&](std::uint64_t frame) {
    out->send(dense(near.node, frame, mib), ample).value();
    return is_dense(subscribers[0].receive(ample).value(), frame, mib);
  };
  const Buffer hog = hosts[2].node.allocate(1024 * mib).value();
  EXPECT_TRUE(reaches_the_first(1));
  hosts[1].rails->at(first.place()).cut = true;
  EXPECT_TRUE(reaches_the_first(2));
  EXPECT_TRUE(reaches_the_first(3));
  hosts[1].rails->at(first.place()).cut = false;
  for (std::uint64_t i = 1; i <= 3; ++i)
    EXPECT_TRUE(is_dense(subscribers[1].receive(ample).value(), i, mib));
}

}  // namespace
}  // namespace tailrace::test

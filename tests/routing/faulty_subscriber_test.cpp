// A mock subscriber gets its terms, or the head that it shares, wrong.

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "crash/mock_peer.hpp"
#include "link/local/local_out.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class FaultySubscriber : public Sandbox {
 protected:
  crash::MockReceiver connect(const detail::Welcome& terms) {
    const detail::LinkHost& host = detail::ChannelAccess::core(node)->host();
    auto [ours, theirs] = os::socket_pair();
    link = detail::make_local_out(
        host, {.address = "local://data", .shape = {}, .window = 4 * kib, .bell = bell},
        std::move(theirs));
    link->attach(std::make_shared<detail::Task>(host.engine, bell, [](const os::Bell&) {}));
    crash::MockReceiver mock(std::move(ours));
    mock.welcome(terms);
    link->service();
    return mock;
  }
  /// Four messages are queued for it, and six have been dropped.
  crash::MockReceiver overflowing() {
    crash::MockReceiver mock = connect({.overflow = std::uint16_t(Overflow::drop_oldest)});
    for (int i = 0; i < 10; ++i) EXPECT_TRUE(put());
    return mock;
  }
  bool put() {
    Message message = numbered(node, 0, kib);
    link->drop_oldest(detail::Demand::of(message));
    return link->try_put(message);
  }
  void expect_break(const std::string& why) {
    put();
    EXPECT_FALSE(link->service());
    EXPECT_THAT(link->fault(), HasSubstr(why));
  }

  Node node = make_node();
  std::shared_ptr<const os::Bell> bell = std::make_shared<const os::Bell>();
  std::unique_ptr<detail::OutLink> link;
};

TEST_F(FaultySubscriber, ASenselessFilterIsRefused) {
  const crash::MockReceiver never = connect({.every = 0});
  EXPECT_THAT(link->fault(), HasSubstr("`every`"));
  const crash::MockReceiver unlisted = connect({.sources = 3});
  EXPECT_THAT(link->fault(), HasSubstr("short packet"));
  EXPECT_EQ(link->terms(), nullptr);
}

TEST_F(FaultySubscriber, MovingTheHeadBackBreaksTheLink) {
  const crash::MockReceiver mock = overflowing();
  mock.page->flow.taken_slots = 2;
  expect_break("moved the head of its queue back");
}

TEST_F(FaultySubscriber, WritingOverTheOldestMessageBreaksTheLink) {
  const crash::MockReceiver lengthened = overflowing();
  lengthened.page->ring[6].head.more = 100;
  expect_break("wrote over a message");
  const crash::MockReceiver relabelled = overflowing();
  relabelled.page->ring[6].body.fill(std::byte{0xff});
  expect_break("had not taken");
}

TEST_F(FaultySubscriber, AHeadBeyondTheQueueOnlyPinsWhatItWasLent) {
  {
    const crash::MockReceiver mock = overflowing();
    mock.page->flow.taken_slots = ~std::uint64_t{0};
    for (int i = 0; i < 10; ++i) EXPECT_TRUE(put());
    link.reset();
  }
  EXPECT_TRUE(eventually([&] { return node.stats().bytes_allocated == 0; }));
}

}  // namespace
}  // namespace tailrace::test

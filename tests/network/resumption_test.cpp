// Rails that fail, fall silent and come back, under a link that must lose and repeat nothing.

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"
#include "network/faulty_rails.hpp"

namespace tailrace::test {
namespace {

class Resumption : public OverFaultyRails {
 protected:
  /// The receiver listens, or else the sender does.
  void connect(const std::string& address, bool receiver_listens = true) {
    if (receiver_listens) in = far.node.pull(address);
    out = near.node.push(address, {.window = 4 * mib});
    if (!receiver_listens) in = far.node.pull(address);
    out->wait_for_receivers(1, ample).value();
  }
  static std::size_t size_of(std::uint64_t frame) {
    constexpr std::array<std::size_t, 7> sizes{0, 64, 97, 5000, 8, 70 * kib, 600 * kib};
    return sizes[frame * frame / 3 % sizes.size()];
  }
  void stream(std::uint64_t count) {
    const Thread sender([&, from = sent] {
      for (std::uint64_t i = from; i < from + count; ++i)
        out->send(dense(near.node, i, size_of(i)), ample).value();
    });
    for (const std::uint64_t end = sent + count; sent < end; ++sent) {
      ASSERT_TRUE(is_dense(in->receive(ample).value(), sent, size_of(sent))) << sent;
    }
  }
  void expect_clean_end() {
    EXPECT_TRUE(out->close(ample));
    EXPECT_EQ(in->receive(ample).status(), Status::end_of_stream);
    EXPECT_EQ(out->stats().lost + out->stats().undelivered, 0U);
    EXPECT_TRUE(eventually(
        [&] { return near.node.stats().bytes_allocated + far.node.stats().bytes_allocated == 0; }));
  }
  void cut(const Port& port, bool on) {
    near.rails->at(port.place()).cut = on;
    far.rails->at(port.place()).cut = on;
  }
  /// For tests in which nothing hangs up, so that no peer is ever in doubt.
  void quicken(std::chrono::nanoseconds give_up_after = std::chrono::nanoseconds::max()) {
    near =
        make_host({.name = "near", .network = {.heartbeat = 20ms, .give_up_after = give_up_after}});
    far = make_host({.name = "far", .network = {.give_up_after = give_up_after}});
  }

  Host near = make_host({.name = "near"});
  Host far = make_host({.name = "far"});
  std::optional<Sender> out;
  std::optional<Receiver> in;
  std::uint64_t sent = 0;
};

TEST_F(Resumption, ARailThatMovesCrumbsCarriesEverything) {
  near.rails->at(first.place()).crumbs = far.rails->at(first.place()).crumbs = true;
  connect(one_rail());
  stream(200);
  expect_clean_end();
}

TEST_F(Resumption, ResetsAtRandomMomentsLoseAndRepeatNothing) {
  for (const bool receiver_listens : {true, false}) {
    for (const std::string& address : {one_rail(), two_rails()}) {
      connect(address, receiver_listens);
      const unsigned before = near.rails->at(first.place()).connections;
      const auto set_odds = [&](unsigned odds) {
        for (const Port* port : {&first, &second}) {
          near.rails->at(port->place()).crumbs = true;
          near.rails->at(port->place()).break_one_in = far.rails->at(port->place()).break_one_in =
              odds;
        }
      };
      set_odds(300);
      while (near.rails->at(first.place()).connections < before + 5 && !HasFailure()) stream(40);
      set_odds(0);
      expect_clean_end();
      in.reset();
      near = make_host();
      far = make_host();
    }
  }
}

TEST_F(Resumption, ACutSuspendsALinkUntilItHeals) {
  quicken();
  connect(one_rail());
  stream(20);
  cut(first, true);
  const Thread healer([&] {
    // By then both sides have counted their rail as silent many times over.
    std::this_thread::sleep_for(400ms);
    EXPECT_EQ(out->stats().receivers, 1U);
    EXPECT_EQ(in->stats().senders, 1U);
    cut(first, false);
  });
  stream(60);
  expect_clean_end();
}

TEST_F(Resumption, ASilentRailsShareGoesToTheOtherAndItIsUsedAgainWhenItReturns) {
  quicken();
  connect(two_rails());
  Weather& spare = near.rails->at(second.place());
  while (spare.written < mib && !HasFailure()) stream(20);
  cut(second, true);
  stream(60);
  cut(second, false);
  for (const std::uint64_t before = spare.written; spare.written < before + mib && !HasFailure();)
    stream(20);
  cut(first, true);
  stream(60);
  expect_clean_end();
}

TEST_F(Resumption, AnyOneRailOfAnAddressIsEnoughToStartWith) {
  quicken();
  cut(first, true);
  connect(two_rails());
  stream(20);
  expect_clean_end();
}

TEST_F(Resumption, APeerOutOfReachPastTheUsersDeadlineIsLostAndThenMetAfresh) {
  quicken(1s);
  connect(one_rail());
  stream(3);
  ASSERT_TRUE(eventually([&] { return out->stats().queued == 0; }));
  cut(first, true);
  out->send(dense(near.node, 99, kib), ample).value();
  const Result<Message> lost = in->receive(ample);
  EXPECT_EQ(lost.status(), Status::peer_lost);
  EXPECT_THAT(lost.reason(), HasSubstr("'near'"));
  ASSERT_TRUE(eventually([&] { return out->stats().receivers == 0; }));
  cut(first, false);
  // It is kept only if the rail had been given up before it could be handed over.
  if (out->stats().lost != 1) {
    EXPECT_TRUE(is_dense(in->receive(ample).value(), 99, kib));
  }
  stream(3);
}

TEST_F(Resumption, ARestartedReceiverIsNotTakenForTheOldOne) {
  far = make_host({.network = {.linger = 0s}});
  connect(one_rail());
  stream(3);
  ASSERT_TRUE(eventually([&] { return out->stats().queued == 0; }));
  // The old one goes without a word, and has a message that it may have taken.
  far.rails->at(first.place()).cut = true;
  out->send(numbered(near.node, 1, kib), ample).value();
  in.reset();
  far = make_host();
  in = far.node.pull(one_rail());
  ASSERT_TRUE(eventually([&] { return out->stats().lost == 1; }));
  stream(5);
}

TEST_F(Resumption, AcknowledgementsSurviveResets) {
  in = far.node.pull(one_rail());
  out = detail::ChannelAccess::wrap(detail::SendEnd::open(
      detail::ChannelAccess::core(near.node),
      {.address = one_rail(), .shape = {}, .at_least_once = true, .window = mib}));
  Weather& weather = far.rails->at(first.place());
  stream(1);
  weather.break_one_in = 100;
  for (const unsigned before = weather.connections;
       weather.connections < before + 5 && !HasFailure();)
    stream(20);
  weather.break_one_in = 0;
  expect_clean_end();
}

TEST_F(Resumption, WhatWasTakenAndNotAcknowledgedGoesToTheNextReceiver) {
  in = far.node.pull(one_rail());
  out = detail::ChannelAccess::wrap(detail::SendEnd::open(
      detail::ChannelAccess::core(near.node),
      {.address = one_rail(), .shape = {}, .at_least_once = true, .window = mib}));
  for (std::uint64_t i = 0; i < 3; ++i) out->send(numbered(near.node, i, kib), ample).value();
  EXPECT_EQ(next_number(*in), 0U);
  const Message unfinished = in->receive(ample).value();
  in->close();
  in = far.node.pull(one_rail());
  EXPECT_EQ(next_number(*in), 1U);
  EXPECT_EQ(next_number(*in), 2U);
  EXPECT_TRUE(out->close(ample));
}

TEST_F(Resumption, AReceiverWithAFullPoolHoldsItsSenderBackAndIsNotTakenForDead) {
  near = make_host({.network = {.heartbeat = 20ms, .give_up_after = 5s}});
  far = make_host({.memory = mib, .network = {.give_up_after = 700ms}});
  connect(one_rail());
  Buffer hog = far.node.allocate(mib).value();
  out->send(dense(near.node, 7, 100 * kib), ample).value();
  EXPECT_EQ(in->receive(1500ms).status(), Status::timeout);
  hog = {};
  EXPECT_TRUE(is_dense(in->receive(ample).value(), 7, 100 * kib));
}

TEST_F(Resumption, MessagesThatOvertakeOneAndFillThePoolDoNotKeepItOut) {
  near = make_host({.network = {.heartbeat = 20ms}});
  far = make_host({.memory = 8 * mib});
  connect(two_rails());
  Weather& spare = near.rails->at(second.place());
  while (spare.written < mib && !HasFailure()) stream(20);
  const Buffer hog = far.node.allocate(7 * mib, ample).value();
  // What goes down the second rail is now lost, and comes again behind all the rest.
  far.rails->at(second.place()).cut = true;
  const Thread sender([&] {
    for (std::uint64_t i = 0; i < 40; ++i) out->send(dense(near.node, i, 300 * kib), ample).value();
  });
  for (std::uint64_t i = 0; i < 40; ++i)
    ASSERT_TRUE(is_dense(in->receive(ample).value(), i, 300 * kib));
}

TEST_F(Resumption, AReceiverWithAFullPoolStillLearnsThatItsSenderHasGone) {
  near = make_host({.network = {.heartbeat = 20ms, .linger = 0s}});
  far = make_host({.memory = mib});
  connect(one_rail(), false);
  const Buffer hog = far.node.allocate(mib).value();
  out->send(dense(near.node, 7, 100 * kib), ample).value();
  near.node.close();
  EXPECT_EQ(in->receive(ample).status(), Status::peer_lost);
}

TEST_F(Resumption, AMessageGoesToAReceiverWithRoomForItOrIsCounted) {
  connect(one_rail(), false);
  Host small = make_host({.memory = mib});
  Receiver other = small.node.pull(one_rail());
  out->wait_for_receivers(2, ample).value();
  for (std::uint64_t i = 0; i < 2; ++i) out->send(numbered(near.node, i, 2 * mib), ample).value();
  EXPECT_EQ(next_number(*in), 0U);
  in.reset();
  ASSERT_TRUE(eventually([&] { return out->stats().undelivered == 1; }));
  out->send(numbered(near.node, 2, kib), ample).value();
  EXPECT_EQ(next_number(other), 2U);
}

TEST_F(Resumption, AFaultySenderIsRefusedAndTheFaultIsNamed) {
  connect(one_rail());
  stream(1);
  near.rails->at(first.place()).garbles = true;
  out->send(numbered(near.node, 1), ample).value();
  const Result<Message> outcome = in->receive(ample);
  EXPECT_EQ(outcome.status(), Status::refused);
  EXPECT_THAT(outcome.reason(), HasSubstr("'near'"));
  EXPECT_THAT(outcome.reason(), HasSubstr("unknown frame"));
}

}  // namespace
}  // namespace tailrace::test

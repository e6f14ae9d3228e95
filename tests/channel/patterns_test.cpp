#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "channel/router.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class Patterns : public OverEveryLink {
 protected:
  Node near = make_node({.name = "near"});
  Node far = make_node({.name = "far"});
};

TEST_P(Patterns, PushSharesMessagesEvenlyAmongReceiversWithCredit) {
  std::array workers{far.pull(address()), far.pull(address()), far.pull(address())};
  Sender out = near.push(address());
  out.wait_for_receivers(3, ample).value();
  for (std::uint64_t i = 0; i < 90; ++i) out.try_send(numbered(near, i)).value();
  near.close();
  std::vector<std::uint64_t> all;
  for (Receiver& worker : workers) {
    const auto share = remaining_numbers(worker);
    EXPECT_EQ(share.size(), 30U);
    EXPECT_TRUE(std::is_sorted(share.begin(), share.end()));
    all.insert(all.end(), share.begin(), share.end());
  }
  std::sort(all.begin(), all.end());
  EXPECT_EQ(all, numbers_below(90));
}

TEST_P(Patterns, PushPassesOverAReceiverWithNoCredit) {
  const Receiver stuck = far.pull(address());
  Sender out = near.push(address(), {.window = 2 * kib});
  out.wait_for_receivers(1, ample).value();
  fill_window(near, out, kib);
  Receiver worker = far.pull(address());
  for (std::uint64_t i = 0; i < 20; ++i) {
    out.send(numbered(near, i, kib), ample).value();
    EXPECT_EQ(next_number(worker), i);
  }
}

TEST_P(Patterns, PushGivesWhatAClosedReceiverLeftToAnother) {
  Receiver leaving = far.pull(address());
  Sender out = near.push(address());
  for (std::uint64_t i = 0; i < 6; ++i) {
    Message message = numbered(near, i, i % 2 == 0 ? 8 : kib);
    // Long enough, in one case, to go beside a local link's ring.
    while (message.size() < (i == 3 ? 2000 : i)) message.add({}, {});
    out.send(std::move(message), ample).value();
  }
  EXPECT_EQ(next_number(leaving), 0U);
  const Message kept = leaving.receive(ample).value();
  Receiver staying = far.pull(address());
  leaving.close();
  EXPECT_EQ(leaving.try_receive().status(), Status::closed);

  // The sender makes no call meanwhile.
  for (std::uint64_t i = 2; i < 6; ++i) {
    const Message message = staying.receive(ample).value();
    EXPECT_EQ(number_of(message), i);
    EXPECT_EQ(message.size(), i == 3 ? 2000 : i);
    EXPECT_TRUE(message[0].payload.writable());
  }
  out.close(ample).value();
  EXPECT_EQ(staying.receive(ample).status(), Status::end_of_stream);
  EXPECT_EQ(out.stats().lost + out.stats().undelivered, 0U);
  EXPECT_EQ(number_of(kept), 1U);
}

TEST_P(Patterns, PushKeepsWhatTheLastReceiverLeftForTheNextWhileClosing) {
  Receiver first = far.pull(address());
  Sender out = near.push(address(), {.window = 4 * kib});
  out.wait_for_receivers(1, ample).value();
  const std::uint64_t sent = fill_window(near, out, kib);
  const Thread closer([&] { out.close(ample).value(); });
  EXPECT_TRUE(closer.falls_asleep());
  first.close();
  Receiver second = far.pull(address());
  EXPECT_EQ(remaining_numbers(second), numbers_below(sent));
}

TEST_P(Patterns, PushCountsWhatNoReceiverWasLeftToTake) {
  Receiver in = far.pull(address());
  Sender out = near.push(address());
  for (std::uint64_t i = 0; i < 3; ++i) out.send(numbered(near, i, kib), ample).value();
  in.close();
  EXPECT_TRUE(eventually([&] { return out.stats().receivers == 0; }));
  EXPECT_THAT(out.close(2ms).reason(), HasSubstr("3 messages"));
  EXPECT_EQ(out.stats().undelivered, 3U);
  EXPECT_TRUE(eventually([&] { return near.stats().bytes_allocated == 0; }));
}

TEST_P(Patterns, PushDeliversEachMessageOnceWhileWorkersComeAndGo) {
  constexpr std::uint64_t count = 1500;
  Sender out = near.push(address(), {.window = 8 * kib});
  std::vector<std::atomic<int>> seen(count);
  std::atomic<std::uint64_t> taken{0};
  const auto work = [&] {
    for (const Deadline deadline(ample); taken < count && !deadline.passed();) {
      Receiver in = far.pull(address());
      for (int left = 17; left > 0 && taken < count && !deadline.passed();) {
        Result<Message> message = in.receive(20ms);
        if (message.status() == Status::timeout) continue;
        if (!message) break;
        --left;
        ++seen.at(number_of(*message));
        ++taken;
      }
    }
  };
  {
    const Thread one(work);
    const Thread two(work);
    for (std::uint64_t i = 0; i < count; ++i) out.send(numbered(near, i, 500), ample).value();
    out.close(ample).value();
  }
  EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), count);
}

TEST_P(Patterns, SendersTakeTurnsAndEachKeepsItsOrder) {
  Receiver in = far.pull(address());
  std::array senders{near.push(address()), near.push(address())};
  for (std::uint32_t source = 0; source < 2; ++source) {
    for (std::uint64_t i = 0; i < 10; ++i) {
      senders[source].send(numbered(near, i, 8, source), ample).value();
    }
  }
  ASSERT_TRUE(eventually([&] { return in.stats().senders == 2; }));
  if (over_network()) near.close();  // Which waits until everything has arrived.
  for (std::uint64_t i = 0; i < 20; ++i) EXPECT_EQ(next_number(in), i / 2);
}

TEST_P(Patterns, ByFrameSendersAgreeOnEachFramesReceiver) {
  constexpr std::uint32_t receivers = 3;
  std::vector<Receiver> builders;
  for (std::uint32_t index = receivers; index-- > 0;) {
    builders.push_back(far.pull_by_frame(address(), index, receivers, {.senders = 2}));
  }
  for (const bool rising : {true, false}) {
    Node source = make_node();
    Sender out = source.push_by_frame(address(), receivers);
    for (std::uint64_t i = 0; i < 300; ++i) {
      out.send(numbered(source, rising ? i : 299 - i), ample).value();
    }
  }
  for (Receiver& builder : builders) {
    std::map<std::uint64_t, int> parts;
    for (const std::uint64_t frame : remaining_numbers(builder)) ++parts[frame];
    EXPECT_THAT(parts, testing::Each(testing::Pair(testing::_, 2)));
    EXPECT_NEAR(static_cast<double>(parts.size()), 100, 5);
  }
}

TEST(ByFrame, SpreadsConsecutiveAndStridedIdsEvenly) {
  for (const std::uint64_t stride : {1U, 2U, 3U, 32U, 128U, 256U, 1000U, 3564U, 65536U}) {
    for (const std::uint32_t receivers : {1U, 2U, 3U, 7U, 16U}) {
      std::vector<int> load(receivers);
      for (std::uint64_t i = 0; i < std::uint64_t{1000} * receivers; ++i) {
        ++load.at(detail::receiver_of(123456789 + i * stride, receivers));
      }
      EXPECT_LE(*std::max_element(load.begin(), load.end()), 1100) << stride << " " << receivers;
    }
  }
}

TEST_P(Patterns, ByFrameKeepsAFrameForItsOwnReceiversSuccessor) {
  const std::uint32_t index = detail::receiver_of(5, 2);
  Receiver other = far.pull_by_frame(address(), 1 - index, 2);
  Sender out = near.push_by_frame(address(), 2);
  EXPECT_EQ(out.send(numbered(near, 5), 2ms).status(), Status::timeout);
  Receiver first = far.pull_by_frame(address(), index, 2);
  out.send(numbered(near, 5, kib), ample).value();
  first.close();
  Receiver second = far.pull_by_frame(address(), index, 2);
  EXPECT_EQ(next_number(second), 5U);
  EXPECT_EQ(other.try_receive().status(), Status::would_block);
}

TEST_P(Patterns, ByFrameRefusesAMessageThatMixesFrames) {
  Sender out = near.push_by_frame(address(), 1);
  Message message = numbered(near, 1);
  message.append(numbered(near, 2));
  EXPECT_THAT([&] { return out.send(std::move(message)); },
              ThrowsMessage<Error>(HasSubstr("frames 1 and 2")));
}

TEST_P(Patterns, PublishGivesEverySubscriberAReadOnlyView) {
  std::array subscribers{far.subscribe(address()), far.subscribe(address())};
  Sender out = near.publish(address());
  out.wait_for_receivers(2, ample).value();
  for (const std::size_t size : {std::size_t{8}, mib}) {
    out.send(numbered(near, size, size), ample).value();
    for (Receiver& in : subscribers) {
      Message message = in.receive(ample).value();
      EXPECT_EQ(number_of(message), size);
      EXPECT_THROW(message[0].payload.bytes(), Error);
    }
  }
  EXPECT_EQ(near.stats().bytes_copied, 0U);
  EXPECT_TRUE(eventually([&] { return near.stats().bytes_allocated == 0; }));
}

TEST_P(Patterns, ASubscriberThatWasWaitedForMissesNothing) {
  Sender out = near.publish(address());
  out.try_send(numbered(near, 99)).value();
  EXPECT_EQ(out.stats().unheard, 1U);
  EXPECT_EQ(out.wait_for_receivers(1, 2ms).status(), Status::timeout);
  const Thread publisher([&] {
    out.wait_for_receivers(2, ample).value();
    for (std::uint64_t i = 0; i < 50; ++i) out.try_send(numbered(near, i)).value();
    out.close(ample).value();
  });
  std::array subscribers{far.subscribe(address()), far.subscribe(address())};
  for (Receiver& in : subscribers) EXPECT_EQ(remaining_numbers(in), numbers_below(50));
}

TEST_P(Patterns, ASlowSubscriberThatDropsCostsTheOtherNothingAndEachDropIsCounted) {
  Receiver slow = far.subscribe(address(), {.overflow = Overflow::drop_newest});
  Receiver quick = far.subscribe(address());
  Sender out = near.publish(address(), {.window = 4 * kib});
  out.wait_for_receivers(2, ample).value();
  for (std::uint64_t i = 0; i < 100; ++i) {
    out.try_send(numbered(near, i, kib)).value();
    EXPECT_EQ(next_number(quick), i);
    ASSERT_TRUE(has_queued(out, std::min<std::uint64_t>(i + 1, 4)));
  }
  EXPECT_EQ(next_number(slow), 0U);
  ASSERT_TRUE(has_queued(out, 3));
  out.try_send(numbered(near, 100, kib)).value();
  EXPECT_EQ(out.stats().dropped, 96U);
  near.close();
  EXPECT_THAT(remaining_numbers(slow), ElementsAre(1, 2, 3, 100));
  EXPECT_EQ(slow.stats().dropped, 96U);
  EXPECT_EQ(quick.stats().dropped, 0U);
}

TEST_P(Patterns, ASlowSubscriberThatBlocksHoldsAMessageBackFromAllUntilItLeaves) {
  Receiver quick = far.subscribe(address());
  Receiver slow = far.subscribe(address());
  Sender out = near.publish(address(), {.window = kib});
  out.wait_for_receivers(2, ample).value();
  out.try_send(numbered(near, 0, kib)).value();
  EXPECT_EQ(next_number(quick), 0U);
  Message message = numbered(near, 1, kib);
  EXPECT_EQ(out.try_send(std::move(message)).status(), Status::would_block);
  EXPECT_TRUE(message[0].payload.writable());
  EXPECT_EQ(quick.try_receive().status(), Status::would_block);

  const Thread publisher([&] { out.send(std::move(message), ample).value(); });
  EXPECT_TRUE(publisher.falls_asleep());
  slow.close();
  EXPECT_EQ(next_number(quick), 1U);
  EXPECT_EQ(out.stats().undelivered, 1U);
}

TEST_P(Patterns, EndsThatDisagreeAreRefusedAndToldOnWhat) {
  const auto says = [](const char* words) { return ThrowsMessage<Error>(HasSubstr(words)); };
  // Over a network the refusal comes with the first call.
  const auto send = [](Sender out) {
    if (over_network()) out.wait_for_receivers(1, ample).value();
  };
  const auto receive = [](Receiver in) {
    if (over_network()) in.receive(ample).value();
  };
  Receiver in = far.pull_by_frame(address(), 0, 2);
  EXPECT_THAT([&] { send(near.push(address())); }, says("pattern is push"));
  EXPECT_THAT([&] { receive(near.subscribe(address())); }, says("another end's is by-frame"));
  EXPECT_THAT([&] { send(near.push_by_frame(address(), 3)); }, says("among 3 receivers"));
  EXPECT_THAT([&] { receive(near.pull_by_frame(address(), 1, 3)); }, says("among 3 receivers"));
  EXPECT_THAT([&] { receive(near.pull_by_frame(address(), 0, 2)); },
              says("receiver 0 is already taken"));

  near.push_by_frame(address(), 2).send(numbered(near, 0), ample).value();
  EXPECT_THAT(remaining_numbers(in), ElementsAre(0));
  in.close();
  EXPECT_NO_THROW(near.publish(address()));
}

TEST_P(Patterns, NodesOfDifferentDomainsNeverMeet) {
  Node stranger = make_node({.domain = "other"});
  Receiver in = far.pull(address());
  const Receiver of_another_pattern = stranger.subscribe(address());
  Sender out = near.push(address());
  EXPECT_EQ(out.wait_for_receivers(2, 5ms).status(), Status::timeout);
  EXPECT_EQ(of_another_pattern.stats().senders, 0U);
}

TEST_P(Patterns, MistakesInOpeningAChannelAreExplained) {
  const auto says = [](const char* words) { return ThrowsMessage<Error>(HasSubstr(words)); };
  EXPECT_THAT([&] { near.push("data"); }, says("local://NAME"));
  EXPECT_THAT([&] { near.pull("smoke://data"); }, says("is not an address"));
  for (const char* name : {"", "a/b", ".hidden", "two words"}) {
    EXPECT_THAT([&] { near.pull(address(name)); }, says("cannot name a channel"));
  }
  EXPECT_THAT([&] { near.push_by_frame(address(), 0); }, says("not 0"));
  EXPECT_THAT([&] { near.pull_by_frame(address(), 2, 2); }, says("count from 0"));
  EXPECT_THAT([&] { near.pull(address(), {.overflow = Overflow::drop_newest}); },
              says("only a subscriber"));
}

INSTANTIATE_TEST_SUITE_P(Every, Patterns, Patterns::schemes_with_network(), Patterns::label);

}  // namespace
}  // namespace tailrace::test

// What every kind of link must do, seen through a push channel between two nodes.

#include <rapidcheck.h>

#include <optional>
#include <tuple>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class Link : public OverEveryLink {
 protected:
  void connect(const SenderOptions& options = {}) {
    in = far.pull(address(), {.decompress = false});  // Any flags may be sent.
    out = near.push(address(), options);
    out->wait_for_receivers(1, ample).value();
  }

  Message carry(Message message) {
    out->send(std::move(message), ample).value();
    return in->receive(ample).value();
  }

  /// Each part has user bytes, so it takes as much of a link as a part can. One in 16 is a loan.
  Message with_parts(std::size_t count, std::uint64_t frame) {
    Message message;
    for (std::uint32_t index = 0; index < count; ++index) {
      message.add({.frame = frame, .index = index, .user = marked_user_bytes(3, index)},
                  marked_buffer(near, index % 16 == 0 ? 100 : 4, frame + index));
    }
    return message;
  }

  static bool has_parts(const Message& message, std::size_t count, std::uint64_t frame) {
    for (std::uint32_t index = 0; index < message.size(); ++index) {
      const auto& [header, payload] = message[index];
      if (header.frame != frame || header.index != index || header.user.view().size() != 3 ||
          payload.size() != (index % 16 == 0 ? 100 : 4) || !is_marked(header.user.view(), index) ||
          !is_marked(payload.view(), frame + index)) {
        return false;
      }
    }
    return message.size() == count;
  }

  bool all_memory_comes_back() {
    return eventually([&] {
      return near.stats().bytes_lent + near.stats().bytes_allocated + far.stats().bytes_borrowed ==
             0;
    });
  }

  Node near = make_node({.name = "near", .memory = 8192 * mib});
  Node far = make_node({.name = "far"});
  std::optional<Sender> out;
  std::optional<Receiver> in;
};

auto fields_of(const Header& header) {
  return std::tuple(header.source, header.frame, header.index, header.last, header.kind,
                    header.flags, header.encoding, header.type);
}

TEST_P(Link, CarriesEverySizeAroundTheInlineLimitIntactAndInOrder) {
  connect();
  constexpr std::size_t largest = 3 * inline_limit;
  for (std::size_t size = 0; size <= largest; ++size) {
    Message message = numbered(near, size, size);
    message[0].header.user = marked_user_bytes(size % (UserBytes::limit + 1), ~size);
    out->try_send(std::move(message)).value();
    EXPECT_TRUE(message.empty());
  }
  for (std::size_t size = 0; size <= largest; ++size) {
    const Message message = in->receive(ample).value();
    ASSERT_EQ(message.size(), 1U);
    EXPECT_EQ(number_of(message), size);
    EXPECT_EQ(message[0].payload.size(), size);
    EXPECT_EQ(message[0].header.user.view().size(), size % (UserBytes::limit + 1));
    EXPECT_TRUE(is_marked(message[0].header.user.view(), ~size));
  }
  EXPECT_EQ(out->stats().messages, largest + 1);
  EXPECT_EQ(in->stats().messages, largest + 1);
  EXPECT_EQ(out->stats().bytes, largest * (largest + 1) / 2);
  EXPECT_EQ(in->stats().bytes, out->stats().bytes);
  EXPECT_EQ(near.stats().bytes_copied + far.stats().bytes_copied, 0U);
  EXPECT_TRUE(all_memory_comes_back());
}

TEST_P(Link, CarriesAnyHeadersWithTheirPayloadsAndWritability) {
  connect();
  EXPECT_TRUE(rc::check([&] {
    Message message;
    std::vector<std::tuple<Header, std::size_t, bool>> sent;
    for (int parts = *rc::gen::inRange(1, 12); parts > 0; --parts) {
      const auto bits = *rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>());
      const Header header{
          .source = static_cast<std::uint32_t>(bits >> 32U),
          .frame = bits,
          .index = static_cast<std::uint32_t>(bits),
          .last = *rc::gen::arbitrary<bool>(),
          .kind = static_cast<std::uint16_t>(bits >> 8U),
          .flags = static_cast<std::uint32_t>(bits >> 16U),
          .encoding = *rc::gen::element(Encoding::none, Encoding::zstd, Encoding::lz4),
          .user = marked_user_bytes(*rc::gen::element(0U, 0U, 1U, 96U), bits + 1),
          .type = static_cast<std::uint32_t>(bits >> 24U)};
      const std::size_t size = *rc::gen::element(0U, 1U, 95U, 96U, 97U, 4096U, 70000U);
      const bool writable = *rc::gen::arbitrary<bool>();
      Buffer payload = marked_buffer(near, size, bits);
      message.add(header, writable ? std::move(payload) : payload.share());
      sent.emplace_back(header, size, writable);
    }
    const Message got = carry(std::move(message));
    RC_ASSERT(got.size() == sent.size());
    for (std::size_t i = 0; i < sent.size(); ++i) {
      const auto& [header, size, writable] = sent[i];
      const bool same = fields_of(got[i].header) == fields_of(header) &&
                        got[i].header.user.view().size() == header.user.view().size();
      RC_ASSERT(same && is_marked(got[i].header.user.view(), header.frame + 1));
      RC_ASSERT(got[i].payload.size() == size && is_marked(got[i].payload.view(), header.frame));
      RC_ASSERT(got[i].payload.writable() == writable);
    }
  }));
  EXPECT_TRUE(all_memory_comes_back());
}

TEST_P(Link, CarriesPartsThatHaveNoBuffer) {
  connect();
  EXPECT_EQ(carry({{.frame = 7}, {}})[0].header.frame, 7U);
  Message message({.index = 0}, {});
  message.add({.index = 1}, marked_buffer(near, kib, 1));
  message.add({.index = 2}, {});
  const Message got = carry(std::move(message));
  ASSERT_EQ(got.size(), 3U);
  EXPECT_EQ(got.payload_bytes(), kib);
  EXPECT_TRUE(is_marked(got[1].payload.view(), 1));
}

TEST_P(Link, CarriesSlicesOfOneAllocation) {
  connect();
  Buffer whole = marked_buffer(near, 8 * kib, 1);
  for (const std::size_t length : {1U, 96U, 97U, 4001U}) {
    const Message got = carry({{}, whole.slice(33, length)});
    ASSERT_EQ(got[0].payload.size(), length);
    EXPECT_FALSE(got[0].payload.writable());
    EXPECT_EQ(std::memcmp(got[0].payload.view().data(), &whole.view()[33], length), 0);
  }
}

TEST_P(Link, CarriesLongMessagesOneAfterAnotherUpToThePartLimit) {
  connect();
  const std::vector<std::size_t> counts{2,    512, 513,  1025, 1025, 3000, 1, Message::part_limit,
                                        2049, 511, 2048, 1};
  const Thread sender([&] {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      out->send(with_parts(counts[i], i), ample).value();
    }
  });
  for (std::size_t i = 0; i < counts.size(); ++i) {
    EXPECT_TRUE(has_parts(in->receive(ample).value(), counts[i], i)) << counts[i];
  }
}

TEST_P(Link, CarriesAsManyLoansAsAMessageMayHavePartsAgainAndAgain) {
  connect();
  Buffer whole = marked_buffer(near, 128, 1);
  for (int round = 0; round < 3; ++round) {
    Message message;
    while (message.size() < Message::part_limit) message.add({}, whole.share());
    EXPECT_EQ(carry(std::move(message)).payload_bytes(), 128 * Message::part_limit);
  }
}

TEST_P(Link, TurnsAwayAMessageWithNoPartsOrTooMany) {
  connect();
  EXPECT_THAT([&] { return out->send({}); }, ThrowsMessage<Error>(HasSubstr("no parts")));
  Message message;
  while (message.size() <= Message::part_limit) message.add({}, {});
  EXPECT_EQ(out->send(std::move(message)).status(), Status::too_large);
  EXPECT_EQ(message.size(), Message::part_limit + 1);
}

TEST_P(Link, KeepsMessagesWholeWhereTheRingWrapsAround) {
  connect();
  // A message's slots do not divide the ring, so each lap ends at another point in one.
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  while (received < 9000) {
    while (out->try_send(with_parts(3, sent))) ++sent;
    for (const std::uint64_t end = received + (sent - received) * 2 / 3; received < end;) {
      ASSERT_TRUE(has_parts(in->receive(ample).value(), 3, received++));
    }
    ASSERT_TRUE(has_queued(*out, sent - received));
  }
}

TEST_P(Link, CountsCreditInBytesAndGivesItBackAsMessagesAreTaken) {
  connect({.window = 10 * kib});
  EXPECT_EQ(fill_window(near, *out, 3 * kib), 3U);
  EXPECT_TRUE(out->try_send(numbered(near, 3, kib)));
  EXPECT_EQ(out->try_send(numbered(near, 4, 1)).status(), Status::would_block);
  EXPECT_EQ(out->stats().queued, 4U);
  EXPECT_EQ(out->stats().stalls, 2U);

  const Message kept = in->receive(ample).value();
  EXPECT_TRUE(has_queued(*out, 3));
  EXPECT_EQ(fill_window(near, *out, kib), 3U);
}

TEST_P(Link, PassesOneMessageLargerThanTheWindowAtATime) {
  connect({.window = kib});
  out->try_send(numbered(near, 0)).value();
  EXPECT_EQ(fill_window(near, *out, mib), 0U);
  EXPECT_EQ(next_number(*in), 0U);
  EXPECT_TRUE(has_queued(*out, 0));
  EXPECT_EQ(fill_window(near, *out, mib), 1U);
  EXPECT_EQ(in->receive(ample).value().payload_bytes(), mib);
}

TEST_P(Link, CarriesAMessageOverFourGibibytesOrSaysWhyNot) {
  constexpr std::size_t size = 4096 * mib + 4097;
  if (over_network()) {
    // There the receiver needs the room. The tests between namespaces give it that.
    connect();
    Message message = numbered(near, 5, size);
    const Result<> sent = out->send(std::move(message), ample);
    EXPECT_EQ(sent.status(), Status::too_large);
    EXPECT_THAT(sent.reason(), HasSubstr("`memory` of a receiver"));
    EXPECT_EQ(number_of(message), 5U);
    return;
  }
  connect();
  const Message got = carry(numbered(near, 5, size));
  EXPECT_EQ(got[0].payload.size(), size);
  EXPECT_EQ(number_of(got), 5U);
  EXPECT_EQ(in->stats().bytes, size);
  EXPECT_EQ(near.stats().bytes_copied, 0U);
}

TEST_P(Link, LeavesAMessageIntactAfterEachKindOfFailure) {
  out = near.push(address(), {.window = kib});
  Message message = numbered(near, 9, kib);
  EXPECT_EQ(out->try_send(std::move(message)).status(), Status::would_block);
  EXPECT_EQ(out->send(std::move(message), 2ms).status(), Status::timeout);
  in = far.pull(address());
  out->send(numbered(near, 8, kib), ample).value();
  EXPECT_EQ(out->try_send(std::move(message)).status(), Status::would_block);
  EXPECT_EQ(out->send(std::move(message), 2ms).status(), Status::timeout);
  EXPECT_EQ(next_number(*in), 8U);
  out->close(ample).value();
  EXPECT_EQ(out->send(std::move(message)).status(), Status::closed);
  ASSERT_EQ(message.size(), 1U);
  EXPECT_EQ(number_of(message), 9U);
  EXPECT_TRUE(message[0].payload.writable());
  EXPECT_EQ(out->stats().messages, 1U);
}

TEST_P(Link, GivesUpOnAReceiveNoSoonerThanItsDeadline) {
  connect();
  EXPECT_EQ(in->try_receive().status(), Status::would_block);
  EXPECT_EQ(in->receive(-1s).status(), Status::timeout);
  const Deadline deadline(5ms);
  EXPECT_EQ(in->receive(deadline).status(), Status::timeout);
  EXPECT_TRUE(deadline.passed());
  EXPECT_EQ(number_of(carry(numbered(near, 1))), 1U);
}

TEST_P(Link, WakesASenderThatStartedFirst) {
  out = near.push(address());
  const Thread sender([&] { out->send(numbered(near, 1, kib)).value(); });
  EXPECT_TRUE(sender.falls_asleep());
  in = far.pull(address());
  EXPECT_EQ(next_number(*in), 1U);
}

TEST_P(Link, WakesAReceiverThatStartedFirst) {
  in = far.pull(address());
  const Thread receiver([&] { EXPECT_EQ(number_of(in->receive().value()), 1U); });
  EXPECT_TRUE(receiver.falls_asleep());
  out = near.push(address());
  out->send(numbered(near, 1, kib), ample).value();
}

TEST_P(Link, WakesABlockedSenderAsSoonAsOneMessageIsTaken) {
  connect({.window = 16 * kib});
  const std::uint64_t sent = fill_window(near, *out, kib);
  const Thread sender([&] { out->send(numbered(near, sent, kib), ample).value(); });
  EXPECT_TRUE(sender.falls_asleep());
  EXPECT_EQ(next_number(*in), 0U);
}

TEST_P(Link, DeliversWhatWasQueuedWhenTheSendersNodeWent) {
  connect({.window = 20 * kib});
  const std::uint64_t sent = fill_window(near, *out, kib);
  out.reset();
  near = make_node();
  EXPECT_EQ(remaining_numbers(*in), numbers_below(sent));
  EXPECT_EQ(in->try_receive().status(), Status::end_of_stream);
}

TEST_P(Link, EndsAStreamInWhichNothingWasSent) {
  in = far.pull(address());
  near.push(address());
  EXPECT_EQ(in->receive(ample).status(), Status::end_of_stream);
}

TEST_P(Link, EndsTheStreamOnlyWhenEverySenderHas) {
  in = far.pull(address(), {.senders = 3});
  for (std::uint64_t i = 0; i < 3; ++i) {
    EXPECT_EQ(in->try_receive().status(), Status::would_block);
    near.push(address()).send(numbered(near, i), ample).value();
    EXPECT_EQ(next_number(*in), i);
  }
  EXPECT_EQ(in->receive(ample).status(), Status::end_of_stream);
}

TEST_P(Link, KeepsTheStreamOpenForASenderBeyondThoseExpected) {
  connect();
  Sender other = near.push(address());
  other.send(numbered(near, 1), ample).value();
  out.reset();
  EXPECT_EQ(next_number(*in), 1U);
  EXPECT_EQ(in->receive(2ms).status(), Status::timeout);
  other.close(ample).value();
  EXPECT_EQ(in->receive(ample).status(), Status::end_of_stream);
}

TEST_P(Link, ReportsAHangUpOnceAndNeverAsTheEndOfTheStream) {
  in = far.pull(address());
  const auto failing_sender = [&] {
    Sender doomed = near.push(address());
    doomed.send(numbered(near, 1, kib), ample).value();
    throw std::logic_error("the application failed");
  };
  EXPECT_THROW(failing_sender(), std::logic_error);
  EXPECT_EQ(next_number(*in), 1U);
  const Result<Message> lost = in->receive(ample);
  EXPECT_EQ(lost.status(), Status::peer_lost);
  EXPECT_THAT(lost.reason(), HasSubstr("'near'"));
  EXPECT_EQ(in->try_receive().status(), Status::would_block);

  near.push(address()).send(numbered(near, 2), ample).value();
  EXPECT_THAT(remaining_numbers(*in), ElementsAre(2));
}

TEST_P(Link, ClosesOnceEverythingHasBeenTaken) {
  connect({.window = 4 * kib});
  const std::uint64_t sent = fill_window(near, *out, kib);
  const Thread closer([&] { out->close(ample).value(); });
  EXPECT_TRUE(closer.falls_asleep());
  EXPECT_EQ(remaining_numbers(*in), numbers_below(sent));
}

TEST_P(Link, SaysAtTheDeadlineOfCloseHowMuchWasNotTaken) {
  connect({.window = 5 * kib});
  ASSERT_EQ(fill_window(near, *out, kib), 5U);
  EXPECT_EQ(next_number(*in), 0U);
  EXPECT_TRUE(has_queued(*out, 4));
  const Result<> closed = out->close(2ms);
  EXPECT_EQ(closed.status(), Status::timeout);
  EXPECT_THAT(closed.reason(), HasSubstr("4 messages"));
  EXPECT_EQ(out->stats().queued, 4U);
  EXPECT_THAT(remaining_numbers(*in), ElementsAre(1, 2, 3, 4));
}

TEST_P(Link, LetsAStageChangeAPayloadAndSendItOnWithNoCopy) {
  connect();
  Node last = make_node();
  Receiver sink = last.pull(address("changed"));
  Sender onward = far.push(address("changed"));
  Message message = carry(numbered(near, 1, mib));
  message[0].header.frame = 2;
  mark(message[0].payload.bytes(), 2);
  onward.send(std::move(message), ample).value();
  EXPECT_EQ(next_number(sink), 2U);
  EXPECT_EQ(near.stats().bytes_copied + far.stats().bytes_copied + last.stats().bytes_copied, 0U);
  EXPECT_TRUE(all_memory_comes_back());
}

TEST_P(Link, GivesAnOwnerItsOwnBufferBackRoundAfterRound) {
  connect();
  Receiver home = near.pull(address("back"));
  Sender back = far.push(address("back"));
  Message message = numbered(near, 0, 64 * kib);
  const std::byte* const place = message[0].payload.view().data();
  for (std::uint64_t round = 1; round <= 200; ++round) {
    Message away = carry(std::move(message));
    away[0].header.frame = round;
    mark(away[0].payload.bytes(), round);
    back.send(std::move(away), ample).value();
    message = home.receive(ample).value();
    ASSERT_EQ(number_of(message), round);
    ASSERT_TRUE(over_network() || message[0].payload.bytes().data() == place);
  }
  EXPECT_TRUE(eventually([&] { return near.stats().bytes_lent + far.stats().bytes_lent == 0; }));
  message = {};
  EXPECT_TRUE(all_memory_comes_back());
}

TEST_P(Link, LeavesAReceivedBufferUsableAfterBothNodesHaveGone) {
  connect();
  Message message = carry(numbered(near, 1, mib));
  out.reset();
  in.reset();
  near = make_node();
  far = make_node();
  EXPECT_EQ(number_of(message), 1U);
  mark(message[0].payload.bytes(), 2);
}

INSTANTIATE_TEST_SUITE_P(Every, Link, Link::schemes_with_network(), Link::label);

}  // namespace
}  // namespace tailrace::test

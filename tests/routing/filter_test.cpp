#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class Filters : public OverEveryLink {
 protected:
  Sender publisher(std::size_t subscribers, const SenderOptions& options = {}) {
    Sender out = near.publish(address(), options);
    out.wait_for_receivers(subscribers, ample).value();
    return out;
  }
  /// One part from each of the sources 0 to 2.
  Message three_sources(std::uint64_t frame, std::size_t size) {
    Message message;
    for (std::uint32_t source = 0; source < 3; ++source) {
      message.add({.source = source, .frame = frame, .user = marked_user_bytes(5, source)},
                  marked_buffer(near, size, frame));
    }
    return message;
  }

  Node near = make_node({.name = "near"});
  Node far = make_node({.name = "far"});
};

TEST_P(Filters, EachConditionSelectsAndAllMustHold) {
  const std::vector<std::pair<Filter, std::vector<std::uint64_t>>> cases{
      {{}, numbers_below(12)},
      {{.sources = {2, 0}}, {0, 2, 4, 6, 8, 10}},
      {{.kinds = {1}}, {1, 4, 7, 10}},
      {{.flags = flag::late | flag::first_user}, {6, 7}},
      {{.without_flags = flag::late | flag::first_user}, {0, 1, 2, 3}},
      {{.every = 5}, {0, 5, 10}},
      {{.sources = {2}, .kinds = {0, 1}, .without_flags = flag::late, .every = 2}, {10}},
  };
  std::vector<Receiver> subscribers;
  subscribers.reserve(cases.size());
  for (const auto& one : cases)
    subscribers.push_back(far.subscribe(address(), {.filter = one.first}));
  Sender out = publisher(cases.size());
  for (std::uint32_t i = 0; i < 12; ++i) {
    Message message = numbered(near, i, 200, i % 4);
    message[0].header.kind = static_cast<std::uint16_t>(i % 3);
    message[0].header.flags = (i >= 4 && i < 8 ? flag::late : 0) | (i >= 6 ? flag::first_user : 0);
    out.try_send(std::move(message)).value();
  }
  near.close();
  std::uint64_t left_out = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(remaining_numbers(subscribers[i]), cases[i].second) << i;
    left_out += 12 - cases[i].second.size();
  }
  EXPECT_EQ(out.stats().filtered, left_out);
  EXPECT_EQ(out.stats().unwanted, 0U);
}

TEST_P(Filters, ASubscriberGetsJustTheMatchingPartsAndHoldsNoOthers) {
  Receiver ends = far.subscribe(address(), {.filter = {.sources = {0, 2}}});
  Sender out = publisher(1);
  out.send(three_sources(7, kib), ample).value();
  EXPECT_EQ(near.stats().bytes_allocated, 2 * kib);
  const Message got = ends.receive(ample).value();
  ASSERT_EQ(got.size(), 2U);
  EXPECT_EQ(got[1].header.source, 2U);
  EXPECT_TRUE(is_marked(got[1].header.user.view(), 2));
  EXPECT_TRUE(is_marked(got[1].payload.view(), 7));
  EXPECT_EQ(near.stats().bytes_copied, 0U);
}

TEST_P(Filters, WhatIsUnwantedTakesNoCreditAndWakesNobody) {
  Receiver in = far.subscribe(address(), {.filter = {.sources = {1}}});
  Sender out = publisher(1, {.window = kib});
  static_cast<void>(in.try_receive());
  const int descriptor = in.descriptor();
  for (std::uint64_t i = 0; i < 5000; ++i) out.try_send(numbered(near, i, kib)).value();
  EXPECT_FALSE(readable(descriptor));
  const SenderStats stats = out.stats();
  EXPECT_EQ(stats.unwanted, 5000U);
  EXPECT_EQ(stats.queued + stats.dropped + stats.undelivered + stats.unheard + stats.stalls, 0U);
  EXPECT_EQ(near.stats().bytes_allocated, 0U);
}

TEST_P(Filters, AFullSubscriberBlocksOnlyWhatItWants) {
  Receiver full = far.subscribe(address(), {.filter = {.sources = {0}}});
  Receiver other = far.subscribe(address(), {.filter = {.sources = {1}}});
  Sender out = publisher(2, {.window = 2 * kib});
  EXPECT_EQ(fill_window(near, out, kib), 2U);
  out.try_send(numbered(near, 9, kib, 1)).value();
  EXPECT_EQ(next_number(other), 9U);

  // Of a message that is turned away, each subscriber needs room for its own parts alone.
  Message mixed = three_sources(10, kib);
  EXPECT_EQ(out.try_send(std::move(mixed)).status(), Status::would_block);
  ASSERT_EQ(mixed.size(), 3U);  // NOLINT(bugprone-use-after-move): it stays on a failure
  EXPECT_TRUE(mixed[1].payload.writable());
  EXPECT_FALSE(readable(out.descriptor()));
  EXPECT_EQ(next_number(full), 0U);
  EXPECT_TRUE(readable(out.descriptor(), ample));
  out.try_send(std::move(mixed)).value();
  EXPECT_EQ(next_number(other), 10U);
}

TEST_P(Filters, WantsFollowsTheSubscribersAsTheyComeAndGo) {
  Sender out = publisher(0);
  EXPECT_FALSE(out.wants({}));
  Receiver in = far.subscribe(address(), {.filter = {.kinds = {3}, .every = 10}});
  out.wait_for_receivers(1, ample).value();
  EXPECT_TRUE(out.wants({.frame = 20, .kind = 3}));
  EXPECT_FALSE(out.wants({.frame = 21, .kind = 3}));
  EXPECT_FALSE(out.wants({.frame = 20}));
  in.close();
  EXPECT_TRUE(eventually([&] { return !out.wants({.frame = 20, .kind = 3}); }));

  Sender push = near.push(address("work"));
  EXPECT_TRUE(push.wants({})) << "it would wait for a receiver";
  push.close(ample).value();
  EXPECT_FALSE(push.wants({}));
}

TEST_P(Filters, TheLongestListsCrossTheHandshake) {
  Filter filter;
  for (std::uint16_t i = 0; i < Filter::list_limit; ++i) {
    filter.sources.push_back(~0U - i);
    filter.kinds.push_back(static_cast<std::uint16_t>(2 * i));
  }
  const Receiver in = far.subscribe(address(), {.filter = filter});
  const Sender out = publisher(1);
  EXPECT_TRUE(out.wants({.source = ~0U - 1023, .kind = 2046}));
  EXPECT_FALSE(out.wants({.source = ~0U - 1024, .kind = 2046}));
  EXPECT_FALSE(out.wants({.source = ~0U, .kind = 1}));
}

TEST_P(Filters, OneThatMakesNoSenseIsAnError) {
  const auto complaint = [&](const Filter& filter) -> std::string {
    try {
      far.subscribe(address(), {.filter = filter});
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_THAT(complaint({.every = 0}), HasSubstr("`every` must be 1 or more"));
  EXPECT_THAT(complaint({.flags = 6, .without_flags = 3}), HasSubstr("0x2 both set and clear"));
  EXPECT_THAT(complaint({.flags = flag::packed}), HasSubstr("before compression"));
  EXPECT_THAT(complaint({.kinds = std::vector<std::uint16_t>(1025)}), HasSubstr("1024 kinds"));
  EXPECT_THAT([&] { far.pull(address(), {.filter = {.every = 2}}); },
              ThrowsMessage<Error>(HasSubstr("only a subscriber")));
}

TEST_P(Filters, ASupervisedLaneHasItsFilterBeforeAnyLinkAndBetweenLinks) {
  const Filter even{.every = 2};
  Sender out = detail::ChannelAccess::wrap(detail::SendEnd::open(
      detail::ChannelAccess::core(near),
      {.address = address(), .shape = {detail::Pattern::publish}, .window = mib},
      {{.name = "far", .filter = even}}));
  for (int life = 0; life < 2; ++life) {
    ASSERT_TRUE(eventually([&] { return out.stats().receivers == 0; }));
    out.try_send(numbered(near, 1)).value();
    EXPECT_EQ(out.try_send(numbered(near, 2)).status(), Status::would_block);
    Receiver in = far.subscribe(address(), {.filter = even});
    out.send(numbered(near, 2), ample).value();
    EXPECT_EQ(next_number(in), 2U);
  }
  EXPECT_EQ(out.stats().unwanted, 2U);
}

TEST_P(Filters, AReceiptLastsUntilTheWantedPartsHaveBeenDealtWith) {
  for (const auto pattern : {detail::Pattern::push, detail::Pattern::publish}) {
    const Filter one{.sources = {1}};
    const bool push = pattern == detail::Pattern::push;
    const std::string name = address(push ? "push" : "publish");
    Receiver in = push ? far.pull(name) : far.subscribe(name, {.filter = one});
    Sender out = detail::ChannelAccess::wrap(detail::SendEnd::open(
        detail::ChannelAccess::core(near),
        {.address = name, .shape = {pattern}, .at_least_once = true, .window = mib},
        {{.name = "far", .filter = one}}));
    const auto send_with_receipt = [&](Message message) {
      const auto receipt = std::make_shared<detail::Receipt>();
      detail::MessageAccess::receipts(message).push_back(receipt);
      out.send(std::move(message), ample).value();
      return std::weak_ptr(receipt);
    };
    EXPECT_TRUE(send_with_receipt(numbered(near, 0)).expired());
    const auto receipt = send_with_receipt(three_sources(1, kib));
    Message got = in.receive(ample).value();
    EXPECT_EQ(got.size(), 1U);
    EXPECT_FALSE(receipt.expired());
    got = {};
    EXPECT_TRUE(eventually([&] { return receipt.expired(); }));
  }
}

INSTANTIATE_TEST_SUITE_P(Links, Filters, Filters::schemes(), Filters::label);

}  // namespace
}  // namespace tailrace::test

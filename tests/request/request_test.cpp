#include "channel/node_core.hpp"
#include "fixture.hpp"
#include "request/docket.hpp"
#include "request/two_way_end.hpp"

namespace tailrace::test {
namespace {

class OneServer : public Requests {
 protected:
  Node far = make_node({.name = "oracle"});
  Node near = make_node({.name = "asker"});
  Replier server{far, address()};
  Requester client{near, address()};
};

INSTANTIATE_TEST_SUITE_P(Every, OneServer, Requests::schemes_with_network(), Requests::label);
INSTANTIATE_TEST_SUITE_P(Every, Requests, Requests::schemes_with_network(), Requests::label);

TEST_P(OneServer, CarriesPartsAndHeadersBothWaysWithNoCopy) {
  Message question = numbered(near, 7, mib, 3);
  question.add({.kind = 2, .user = marked_user_bytes(20, 1)}, {});
  const std::byte* const written = question[0].payload.view().data();
  const Thread serving([&] {
    Request request = server.receive(ample).value();
    ASSERT_EQ(request.message.size(), 2);
    EXPECT_TRUE(request.message[0].payload.writable());
    request.reply(std::move(request.message)).value();
    EXPECT_THAT([&] { return request.reply(numbered(far, 0)); },
                ThrowsMessage<Error>(HasSubstr("has been answered")));
  });
  const Message reply = client.request(std::move(question), ample).value();
  ASSERT_EQ(reply.size(), 2);
  EXPECT_EQ(number_of(reply), 7);
  EXPECT_EQ(reply[0].header.source, 3);
  EXPECT_EQ(reply[1].header.kind, 2);
  EXPECT_TRUE(is_marked(reply[1].header.user.view(), 1));
  EXPECT_TRUE(over_network() || reply[0].payload.view().data() == written);
  EXPECT_EQ(near.stats().bytes_copied + far.stats().bytes_copied, 0);
  EXPECT_THAT([&] { return client.request({}); }, ThrowsMessage<Error>(HasSubstr("no parts")));
}

TEST_P(OneServer, MatchesRepliesInAnyOrderUpToTheLimit) {
  std::vector<Future<Message>> replies;
  while (replies.size() < pending_limit) {
    replies.push_back(async_request(client, numbered(near, replies.size())));
  }
  expect_failure(client.request(numbered(near, 0), ample), Status::would_block, "4096 requests");
  std::vector<Request> held;
  while (held.size() < pending_limit) held.push_back(server.receive(ample).value());
  for (; !held.empty(); held.pop_back()) echo(std::move(held.back()));
  // Nobody drives the channel here but the engines.
  auto results = when_all(replies).get(ample).value();
  for (std::size_t i = 0; i < results.size(); ++i) ASSERT_EQ(number_of(results[i].value()), i);
}

TEST_P(OneServer, AReplyThatNeverComesTimesOutAndALateOneIsDiscarded) {
  client.wait_for_servers(1, ample).value();
  expect_failure(client.request(numbered(near, 0), 2ms), Status::timeout, "'oracle'");
  expect_failure(async_request(client, numbered(near, 1), 2ms).get(ample), Status::timeout,
                 "did not reply in time");
  const Request never_answered = server.receive(ample).value();
  server.receive(ample).value().reply(numbered(far, 1, mib)).value();
  EXPECT_TRUE(eventually([&] { return client.stats().late == 1; }));
  EXPECT_TRUE(
      eventually([&] { return far.stats().bytes_lent + near.stats().bytes_allocated == 0; }));

  Future<Message> next = async_request(client, numbered(near, 2));
  echo(server.receive(ample));
  EXPECT_EQ(reply_number(next), 2);
  EXPECT_EQ(client.stats().pending, 0);
}

TEST_P(OneServer, TellsOfARequestThatIsRefusedOrDropped) {
  Future<Message> refused = async_request(client, numbered(near, 0), ample, {.times = 3});
  Future<Message> dropped = async_request(client, numbered(near, 1));
  server.receive(ample).value().refuse(std::string(200, '.') + "no such run");
  server.receive(ample).value();
  expect_failure(refused.get(ample), Status::refused, ".no such run");
  expect_failure(dropped.get(ample), Status::refused, "dropped without a reply");
}

TEST_P(OneServer, ServesThreadsThatSleepAndACoroutine) {
  const auto serve = [&]() -> Future<Status> {
    for (;;) {
      Result<Request> request = co_await async_receive(server);
      if (!request) co_return request.status();
      echo(std::move(request));
    }
  };
  Future<Status> serving = serve();
  Node sleepy = make_node({.spin = 0ns});
  Requester shared(sleepy, address());
  const auto ask = [&](std::uint64_t first) {
    for (std::uint64_t number = first; number < first + 100; ++number) {
      Message question = numbered(sleepy, number, 200);
      auto reply = number % 3 == 0 ? async_request(shared, std::move(question)).get(ample)
                                   : shared.request(std::move(question), ample);
      ASSERT_EQ(number_of(reply.value()), number);
    }
  };
  {
    const Thread one([&] { ask(1000); });
    const Thread two([&] { ask(2000); });
    ask(3000);
  }
  server.close(ample).value();
  EXPECT_EQ(serving.get(ample).value(), Status::closed);
  EXPECT_EQ(server.stats().replies, 300);
}

TEST_P(OneServer, GivesADescriptorAndEndsBlockedCallsWhenItCloses) {
  const int descriptor = server.descriptor();
  EXPECT_TRUE(eventually([&] { return server.stats().clients == 1 && !readable(descriptor); }));
  const Thread asking(
      [&] { EXPECT_EQ(client.request(numbered(near, 0), ample).status(), Status::closed); });
  EXPECT_TRUE(readable(descriptor, ample));
  Request request = server.try_receive().value();
  EXPECT_FALSE(readable(descriptor));
  EXPECT_TRUE(asking.falls_asleep());
  near.close();
  expect_failure(server.close(1ms), Status::timeout, "1 requests");
  EXPECT_EQ(request.reply(numbered(far, 0)).status(), Status::closed);
}

/// A server that takes nothing, and replies to whatever number it is told to.
class Puppet final : public detail::TwoWayEnd {
 public:
  Puppet(Node& node, std::string_view address)
      : TwoWayEnd(detail::ChannelAccess::core(node), address) {}

  bool reply(std::uint64_t number, Message message) {
    detail::Docket{detail::Docket::Kind::reply, number}.close(message);
    const auto demand = detail::Demand::of(message);
    const std::lock_guard lock(lock_);
    if (connected() == 0 || offer(*peers_[0], message, demand) != detail::Offer::ready)
      return false;
    peers_[0]->out.link->put(message, demand);
    node_->end_burst();
    return true;
  }

 private:
  bool ready_locked(bool /*arm*/) override { return false; }
  bool tend_locked() override { return false; }
  void take_back(detail::Correspondent& /*peer*/, std::vector<Message> /*untaken*/) override {}
  void sever(detail::Correspondent& /*peer*/) override {}
  void on_close() override {}
};

TEST_P(Requests, AReplyFromBeforeALinkWasMadeAnewHidesNoOther) {
  Node node = make_node();
  const auto server = std::make_shared<Puppet>(node, address());
  server->open(Puppet::Side::server, mib);
  Requester client(node, address());
  client.wait_for_servers(1, ample).value();
  Future<Message> reply = async_request(client, numbered(node, 0));
  ASSERT_TRUE(eventually([&] { return server->reply(99, numbered(node, 0)); }));
  ASSERT_TRUE(eventually([&] { return client.stats().late == 1; }));
  ASSERT_TRUE(server->reply(1, numbered(node, 5)));
  EXPECT_EQ(reply_number(reply), 5);
}

TEST_P(Requests, WaitForAServerAndCanBeCancelledUntilSent) {
  Node node = make_node();
  Requester client(node, address(), {.per_server = 1});
  expect_failure(client.request(numbered(node, 9), 1ms), Status::timeout, "no server on");
  Future<Message> first = async_request(client, numbered(node, 0));
  Future<Message> second = async_request(client, numbered(node, 1));
  Future<Message> third = async_request(client, numbered(node, 2));
  Replier server(node, address());
  Result<Request> request = server.receive(ample);
  first.cancel();
  second.cancel();
  EXPECT_EQ(second.get(ample).status(), Status::cancelled);
  EXPECT_EQ(server.try_receive().status(), Status::would_block);
  echo(std::move(request));
  echo(server.receive(ample));
  EXPECT_EQ(reply_number(first), 0);
  EXPECT_EQ(reply_number(third), 2);
}

TEST_P(Requests, GoToTheLeastBusyServerAndBackToTheirOwnClient) {
  Node node = make_node();
  Node other = make_node();
  Replier one(node, address()), two(other, address());
  Requester a(node, address()), b(other, address());
  a.wait_for_servers(2, ample).value();
  b.wait_for_servers(2, ample).value();
  std::vector<Future<Message>> replies(4);
  for (std::uint64_t number = 0; number < 4; ++number) {
    replies[number] = async_request(number < 2 ? a : b, numbered(node, number));
  }
  for (int i = 0; i < 2; ++i) echo(two.receive(ample));
  const auto is_ready = [](const Future<Message>& reply) { return reply.ready(); };
  ASSERT_TRUE(eventually([&] { return std::ranges::count_if(replies, is_ready) == 2; }));
  for (std::uint64_t number = 4; number < 8; ++number) {
    Future<Message> reply = async_request(a, numbered(node, number));
    echo(two.receive(ample));
    EXPECT_EQ(reply_number(reply), number);
  }
  for (int i = 0; i < 2; ++i) echo(one.receive(ample));
  for (std::uint64_t number = 0; number < 4; ++number) {
    EXPECT_EQ(reply_number(replies[number]), number);
  }
}

TEST_P(Requests, AreRetriedElsewhereOnlyWhereTheCallerAllows) {
  Node node = make_node({.name = "first"});
  Requester client(node, address());
  std::optional<Replier> first(std::in_place, node, address());
  Future<Message> once = async_request(client, numbered(node, 0));
  Future<Message> again = async_request(client, numbered(node, 1, kib), ample, {.times = 1});
  Future<Message> refused = async_request(client, numbered(node, 2), ample, {.times = 1});
  Future<Message> slow = async_request(client, numbered(node, 3), ample, {1, 1ms});
  Future<Message> untaken = async_request(client, numbered(node, 4, kib));
  std::vector<Request> held;
  while (held.size() < 4) held.push_back(first->receive(ample).value());
  EXPECT_FALSE(held[1].message[0].payload.writable());

  Replier second(node, address());
  echo(second.receive(ample));
  EXPECT_EQ(reply_number(slow), 3);
  echo(std::move(held[3]));
  held[2].refuse("not here");
  echo(second.receive(ample));
  EXPECT_EQ(reply_number(refused), 2);

  first.reset();
  expect_failure(once.get(ample), Status::peer_lost, "the server 'first' on");
  for (int i = 0; i < 2; ++i) echo(second.receive(ample));
  EXPECT_EQ(reply_number(again), 1);
  EXPECT_EQ(reply_number(untaken), 4);
  EXPECT_EQ(client.stats().retries, 3);
  EXPECT_EQ(client.stats().late, 1);
}

TEST_P(Requests, CopyHeapMemoryAndSayWhatCannotFit) {
  Node far = make_node({.memory = 4 * mib, .pool = Memory::heap});
  Node near = make_node({.memory = 4 * mib, .pool = Memory::heap});
  Node roomy = make_node({.pool = Memory::heap});
  Replier server(far, address());
  Requester client(near, address());
  Future<Message> reply = async_request(client, numbered(near, 1, mib));
  server.receive(ample).value().reply(numbered(far, 2, mib)).value();
  EXPECT_EQ(reply_number(reply), 2);
  if (GetParam() == "inproc") return;

  expect_failure(client.request(numbered(roomy, 3, 8 * mib), ample), Status::too_large, "8 MiB");
  reply = async_request(client, numbered(near, 4));
  expect_failure(server.receive(ample).value().reply(numbered(roomy, 4, 8 * mib)),
                 Status::too_large, "8 MiB");
  expect_failure(reply.get(ample), Status::too_large, "could not reply");
}

TEST_P(Requests, AreRefusedByAnotherPatternSayingWhich) {
  Node node = make_node();
  Node other = make_node();
  const Receiver in = node.pull(address());
  const auto ask = [&] { Requester(other, address()).request(numbered(other, 0), ample).value(); };
  EXPECT_THAT(ask, ThrowsMessage<Error>(HasSubstr("is request, but another end's is push")));
  const Replier server(node, address("other"));
  const auto pair = [&] { open_pair(other, address("other")).in.receive(ample).value(); };
  EXPECT_THAT(pair, ThrowsMessage<Error>(HasSubstr("is pair, but another end's is request")));
}

TEST_P(Requests, APairHasTwoEndsAndNoThirdUntilOneGoes) {
  Node node = make_node();
  Node other = make_node();
  Pair a = open_pair(node, address());
  std::optional<Pair> b = open_pair(other, address());
  a.out.send(numbered(node, 1, mib), ample).value();
  b->out.send(numbered(other, 2), ample).value();
  EXPECT_EQ(next_number(b->in), 1);
  EXPECT_EQ(next_number(a.in), 2);
  EXPECT_EQ(a.out.stats().receivers, 1);

  const auto third = [&] { open_pair(other, address()).in.receive(ample).value(); };
  EXPECT_THAT(third, ThrowsMessage<Error>(HasSubstr("this pair has its two ends already")));
  b.reset();
  EXPECT_EQ(a.in.receive(ample).status(), Status::end_of_stream);
  ASSERT_TRUE(eventually([&] { return a.out.stats().receivers == 0; }));
  b = open_pair(other, address());
  a.out.send(numbered(node, 3), ample).value();
  EXPECT_EQ(next_number(b->in), 3);
}

}  // namespace
}  // namespace tailrace::test

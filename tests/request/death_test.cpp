#include "async/fixtures.hpp"
#include "fixture.hpp"

namespace tailrace::test {
namespace {

class RequestsAndKills : public Requests {};

// The victim listens, so that over TCP its death is known at the first call that is turned away.
INSTANTIATE_TEST_SUITE_P(Every, RequestsAndKills, testing::Values("local", "tcp"), Requests::label);

TEST_P(RequestsAndKills, AKilledServerIsNamedAndItsSuccessorGetsTheRetry) {
  std::optional<Child> victim(std::in_place, [&] {
    Node node = make_node({.name = "victim"});
    Replier server(node, address());
    Sender listening = node.push("local://listening");
    listening.send(numbered(node, 0)).value();
    const std::array held{server.receive().value(), server.receive().value()};
    echo(server.receive());
    ::pause();
  });
  Node node = make_node();
  Receiver listening = node.pull("local://listening");
  EXPECT_EQ(next_number(listening), 0);
  Requester client(node, address());
  Future<Message> once = async_request(client, numbered(node, 0, mib));
  Future<Message> again = async_request(client, numbered(node, 1, mib), ample, {.times = 1});
  EXPECT_EQ(number_of(client.request(numbered(node, 2), ample).value()), 2);
  victim.reset();
  expect_failure(once.get(ample), Status::peer_lost, "the server 'victim' on");

  Replier successor(node, address());
  echo(successor.receive(ample));
  EXPECT_EQ(reply_number(again), 1);
  EXPECT_TRUE(eventually([&] { return node.stats().bytes_allocated == 0; }));
}

TEST_P(RequestsAndKills, APausedClientHoldsUpNobodyAndAKilledOneGivesItsMemoryBack) {
  constexpr std::size_t asked = 8;
  std::optional<Child> victim(std::in_place, [&] {
    Node node = make_node({.name = "victim"});
    Requester client(node, address());
    Sender id = node.push("local://id");
    id.send(numbered(node, static_cast<std::uint64_t>(::getpid()))).value();
    for (std::size_t i = 0; i < asked; ++i) async_request(client, numbered(node, i));
    for (;;) ::pause();
  });
  Node node = make_node();
  Receiver id = node.pull("local://id");
  const std::string process = std::to_string(next_number(id));
  Replier server(node, address(), mib);
  std::vector<Request> held;
  while (held.size() < asked) held.push_back(server.receive(ample).value());
  ::kill(std::stoi(process), SIGSTOP);
  siginfo_t stopped{};
  ASSERT_EQ(::waitid(P_PID, static_cast<id_t>(std::stoi(process)), &stopped, WSTOPPED), 0);
  for (std::size_t i = 1; i < asked; ++i) held[i].reply(numbered(node, i, mib)).value();
  if (!over_network()) {  // There the paused process is the meeting point.
    Requester other(node, address());
    Future<Message> reply = async_request(other, numbered(node, 77));
    echo(server.receive(ample));
    EXPECT_EQ(reply_number(reply), 77);
  }

  victim.reset();
  EXPECT_TRUE(eventually([&] { return node.stats().bytes_allocated == 0; }));
  expect_failure(held[0].reply(numbered(node, 0)), Status::peer_lost, "the client 'victim' on");
  EXPECT_GE(server.stats().undelivered, asked - 2);
}

TEST_P(RequestsAndKills, TheChildOfAForkFindsThemClosed) {
  Node node = make_node();
  Replier server(node, address());
  Requester client(node, address());
  Future<Message> reply = async_request(client, numbered(node, 5));
  Result<Request> request = server.receive(ample);
  ASSERT_TRUE(fall_asleep("tailrace-engine"));
  Child child([&] {
    EXPECT_EQ(reply.get().status(), Status::closed);
    EXPECT_EQ(client.request({}).status(), Status::closed);
    EXPECT_EQ(server.receive().status(), Status::closed);
    *request = {};
  });
  EXPECT_TRUE(child.succeeds());
  echo(std::move(request));
  EXPECT_EQ(reply_number(reply), 5);
}

}  // namespace
}  // namespace tailrace::test

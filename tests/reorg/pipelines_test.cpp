#include "reorg/turns.hpp"

namespace tailrace::test {
namespace {

TEST_F(Pipelines, DeliverWhatWasPutBeforeTheSenderDisconnected) {
  Rank a = make_rank("a"), b = make_rank("b");
  Turn out(a.group, "turn", Side::sending, by_rows(), {.sending = {3}});
  Turn in(b.group, "turn", Side::receiving, by_columns(), {.receiving = {1}});
  for (int connection = 0; connection < 2; ++connection) {
    connect(out, in);
    for (std::uint32_t stamp = 0; stamp < 4; ++stamp) put_stamp(out, stamp);
    require_failure(out.get(Side::sending, 1ms), Status::timeout,
                    "waiting for receiving rank 0 ('b') to take what was put");
    Future<> ending = out.async_disconnect(ample);
    require_failure(out.get(Side::sending), Status::closed, "not connected");
    for (std::uint32_t stamp = 0; stamp < 4; ++stamp) require(gets_stamp(in, stamp));
    ending.get().value();
    require_failure(in.get(Side::receiving, ample), Status::end_of_stream);
    in.disconnect(ample).value();
    require(eventually([&] { return a.node.stats().bytes_allocated == 0; }));
    require(b.node.stats().bytes_allocated == 0 && a.node.stats().bytes_copied == 0);
  }
}

TEST_F(Pipelines, NameASideThatNeverComes) {
  Rank a = make_rank("a");
  Turn out(a.group, "turn", Side::sending, by_rows());
  require_failure(out.connect(2ms), Status::timeout,
                  "reorg 'turn': sending rank 0 ('a') waited in vain for any rank of the receiving "
                  "side, in domain 'test' on this host");
  Future<> cancelled = out.async_connect();
  cancelled.cancel();
  require_failure(cancelled.get(), Status::cancelled);
  require(a.node.stats().bytes_allocated == 0);
}

TEST_F(Pipelines, NameARankThatNeverComes) {
  Rank a = make_rank("a");
  Node b = make_node({.name = "b"});
  std::vector<Group> ranks = Group::of_threads(b, 2);
  Turn out(a.group, "turn", Side::sending, by_rows());
  Turn in(ranks[0], "turn", Side::receiving, by_columns());
  const Future<> joined = in.async_connect();
  // Only a sender that has met rank 0 by its deadline knows that there is a rank 1.
  for (auto wait = 4ms;; wait *= 2) {
    const Result<> result = out.connect(wait);
    if (result.reason().find("any rank") != std::string::npos) continue;
    return require_failure(result, Status::timeout, "receiving rank 1 to connect");
  }
}

TEST_F(Pipelines, RefuseSidesThatDisagree) {
  Rank a = make_rank("a"), b = make_rank("b");
  const auto refused = [](AnyReorg&& one, AnyReorg&& other, const std::string& words) {
    Future<> first = one.async_connect(ample);
    for (const Result<>& result : {other.connect(ample), first.get()}) {
      require_failure(result, Status::refused, words);
      require_failure(result, Status::refused, "sending rank 0 ('a')");
      require_failure(result, Status::refused, "receiving rank 0 ('b')");
    }
  };
  const auto sender = [&] { return Turn(a.group, "turn", Side::sending, by_rows()); };
  refused(sender(), Turn(b.group, "turn", Side::receiving, by_columns(40, 24)), "has 40 x 24");
  refused(sender(), Reorg<float>(b.group, "turn", Side::receiving, by_columns()),
          "of f32, 4 bytes");
  refused(sender(), Turn(b.group, "turn", Side::receiving, by_columns(), {.static_only = true}),
          "is static_only");
}

TEST_F(Pipelines, RefuseSendersThatPutUnequalNumbers) {
  Node a = make_node({.name = "a"});
  Rank b = make_rank("b");
  std::vector<Group> ranks = Group::of_threads(a, 2);
  Turn early(ranks[0], "turn", Side::sending, by_rows());
  Turn late(ranks[1], "turn", Side::sending, by_rows());
  Turn in(b.group, "turn", Side::receiving, by_columns());
  Future<> first = early.async_connect(ample);
  connect(late, in);
  first.get().value();
  early.disconnect(ample).value();
  put_stamp(late, 1);
  require_failure(in.get(Side::receiving, ample), Status::refused,
                  "sending rank 0 ('a') disconnected after 0 transfers, but sending rank 1");
}

TEST_F(Pipelines, OutliveAKilledSenderAndTakeItsSuccessor) {
  const auto send = [&](std::uint32_t stamp, bool dies) {
    Rank a = make_rank("a");
    Turn out(a.group, "turn", Side::sending, by_rows());
    out.connect(ample).value();
    put_stamp(out, stamp);
    if (dies) ::kill(::getpid(), SIGKILL);
    out.disconnect(ample).value();
  };
  const Child victim([&] { send(1, true); });
  Rank b = make_rank("b");
  Turn in(b.group, "turn", Side::receiving, by_columns());
  in.connect(ample).value();
  require(gets_stamp(in, 1));
  require_failure(in.get(Side::receiving, ample), Status::peer_lost,
                  "sending rank 0 ('a') went away without disconnecting");
  require_failure(in.disconnect(ample), Status::peer_lost);
  const Thread successor([&] { send(2, false); });
  in.connect(ample).value();
  require(gets_stamp(in, 2));
  in.disconnect(ample).value();
}

TEST_F(Pipelines, GetTheirMemoryBackFromAKilledReceiver) {
  std::optional<Child> victim(std::in_place, [&] {
    Rank b = make_rank("b");
    Turn in(b.group, "turn", Side::receiving, by_columns(), {.receiving = {1}});
    in.connect(ample).value();
    ::pause();
  });
  Rank a = make_rank("a");
  Turn out(a.group, "turn", Side::sending, by_rows());
  out.connect(ample).value();
  for (std::uint32_t stamp = 0; stamp < 3; ++stamp) put_stamp(out, stamp);
  victim.reset();
  require_failure(out.get(Side::sending, ample), Status::peer_lost, "receiving rank 0 ('b')");
  require_failure(out.disconnect(ample), Status::peer_lost, "receiving rank 0 ('b')");
  require(eventually([&] { return a.node.stats().bytes_allocated == 0; }));
}

TEST_F(Pipelines, TellPeersAndBlockedThreadsOfADestroyOrAClose) {
  Rank a = make_rank("a"), b = make_rank("b");
  std::optional<Turn> out(std::in_place, a.group, "turn", Side::sending, by_rows());
  Turn in(b.group, "turn", Side::receiving, by_columns());
  connect(*out, in);
  const Numbers kept = stamped(out->get(Side::sending).value(), 5);
  out.reset();
  require(has_stamp(kept, 5));
  require_failure(in.get(Side::receiving, ample), Status::peer_lost,
                  "sending rank 0 ('a') destroyed the reorg without disconnecting");
  static_cast<void>(in.disconnect(ample));

  Future<> pending = in.async_connect();
  const Thread blocked([&] { require_failure(in.get(Side::receiving), Status::closed); });
  require(blocked.falls_asleep());
  b.node.close();
  require_failure(pending.get(), Status::closed);
}

TEST_F(Pipelines, PackBetweenHostsAndLendWithinOne) {
  const Port port;
  Rank a = make_rank("a");
  const std::string elsewhere =
      testing::TempDir() + "tailrace-far-" + std::to_string(port.number());
  for (const bool far : {true, false}) {
    Rank b = far ? Rank{Node({.domain = "test", .directory = elsewhere})} : make_rank("b");
    const ReorgOptions options{.address = "tcp://" + port.place(), .staging = 16 * kib};
    Turn out(a.group, "turn", Side::sending, by_rows(100, 90), options);
    Turn in(b.group, "turn", Side::receiving, by_columns(100, 90), options);
    require(out.memory().hidden == 16 * kib && in.memory().in_transit == 16 * kib);
    const std::uint64_t before = a.node.stats().bytes_copied;
    connect(out, in);
    for (std::uint32_t stamp = 0; stamp < 2; ++stamp) put_stamp(out, stamp);
    for (std::uint32_t stamp = 0; stamp < 2; ++stamp) require(gets_stamp(in, stamp));
    disconnect(out, in);
    require(a.node.stats().bytes_copied - before == (far ? 2 * 100 * 90 * 4 : 0));
  }
  remove_nodes_directory(elsewhere);
}

TEST_F(Pipelines, ConnectAllOfANodesAtOnceButNotInBothStyles) {
  Rank a = make_rank("a"), b = make_rank("b");
  Turn there(a.group, "there", Side::sending, by_rows());
  Turn back(a.group, "back", Side::receiving, by_rows());
  Turn reply(b.group, "back", Side::sending, by_columns());
  Turn question(b.group, "there", Side::receiving, by_columns());
  Future<> pending = async_connect_reorgs(a.node, ample);
  require_error([&] { static_cast<void>(connect_reorgs(a.node)); }, "'there' is still connecting");
  connect_reorgs(b.node, ample).value();
  pending.get().value();
  require_error([&] { static_cast<void>(there.disconnect()); }, "cannot mix");
  put_stamp(there, 1);
  put_stamp(reply, 2);
  require(gets_stamp(question, 1) && gets_stamp(back, 2));
  pending = async_disconnect_reorgs(a.node, ample);
  disconnect_reorgs(b.node, ample).value();
  pending.get().value();

  pending = there.async_connect(ample);
  require_error([&] { static_cast<void>(there.connect()); }, "is still connecting");
  question.connect(ample).value();
  pending.get().value();
  require_error([&] { static_cast<void>(there.connect()); }, "connected already");
  require_error([&] { static_cast<void>(connect_reorgs(a.node)); },
                "'there' was connected by itself");
  require_failure(question.disconnect(1ms), Status::timeout, "sending rank 0 ('a') to disconnect");
}

TEST_F(Pipelines, RefuseWhatMakesNoSense) {
  Rank a = make_rank("a", mib);
  const auto refused = [&](const ReorgOptions& options, const std::string& words) {
    require_error([&] { Turn(a.group, "turn", by_rows(), by_columns(), options); }, words);
  };
  refused({.sending = {0}}, "cannot create reorg 'turn': `num_buffers` is 1 to 1024, not 0");
  refused({.receiving = {.ranks = {1}}}, "`ranks` has 1, but the group has 1 ranks");
  refused({.address = "tcp://127.0.0.1:1"}, "only for one side of a pipeline");
  require_error([&] { Turn(a.group, "a/b", by_rows(), by_columns()); }, "a name has");
  require_error([&] { Turn(a.group, "turn", by_rows(), by_columns(2, 3)); }, "side has 2 x 3");
  require_error([&] { Turn(Group(), "turn", by_rows(), by_columns()); }, "holds no group");
  require_error([&] { Turn(a.group, "turn", Side::sending, by_rows(), {.address = "host"}); },
                "write tcp://HOST:PORT");

  Turn large(a.group, "turn", Side::sending, by_rows(1000, 1000));
  require_error([&] { Turn(a.group, "turn", Side::sending, by_rows()); }, "already");
  require_error([&] { static_cast<void>(large.get(Side::receiving)); },
                "not on the receiving side");
  require_failure(large.connect(), Status::too_large, "wants 2 buffers of 3.8 MiB");

  Turn far(a.group, "far", Side::receiving, by_rows(), {.address = "tcp://127.0.0.1:1"});
  require_failure(far.connect(), Status::exhausted, "for what comes from other hosts");

  Turn fixed(a.group, "fixed", by_rows(), by_columns(), {.static_only = true});
  fixed.connect().value();
  Numbers buffer = fixed.get(Side::sending).value();
  require_error([&] { buffer.resize({23, 40}); }, "it is static_only");
  require_error([&] { buffer.resize({25, 40}); }, "up to 24 x 40");
  require_error([&] { static_cast<void>(fixed.put(Numbers())); }, "this buffer is empty");
}

}  // namespace
}  // namespace tailrace::test

#include <random>
#include <tailrace/when.hpp>

#include "group/job.hpp"
#include "group/port.hpp"

namespace tailrace::test {
namespace {

using Messages = Job;
INSTANTIATE_TEST_SUITE_P(Every, Messages, testing::Values("threads", "local", "heap", "hosts"),
                         Job::label);

TEST_P(Messages, ArriveWholeAtEverySizeInEveryModeAndForm) {
  run(2, [](Group& group) {
    int tag = 0;
    for (const std::size_t size : {0UL, 1UL, 96UL, 97UL, 256 * kib, 700 * kib + 3}) {
      for (const auto mode : {SendMode::standard, SendMode::synchronous, SendMode::buffered}) {
        for (int form = 0; form < 4; ++form, ++tag) {
          std::vector<std::byte> bytes = marked_bytes(size, group.rank() == 0 ? tag : ~0U);
          if (group.rank() == 0 && form < 2) {
            group.send(1, tag, bytes, mode).value();
          } else if (group.rank() == 0) {
            group.send(1, tag, marked_buffer(group, size, tag), mode).value();
          } else if (form % 2 == 0) {
            const Envelope got = group.receive(0, any_tag, bytes).value();
            require(got.rank == 0 && got.tag == tag && got.size == size && is_marked(bytes, tag));
          } else {
            const Delivery got = group.receive(any_rank, tag).value();
            require(got.size == size && got.payload.size() == size && got.payload.writable() &&
                    is_marked(got.payload.view(), tag));
          }
        }
      }
    }
    group.flush().value();
  });
}

TEST_P(Messages, AreMatchedByTagAndSenderInTheOrderSent) {
  run(3, [](Group& group) {
    for (int i = 0; i < 30; ++i) group.send(0, i % 3, i).value();
    group.barrier().value();
    if (group.rank() != 0) return group.barrier().value();
    int got = 0;
    for (int i = 2; i < 30; i += 3) require(group.receive(1, 2, got) && got == i);
    require(group.probe(1, any_tag).value().tag == 0 && group.probe(1, 1).value().size == 4);
    require_failure(group.probe(1, 2, Deadline::immediate()), Status::would_block);
    char too_small = 0;
    require_failure(group.receive(2, 0, too_small), Status::too_large, "4 bytes");
    std::array<int, 3> last{-1, -1, -1};
    for (int i = 0; i < 80; ++i) {
      const Envelope from = group.receive(any_rank, any_tag, got).value();
      require(from.tag == got % 3 && std::exchange(last[from.rank], got) < got);
    }
    require(last == std::array{29, 28, 29} && group.barrier());
  });
}

TEST_P(Messages, ThatNobodyReceivesAreBoundedAndHoldNothingElseUp) {
  run(2, [](Group& group) {
    std::vector<Future<>> sends;
    const std::vector<std::byte> bytes = marked_bytes(256 * kib, 1);
    Group other = group.split(0).value();
    for (int i = 0; group.rank() == 0 && i < 5000; ++i) {
      sends.push_back(group.async_send(1, i, marked_buffer(group, 4, i)));
      if (i < 70) sends.push_back(other.async_send(1, i, bytes));
    }
    group.barrier().value();
    group.barrier().value();
    const auto gone = std::count_if(sends.begin(), sends.end(), [](auto& f) { return f.ready(); });
    require(group.rank() != 0 || gone == 4096 + 64);
    group.barrier().value();
    // One that is past the credit for bytes can still be received first.
    for (int i = 69; group.rank() == 1 && i >= 0; --i) {
      require(is_marked(other.receive(0, i).value().payload.view(), 1));
    }
    for (int i = 0; group.rank() == 1 && i < 5000; ++i) {
      require(group.receive(0, any_tag).value().tag == i);
    }
    for (const Result<>& sent : when_all(sends).get().value()) sent.value();
  });
}

TEST_P(Messages, MoveWhileBothSidesAreAway) {
  Meeting meeting;
  run(2, [&](Group& group) {
    const int other = 1 - group.rank();
    const std::vector<std::byte> out = marked_bytes(mib, group.rank());
    std::vector<std::byte> in(mib);
    for (int round = 0; round < 3; ++round) {
      const Future<Envelope> received = group.async_receive(other, 0, in);
      const Future<> sent = group.async_send(other, 0, out);
      require(eventually([&] { return sent.ready() && received.ready(); }) && is_marked(in, other));
      group.barrier().value();
    }
    meeting.attend(2);
  });
}

TEST_P(Messages, ThatAreGivenUpHaveNoEffect) {
  run(2, [](Group& group) {
    int value = 0;
    if (group.rank() == 0) {
      Buffer buffer = marked_buffer(group, 4 * kib, 1);
      require_failure(group.send(1, 0, std::move(buffer), SendMode::synchronous, 1ms),
                      Status::timeout);
      require(is_marked(buffer.view(), 1) && buffer.size() == 4 * kib);  // NOLINT(*-after-move)
      Future<> send = group.async_send(1, 0, value, SendMode::synchronous);
      send.cancel();
      require_failure(send.get(), Status::cancelled);
    } else {
      require_failure(group.receive(0, 1, value, 1ms), Status::timeout);
      static_cast<void>(group.async_receive(0, 1, value));
    }
    group.barrier().value();
    if (group.rank() == 0) return require(group.send(1, 1, 7) && group.barrier());
    std::array futures{group.async_probe(0, 5), group.async_receive(0, any_tag, value)};
    require(when_any(futures).get().value() == 1 && value == 7 && group.barrier());
  });
}

TEST_P(Messages, StayInTheirPlaceWhenAReceiveFindsNoRoomInThePool) {
  memory = 8 * mib;
  run(2, [](Group& group) {
    if (group.rank() == 0) {
      const std::vector<std::byte> large = marked_bytes(mib, 4);
      require(!!group.send(1, 0, 0));
      Future<> sent = group.async_send(1, 1, large);
      return require(group.send(1, 2, 0) && sent.get());
    }
    require(!!group.probe(0, 2));
    std::vector<Buffer> hoard;
    while (auto more = group.allocate(mib, Deadline::immediate()))
      hoard.push_back(std::move(*more));
    require_failure(group.receive(0, 1, 1ms), Status::timeout, "no room");
    Future<Delivery> first = group.async_receive(0, 1);
    Future<Envelope> second = group.async_probe(0, 1);
    first.cancel();
    require_failure(first.get(), Status::cancelled);
    require(second.get().value().size == mib);
    hoard.clear();
    for (int tag = 0; tag < 3; ++tag) {
      const Delivery got = group.receive(0, any_tag).value();
      require(got.tag == tag && (tag != 1 || is_marked(got.payload.view(), 4)));
    }
  });
}

TEST_P(Messages, AreDeliveredAfterTheirSenderHasLeft) {
  Meeting meeting;
  run(2, [&](Group& group) {
    if (group.rank() == 0) {
      group.send(1, 0, marked_buffer(group, mib, 3), SendMode::buffered).value();
      group = {};
      return meeting.attend(2);
    }
    meeting.attend(2);
    require(is_marked(group.receive(0, 0).value().payload.view(), 3));
    require_failure(group.receive(0, 0), Status::peer_lost, "rank 0 has left");
    require_failure(group.receive(any_rank, 0), Status::peer_lost, "no rank is left");
    require_failure(group.send(0, 0, 1), Status::peer_lost, "rank 0");
    require(group.lost() == std::vector{0});
  });
}

TEST_P(Messages, MayBeSentAndReceivedByManyThreadsAtOnce) {
  run(2, [](Group& group) {
    std::list<Thread> threads;
    for (int tag = 0; tag < 3; ++tag) {
      threads.emplace_back([&group, tag] {
        for (int i = 0, got = -1; i < 100; ++i) {
          Future<> sent = group.async_send(1 - group.rank(), tag, i, SendMode::synchronous);
          require(group.receive(any_rank, tag, got) && got == i && sent.get());
        }
      });
    }
  });
}

// The smallest take another way than the rest, once a pair has exchanged a few.
TEST_P(Messages, OfMixedSizesStayInOrderAmongCollectives) {
  run(2, [](Group& group) {
    std::minstd_rand random(1);  // NOLINT(cert-msc*): the same on both ranks, and on every run
    for (std::uint64_t turn = 0, number = 0; turn < 1500; ++turn) {
      for (unsigned left = random() % 8 == 0 ? 5 : 1; left > 0; --left, ++number) {
        const std::array sent{number, number};
        std::array<std::uint64_t, 2> got{};
        const std::size_t count = random() % 8 == 0 ? 2 : 1;
        const bool wildcard = random() % 16 == 0;
        if (static_cast<int>(turn % 2) == group.rank()) {
          group.send(1 - group.rank(), 0, std::span(sent).first(count)).value();
        } else {
          const int from = wildcard ? any_rank : 1 - group.rank();
          require(group.receive(from, 0, std::span(got).first(count)) && got[count - 1] == number);
        }
      }
      std::uint64_t sum = 0;
      const unsigned choice = random() % 16;
      if (choice < 4) require(group.all_reduce(turn, sum, Op::sum) && sum == 2 * turn);
      if (choice == 4) require(group.async_all_reduce(turn, sum, Op::max).get() && sum == turn);
    }
  });
}

TEST_P(Messages, OfAPortWaitForItAndComeInTheBackground) {
  run(2, [](Group& group) {
    std::atomic<int> parts{0};
    std::atomic<bool> ended{false};
    if (group.rank() == 1) group.barrier().value();
    const auto port = detail::Port::open(
        group, "test",
        {[&](int from, Message message) {
           parts += from == 0 && number_of(message) == 9 ? static_cast<int>(message.size()) : 100;
         },
         [&](int rank, bool died, const Result<>&) { ended = rank == 0 && !died; }});
    require_error([&] { detail::Port::open(group, "test", {}); }, "open on this group already");
    for (int size = 1; group.rank() == 0 && size <= 2; ++size) {
      Message message({.frame = 9}, marked_buffer(group, 4 * kib, 9));
      if (size == 2) message.add({}, {});
      port->send(1, std::move(message)).value();
      if (size == 1) group.barrier().value();
    }
    group = {};
    if (port->rank() == 0) return;
    require(eventually([&] { return parts == 3; }) && port->wait(ample, [&] { return +ended; }));
  });
}

using Groups = Sandbox;

TEST_F(Groups, OfOneAreWhatNoLauncherGives) {
  Node node = make_node();
  Group world = Group::world(node);
  int value = 0;
  require(world.rank() == 0 && world.size() == 1 && world.all_reduce(4, value, Op::max));
  require(world.send(0, 1, value + 1) && world.receive(any_rank, 1, value) && value == 5);
  require_error([&] { world.send(1, 0, value).value(); }, "1 cannot be a receiver");
  require_error([&] { world.send(0, any_tag, value).value(); }, "cannot be a tag");
  require_error([&] { world.broadcast(-1, value).value(); }, "cannot be a root");
  require_error([&] { world.subgroup(std::array{0, 0}); }, "named twice");
  require_error([&] { Group().barrier().value(); }, "holds no group");
  require_error([&] { Group::of_threads(node, 0); }, "not 0");
  const auto block = [&](Result<>) { return world.barrier(); };
  require_error([&] { world.async_barrier().then(block).get().value(); }, "must not block");
}

TEST_F(Groups, NeverHoldUpACallbackForAMessagesBytes) {
  Node node = make_node();
  std::vector<Group> ranks = Group::of_threads(node, 2);
  const std::vector<std::byte> large = marked_bytes(mib, 1);
  Future<> sent = ranks[0].async_send(1, 0, large);
  const auto poll = [&](Result<>) { return ranks[1].receive(0, 0, Deadline::immediate()); };
  require_failure(ranks[1].async_probe(0, 0).then(poll).get(), Status::would_block,
                  "use async_receive");
  require(is_marked(ranks[1].receive(0, 0).value().payload.view(), 1) && sent.get());
}

Future<> send_after_cancellation(Group& group, Status& status) {
  static_cast<void>(co_await group.async_probe(0, 1));
  status = (co_await group.async_send(0, 0, 7, SendMode::buffered)).status();
}

TEST_F(Groups, TellACancelledCoroutineThatItsBufferedSendDidNotGo) {
  Node node = make_node();
  std::vector<Group> ranks = Group::of_threads(node, 2);
  Status status = Status::ok;
  Future<> coroutine = send_after_cancellation(ranks[1], status);
  coroutine.cancel();
  require(coroutine.wait() && status == Status::cancelled);
}

TEST_F(Groups, WakeARankThatHasStoppedSpinning) {
  Node node = make_node();
  std::vector<Group> ranks = Group::of_threads(node, 2);
  const auto exchange = [&](int rank) {
    int value = 0;
    require(ranks[rank].send(1 - rank, 0, 1) && ranks[rank].receive(1 - rank, 0, value) &&
            ranks[rank].barrier());
  };
  {
    const Thread warm([&] {
      for (int i = 0; i < 40; ++i) exchange(1);
    });
    for (int i = 0; i < 40; ++i) exchange(0);
  }
  int value = 0;
  const Thread sleeper([&] { require(ranks[1].receive(0, 0, value) && ranks[1].barrier()); });
  require(sleeper.falls_asleep() && ranks[0].send(1, 0, 1));
  require(sleeper.falls_asleep() && ranks[0].barrier());
}

TEST_F(Groups, LetTheEngineSleepOnceNothingIsGoingOn) {
  Node node = make_node();
  std::vector<Group> ranks = Group::of_threads(node, 2);
  const Future<Delivery> never = ranks[0].async_receive(1, 1);
  require(ranks[1].send(0, 0, 1) && ranks[0].probe(1, 0));
  std::string engine;
  ranks[0]
      .async_probe(1, 0)
      .then([&](Result<>) { engine = std::to_string(::gettid()); })
      .get()
      .value();
  std::string last;
  unsigned unchanged = 0;
  require(eventually([&] {
    const std::string sleeps = thread_status(engine, "voluntary_ctxt_switches");
    unchanged = std::exchange(last, sleeps) == sleeps ? unchanged + 1 : 0;
    return unchanged == 100;
  }));
}

TEST_F(Groups, EndWhatIsPendingWhenTheirNodeCloses) {
  Node node = make_node();
  std::vector<Group> ranks = Group::of_threads(node, 2);
  Future<> barrier = ranks[0].async_barrier();
  const Thread blocked([&] { require(!ranks[0].receive(1, 0)); });
  require(blocked.falls_asleep());
  node.close();
  require(!barrier.get());
  require_failure(ranks[1].send(0, 0, 1), Status::closed);
}

TEST_F(Groups, AreClosedInTheChildOfAFork) {
  Node node = make_node();
  Group world = Group::world(node);
  Child child([&] {
    require_failure(world.barrier(), Status::closed);
    world = {};
  });
  require(child.succeeds() && world.barrier());
}

}  // namespace
}  // namespace tailrace::test

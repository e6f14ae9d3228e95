// A mock peer breaks the link protocol. The healthy process must say so, and go on with others.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "crash/actor.hpp"
#include "crash/mock_peer.hpp"
#include "os/domain.hpp"

namespace tailrace::crash {
namespace {

using detail::Claim;
using detail::GrantChange;
using detail::LinkPage;
using detail::Opening;
using detail::PacketType;
using detail::Range;
using detail::send_record;
using detail::SlotForm;
using detail::SlotHead;

void await_readable(const os::Fd& socket) {
  if (!os::wait_for(socket, false, std::chrono::milliseconds(watchdog).count())) {
    throw Error("the healthy peer says nothing");
  }
}

os::Fd unsealed_memory(std::size_t size) {
  os::Fd memory = os::Fd::open([] { return ::memfd_create("unsealed", MFD_CLOEXEC); });
  EXPECT_EQ(::ftruncate(memory.get(), static_cast<off_t>(size)), 0);
  return memory;
}

/// Writing to it raises SIGPIPE.
os::Fd broken_pipe() {
  std::array<int, 2> ends{};
  EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), 0);
  ::close(ends[0]);
  return os::Fd::open([&] { return ends[1]; });
}

SlotHead head_of(SlotForm form, std::uint16_t more = 0, std::uint8_t length = 0) {
  SlotHead head{};
  head.more = more;
  head.form = form;
  head.bits = detail::slot_bit::last;
  head.length = length;
  return head;
}

void fill_with_noise(void* start, std::size_t size, std::uint32_t seed) {
  std::minstd_rand random(seed);
  for (auto& byte : std::span(static_cast<std::uint8_t*>(start), size)) {
    byte = static_cast<std::uint8_t>(random() >> 8U);
  }
}

class FaultySender : public Stage {
 protected:
  FaultySender() {
    healthy.run("pull a");
    resources = healthy.number("resources");
  }

  void TearDown() override {
    EXPECT_TRUE(settles(healthy, "resources", resources));
    Actor sender = start("sender");
    sender.run("push a; send a 1 1");
    healthy.run("take a 1");
  }

  MockSender dial() const {
    const os::DomainDirectory domain("default", directory);
    return {.socket = domain.connect(domain.list("a@r").at(0))};
  }

  static os::Packet answer_to(const MockSender& mock) {
    os::Packet packet;
    await_readable(mock.socket);
    EXPECT_EQ(os::receive_packet(mock.socket, packet), os::Io::done);
    return packet;
  }

  /// Both sides must be told why.
  template <class Record>
  void expect_refusal(const MockSender& mock, const Record& hello,
                      const std::vector<int>& descriptors, const std::string& why) {
    send_record(mock.socket, hello, descriptors);
    EXPECT_THAT(detail::record_of<detail::Refusal>(answer_to(mock)).why.str(),
                testing::HasSubstr(why));
    EXPECT_THAT(healthy.ask("receive a"), fails_as(Status::refused, why));
  }

  /// Opens a link in good order, with grant 0, and lets `misbehave` loose on it.
  template <class Misbehave>
  void expect_break(const std::string& why, Misbehave misbehave) {
    MockSender mock = dial();
    send_record(mock.socket, MockSender::hello(), mock.descriptors());
    os::Packet welcome = answer_to(mock);
    mock.grant(0, mock.segment);
    misbehave(mock);
    mock.publish();
    os::Bell(std::move(welcome.descriptors.at(0))).ring();
    EXPECT_THAT(healthy.ask("receive a"), fails_as(Status::refused, why));
    EXPECT_EQ(healthy.number("borrowed"), 0);
  }

  Actor healthy = start("healthy");
  std::int64_t resources = 0;
};

TEST_F(FaultySender, AnotherVersionDomainOrPatternIsRefusedSayingWhich) {
  const auto refuse = [&](auto change, const std::string& why) {
    const MockSender mock = dial();
    detail::Hello hello = MockSender::hello();
    change(hello);
    expect_refusal(mock, hello, mock.descriptors(), why);
  };
  refuse([](auto& hello) { hello.opening.version = 99; },
         fmt::format("version 99 of the link protocol, and the receiver version {}",
                     detail::local_link_version));
  refuse([](auto& hello) { hello.domain = {"elsewhere"}; }, "elsewhere");
  refuse([](auto& hello) { hello.domain.letters.fill('\n'); }, "domain");
  refuse([](auto& hello) { hello.pattern = 2; }, "publish");
  refuse([](auto& hello) { hello.pattern = 256; }, "pattern");
}

TEST_F(FaultySender, AMalformedHelloIsRefused) {
  expect_refusal(dial(), std::uint8_t{1}, {}, "short packet");
  expect_refusal(dial(), Opening{PacketType::hello}, {}, "short packet");
  expect_refusal(dial(), Opening{PacketType::claim}, {}, "hello");
  expect_refusal(dial(), MockSender::hello(), {}, "descriptors");
}

TEST_F(FaultySender, UnsealedOrShortMemoryAndBellsThatWouldRaiseASignalAreRefused) {
  const auto refuse = [&](std::size_t index, const os::Fd& wrong, const std::string& why) {
    const MockSender mock = dial();
    std::vector<int> descriptors = mock.descriptors();
    descriptors.at(index) = wrong.get();
    expect_refusal(mock, MockSender::hello(), descriptors, why);
  };
  refuse(0, unsealed_memory(sizeof(LinkPage)), "not sealed");
  refuse(0, broken_pipe(), "not sealed");
  refuse(0, os::create_sealed_memory("short", os::page_size), "wrong size");
  refuse(2, broken_pipe(), "event descriptor");
  refuse(3, broken_pipe(), "event descriptor");
}

TEST_F(FaultySender, ASilentCallerHoldsNobodyUp) {
  const MockSender silent = dial();
  Actor sender = start("sender");
  sender.run("push a; send a 0 1");
  healthy.run("take a 1; keep 0");
}

TEST_F(FaultySender, ALoanOutsideItsSegmentOrOfNoGrantBreaksTheLink) {
  constexpr std::uint64_t size = MockSender::segment_size;
  constexpr std::uint64_t huge = ~std::uint64_t{0};
  for (const Range loan : {Range{size, 1}, {1, size}, {huge, 2}, {2, huge}, {size + 1, 0}}) {
    expect_break("outside its segment", [&](MockSender& mock) {
      mock.write(head_of(SlotForm::lent), {0, 0, loan.begin, loan.end});
    });
  }
  expect_break("unknown segment", [](MockSender& mock) {
    mock.write(head_of(SlotForm::lent, 1), {0, 0, 0, 128});
    mock.write(head_of(SlotForm::lent), {~0U, 1, 0, 128});
  });
  expect_break("unknown segment", [](MockSender& mock) {
    send_record(mock.socket, GrantChange{{PacketType::retire}, 0});
    mock.grant(1, mock.segment);
    mock.write(head_of(SlotForm::lent, 1), {1, 0, 0, 128});
    mock.write(head_of(SlotForm::lent), {0, 1, 0, 128});
  });
}

TEST_F(FaultySender, AMalformedSlotBreaksTheLink) {
  const auto slot = [&](const std::string& why, const SlotHead& head) {
    expect_break(why, [&](MockSender& mock) { mock.write(head); });
  };
  slot("malformed", head_of(SlotForm::inlined, 0, inline_limit + 1));
  slot("malformed", head_of(SlotForm::user, 0, 1));
  slot("overlong", head_of(SlotForm::inlined, 65535));
  slot("too many parts", head_of(SlotForm::overflow, 65535));
  SlotHead encoded = head_of(SlotForm::inlined);
  encoded.encoding = 3;
  slot("encoding", encoded);
  for (std::uint32_t seed = 1; seed <= 8; ++seed) {
    expect_break("broken off", [&](MockSender& mock) {
      fill_with_noise(&mock.write({}).head, sizeof(SlotHead), seed);
    });
  }
}

TEST_F(FaultySender, ASenselessPacketBreaksTheLink) {
  const auto packet = [&](const std::string& why, const auto& record) {
    expect_break(why, [&](MockSender& mock) { send_record(mock.socket, record); });
  };
  packet("short packet", std::uint16_t{3});
  packet("unknown packet", GrantChange{{static_cast<PacketType>(77)}});
  packet("descriptors", GrantChange{{PacketType::grant}, 1});
  packet("had not made", GrantChange{{PacketType::renewal}, 1});
  packet("had not made", GrantChange{{PacketType::retire}, std::uint64_t{1} << 32U});
  expect_break("twice", [](MockSender& mock) { mock.grant(0, mock.segment); });
  expect_break("not sealed", [](MockSender& mock) { mock.grant(1, unsealed_memory(4096)); });
  expect_break("descriptors", [](MockSender& mock) {
    send_record(mock.socket, GrantChange{{PacketType::renewal}, 0}, {},
                std::vector<detail::LeaseName>(3));
  });
}

class FaultyReceiver : public Stage {
 protected:
  FaultyReceiver() {
    healthy.run("push a");
    EXPECT_TRUE(reclaims_all_but(healthy, 0));
    resources = healthy.number("resources");
  }

  /// Whatever was left for a receiver is taken, unseen, since the mock may have forged it.
  void TearDown() override {
    // Or the next message might go to the mock, whose counts could say that it has taken it.
    ASSERT_TRUE(settles(healthy, "receivers a", 0));
    {
      Actor receiver = start("receiver");
      receiver.run("pull a");
      ASSERT_TRUE(eventually([&] { return healthy.ask("offer a 77 16384") == "ok"; }));
      ASSERT_TRUE(eventually([&] {
        receiver.ask("receive a");
        return receiver.number("saw 77") == 1;
      }));
    }
    EXPECT_TRUE(reclaims_all_but(healthy, 0));
    EXPECT_TRUE(settles(healthy, "resources", resources));
  }

  MockReceiver answer() {
    const os::DomainDirectory domain("default", directory);
    const std::string entry = fmt::format("a@r.0.0.0.{:016x}", ++mocks);
    const os::Fd listener = domain.listen(entry);
    domain.connect(domain.list("a@s").at(0));
    await_readable(listener);
    os::Fd socket = os::accept_own_user(listener);
    domain.remove(entry);
    await_readable(socket);
    return MockReceiver(std::move(socket));
  }

  /// Four messages are queued for it.
  MockReceiver open() {
    MockReceiver mock = answer();
    mock.welcome();
    healthy.run("send a 0 4");
    return mock;
  }

  Actor healthy = start("healthy");
  std::int64_t resources = 0;
  int mocks = 0;
};

TEST_F(FaultyReceiver, ItsRefusalIsPassedOn) {
  const MockReceiver mock = answer();
  send_record(mock.socket,
              detail::Refusal{.opening = {PacketType::refusal, 99}, .why = {"I speak version 99"}});
  EXPECT_THAT(healthy.ask("offer a 0 1"), fails_as(Status::refused, "I speak version 99"));
}

TEST_F(FaultyReceiver, AMalformedWelcomeIsRefused) {
  const auto refuse = [&](const auto& record, const std::vector<int>& sent, const char* why) {
    const MockReceiver mock = answer();
    send_record(mock.socket, record, sent);
    EXPECT_THAT(healthy.ask("offer a 0 1"), fails_as(Status::refused, why));
  };
  refuse(std::uint8_t{2}, {}, "short packet");
  refuse(Opening{PacketType::welcome}, {}, "short packet");
  refuse(Opening{PacketType::grant}, {}, "unknown packet");
  refuse(detail::Welcome{}, {}, "descriptors");
  refuse(detail::Welcome{}, {broken_pipe().get()}, "event descriptor");
}

TEST_F(FaultyReceiver, OneThatIsCutOffKeepsItsLoansUntilItsLeaseEnds) {
  const MockReceiver mock = open();
  mock.welcome();
  ASSERT_TRUE(settles(healthy, "receivers a", 0));
  EXPECT_THAT(healthy.ask("offer a 0 1"), fails_as(Status::refused, "unexpected packet"));
  EXPECT_EQ(healthy.number("undelivered a"), 4);
  EXPECT_EQ(healthy.number("scribble"), pool_blocks - 4);
}

TEST_F(FaultyReceiver, ReturnsOfWhatWasNotLentFreeNothing) {
  const MockReceiver mock = open();
  const auto lent = detail::snapshot<detail::SlotLoan>(mock.page->ring[0].body.data()).loan;
  std::uint32_t position = 0;
  for (const std::uint32_t loan : {0xffffffU, 65536U, 5000U, lent, lent}) {
    mock.page->returns.push(position, loan);
  }
  EXPECT_EQ(healthy.number("scribble"), pool_blocks - 3);
}

TEST_F(FaultyReceiver, ImpossibleTakenCountsAreClamped) {
  const MockReceiver mock = open();
  mock.page->flow.taken_messages = ~std::uint64_t{0};
  EXPECT_LE(healthy.number("queued a"), 4);
  for (const std::uint64_t count : {~std::uint64_t{0}, std::uint64_t{0}, std::uint64_t{1} << 63U}) {
    mock.page->flow.taken_slots = count;
    mock.page->flow.taken_bytes = count;
    healthy.run("send a 4 1");
    EXPECT_LE(healthy.number("queued a"), 7);
  }
}

TEST_F(FaultyReceiver, SlotsThatItOverwroteAreCountedAsUndelivered) {
  {
    const MockReceiver mock = open();
    fill_with_noise(&mock.page->ring[1].head, sizeof(SlotHead), 1);
  }
  EXPECT_TRUE(settles(healthy, "undelivered a", 3));
}

TEST_F(FaultyReceiver, NoiseOverAllOfItsPageIsHarmless) {
  for (std::uint32_t seed = 1; seed <= 4; ++seed) {
    {
      MockReceiver mock = answer();
      mock.welcome();
      ASSERT_TRUE(settles(healthy, "receivers a", 1));
      healthy.run("send a 0 4");
      fill_with_noise(mock.page.get(), offsetof(LinkPage, overflow), seed);
      healthy.ask("offer a 4 16384 1");
      healthy.number("scribble");
    }
    ASSERT_TRUE(settles(healthy, "receivers a", 0));
  }
}

TEST_F(FaultyReceiver, SenselessClaimsPinNothingAndDoNotEndItsLease) {
  MockReceiver mock = open();
  mock.page->flow.taken_slots = 4;
  const auto [lenders_end, our_end] = os::socket_pair();
  const std::vector<Range> ranges{{9, 3}, {0, ~std::uint64_t{0}}, {5, 5}};
  send_record(mock.lease, std::uint8_t{6}, std::array{lenders_end.get()});
  send_record(mock.lease, Claim{}, {}, ranges);
  send_record(mock.lease, Claim{}, std::array{broken_pipe().get()}, ranges);
  send_record(mock.lease, Claim{}, std::array{lenders_end.get(), our_end.get()}, ranges);
  send_record(mock.lease, Claim{.segment = 1}, std::array{lenders_end.get()}, ranges);
  mock.socket.close();
  ASSERT_TRUE(settles(healthy, "receivers a", 0));
  EXPECT_EQ(healthy.number("scribble"), pool_blocks - 4);
  mock.lease.close();
  EXPECT_TRUE(reclaims_all_but(healthy, 0));
}

}  // namespace
}  // namespace tailrace::crash

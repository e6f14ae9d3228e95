// The TCP rail itself, which leaves the bytes of some reads in the socket until the next call.

#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <random>
#include <vector>

#include "os/tcp.hpp"

namespace tailrace::test {
namespace {

void await_event(int descriptor, short event) {
  pollfd watched{descriptor, event, 0};
  ASSERT_EQ(::poll(&watched, 1, 60'000), 1);
}

struct TcpRailPair {
  TcpRailPair() {
    const auto kind = os::tcp_rails();
    const auto listener = kind->listen("127.0.0.1:0");
    writer = kind->dial(listener->place());
    await_event(listener->descriptor(), POLLIN);
    reader = listener->accept();
    await_event(writer->descriptor(), POLLOUT);
  }

  void write(Rail::Bytes bytes) const { ASSERT_EQ(writer->write({&bytes, 1}), bytes.size()); }

  /// At least one byte.
  std::size_t read(std::span<std::byte> room) const {
    for (;; await_event(reader->descriptor(), POLLIN)) {
      if (const std::size_t count = reader->read(room); count != 0) return count;
    }
  }

  std::unique_ptr<Rail> writer, reader;
};

TEST(TcpRail, GivesEachByteOnceWhateverTheSizesOfTheReads) {
  const TcpRailPair rails;
  std::mt19937 random(7);
  const auto some_size = [&] { return 1 + random() % (random() % 2 == 0 ? 64 : 3000); };
  for (int burst = 0; burst < 300; ++burst) {
    std::vector<std::byte> sent(some_size());
    for (std::byte& byte : sent) byte = static_cast<std::byte>(random());
    std::vector<std::byte> got(sent.size() + 3000);
    if (random() % 4 != 0) {
      ASSERT_EQ(rails.reader->read(std::span(got).first(some_size())), 0U);
    }
    rails.write(sent);
    std::size_t count = 0;
    while (count < sent.size()) count += rails.read(std::span(got).subspan(count, some_size()));
    got.resize(count);
    ASSERT_EQ(got, sent) << "in burst " << burst;
  }
}

TEST(TcpRail, HearsAHangUpBehindASmallMessage) {
  TcpRailPair rails;
  std::array<std::byte, 64> room{};
  ASSERT_EQ(rails.reader->read(room), 0U);
  rails.write(std::span(room).first(10));
  rails.writer.reset();
  await_event(rails.reader->descriptor(), POLLRDHUP);
  EXPECT_EQ(rails.reader->read(room), 10U);
  // No further edge will come, so this very call has to say so.
  EXPECT_THROW(rails.reader->read(room), RailError);
}

TEST(TcpRail, ClosesInOrderAfterASmallMessage) {
  TcpRailPair rails;
  std::array<std::byte, 64> room{};
  ASSERT_EQ(rails.reader->read(room), 0U);
  rails.write(std::span(room).first(10));
  ASSERT_EQ(rails.read(room), 10U);
  rails.reader.reset();
  await_event(rails.writer->descriptor(), POLLRDHUP);
  try {
    rails.writer->read(room);
    FAIL() << "the hang-up was not heard";
  } catch (const RailError& error) {
    EXPECT_STREQ(error.what(), "the connection was closed");
  }
}

}  // namespace
}  // namespace tailrace::test

#include <algorithm>
#include <mutex>
#include <random>
#include <tailrace/frame_builder.hpp>

#include "message/blocks.hpp"
#include "message/codec.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

constexpr Compression zstd{Encoding::zstd};
constexpr Compression lz4{Encoding::lz4};

/// Compressible, and different for each frame.
Message plain(Node& node, std::uint64_t frame, std::size_t size, std::uint32_t source = 0) {
  Buffer payload = node.allocate(size, ample).value();
  std::ranges::fill(payload.bytes(), static_cast<std::byte>(frame));
  mark(payload.bytes(), frame);
  return {{.source = source, .frame = frame}, std::move(payload)};
}

Message noise(Node& node, std::size_t size) {
  Buffer payload = node.allocate(size, ample).value();
  std::mt19937 random(1);
  for (std::byte& byte : payload.bytes()) byte = static_cast<std::byte>(random());
  return {{}, std::move(payload)};
}

Message packed(Node& node, std::uint64_t frame, std::size_t size, Compression how = zstd) {
  Message message = plain(node, frame, size);
  node.compress(message[0], how, ample).value();
  return message;
}

/// Overwrites the size that a frame of a mebibyte declares.
Message declaring(Node& node, Compression how, std::uint32_t size) {
  Message message = packed(node, 1, mib, how);
  const auto bytes = message[0].payload.bytes();
  const bool has_window = how.codec == Encoding::lz4 || (bytes[4] & std::byte{0x20}) == std::byte{};
  std::memcpy(&bytes[has_window ? 6 : 5], &size, sizeof size);
  EXPECT_EQ(codec::declared_size(how.codec, bytes), size);
  return message;
}

class Compressed : public OverEveryLink {
 protected:
  Sender pusher(const SenderOptions& options = {.compression = zstd}) {
    Sender out = near.push(address(), options);
    out.wait_for_receivers(1, ample).value();
    return out;
  }

  Node near = make_node({.name = "near"});
  Node far = make_node({.name = "far"});
  Node tight = make_node({.name = "tight", .memory = 128 * kib});
};

TEST_P(Compressed, AChannelDeliversEveryPartAndHeaderAsItWasSent) {
  for (const Compression how : {zstd, lz4, {Encoding::zstd, -5}, {Encoding::lz4, 9}}) {
    Receiver in = far.pull(address());
    Sender out = pusher({.compression = how});
    Message message = plain(near, 5, 300'001);
    message[0].header = {3, 5, 1, false, 7, flag::first_user, {}, marked_user_bytes(9, 1), 77};
    message.append(plain(near, 5, 40));
    message.append(noise(near, 5000));
    message.append(plain(near, 5, 9001));
    const std::size_t bytes = message.payload_bytes();
    std::vector<std::vector<std::byte>> sent;
    for (const Part& part : message)
      sent.emplace_back(part.payload.view().begin(), part.payload.view().end());
    out.send(std::move(message), ample).value();

    const Message got = in.receive(ample).value();
    ASSERT_EQ(got.size(), sent.size());
    for (std::size_t i = 0; i < sent.size(); ++i) {
      EXPECT_TRUE(std::ranges::equal(got[i].payload.view(), sent[i]));
      EXPECT_EQ(got[i].header.encoding, Encoding::none);
      EXPECT_TRUE(got[i].payload.writable());
    }
    const Header& header = got[0].header;
    EXPECT_EQ(std::tuple(header.source, header.index, header.last, header.kind, header.flags,
                         header.type),
              std::tuple(3, 1, false, 7, flag::first_user, 77));
    EXPECT_TRUE(is_marked(header.user.view(), 1));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(got[3].payload.view().data()) % 64, 0U);
    EXPECT_GE(far.stats().bytes_allocated, 309'002U);
    EXPECT_EQ(out.stats().bytes, bytes);
    EXPECT_EQ(in.stats().bytes, bytes);
    EXPECT_GT(out.stats().bytes_saved, 300'000U);
    EXPECT_EQ(near.stats().bytes_copied + far.stats().bytes_copied, 0U);
  }
}

TEST_P(Compressed, APartThatIsInlineOrDoesNotShrinkStaysAsItIs) {
  for (const Compression how : {zstd, lz4}) {
    Message message = noise(near, 10 * kib);
    message.append(plain(near, 0, inline_limit));
    for (Part& part : message) {
      const std::byte* before = part.payload.view().data();
      near.compress(part, how).value();
      EXPECT_EQ(part.payload.view().data(), before);
      EXPECT_EQ(part.header.flags, 0U);
    }
  }
  EXPECT_THAT([&] { near.push(address(), {.compression = {Encoding::lz4, 13}}); },
              ThrowsMessage<Error>(HasSubstr("lz4 has levels from 1 to 12")));
}

TEST_P(Compressed, APartEncodedByItsSenderArrivesEncoded) {
  Receiver in = far.pull(address());
  Sender out = pusher();
  Message message = packed(near, 1, mib, lz4);
  message[0].header.flags = 0;
  const std::size_t size = message.payload_bytes();
  out.send(std::move(message), ample).value();
  const Message got = in.receive(ample).value();
  EXPECT_EQ(got[0].header.encoding, Encoding::lz4);
  EXPECT_EQ(got.payload_bytes(), size);
}

TEST_P(Compressed, SubscribersShareOneCompressionAndAForwarderLeavesItAlone) {
  Receiver first = far.subscribe(address(), {.filter = {.sources = {0}}, .decompress = false});
  Receiver second = far.subscribe(address(), {.filter = {.sources = {0}}, .decompress = false});
  Receiver last = tight.pull(address("onward"));
  Sender out = near.publish(address(), {.compression = zstd});
  out.wait_for_receivers(2, ample).value();
  out.send(plain(near, 3, 64 * kib, 1), ample).value();
  EXPECT_EQ(out.stats().bytes_saved, 0U) << "nobody wanted it";
  out.send(plain(near, 4, 64 * kib), ample).value();
  Message one = first.receive(ample).value();
  Message other = second.receive(ample).value();
  EXPECT_EQ(one[0].header.flags, flag::packed);
  EXPECT_EQ(one[0].payload.view().data(), other[0].payload.view().data());

  Sender onward = far.push(address("onward"), {.compression = lz4});
  onward.send(std::move(one), ample).value();
  EXPECT_EQ(next_number(last), 4U);
  far.decompress(other[0]).value();
  EXPECT_EQ(number_of(other), 4U);
  EXPECT_FALSE(other[0].payload.writable());
}

TEST_P(Compressed, AFailedSendLeavesTheMessageAloneAndARetryDoesNotCompress) {
  Receiver in = far.pull(address());
  Sender out = pusher({.window = 100, .compression = zstd});
  out.send(numbered(near, 0), ample).value();
  Message message = plain(near, 1, 64 * kib);
  const std::byte* place = message[0].payload.view().data();
  // NOLINTBEGIN(bugprone-use-after-move): it stays on a failure
  EXPECT_EQ(out.try_send(std::move(message)).status(), Status::would_block);
  EXPECT_EQ(message[0].payload.view().data(), place);
  EXPECT_EQ(message[0].header.encoding, Encoding::none);
  EXPECT_EQ(message[0].header.flags, 0U);
  EXPECT_EQ(near.stats().bytes_allocated, 64 * kib);

  // Compressed again, zeros would fit beside the first message.
  std::ranges::fill(message[0].payload.bytes(), std::byte{});
  EXPECT_EQ(out.try_send(std::move(message)).status(), Status::would_block);
  EXPECT_FALSE(readable(out.descriptor()));
  EXPECT_EQ(next_number(in), 0U);
  EXPECT_TRUE(readable(out.descriptor(), ample));
  out.try_send(std::move(message)).value();
  // NOLINTEND(bugprone-use-after-move)
  const Message got = in.receive(ample).value();
  EXPECT_EQ(std::ranges::count(got[0].payload.view(), std::byte{}), 64 * kib);
}

TEST_P(Compressed, ASenderWithNoRoomToCompressIntoDoesNotWaitForItself) {
  Receiver in = far.pull(address());
  Sender out = tight.push(address(), {.compression = zstd});
  Message message = plain(tight, 2, 128 * kib);
  EXPECT_EQ(tight.compress(message[0], zstd).status(), Status::too_large);
  out.send(std::move(message), ample).value();
  EXPECT_EQ(next_number(in), 2U);
  EXPECT_EQ(out.stats().bytes_saved, 0U);
}

TEST_P(Compressed, FalseAndExcessiveSizesAreRefusedWithNoMemoryAndTheChannelGoesOn) {
  Node full = make_node({.name = "full", .memory = 4 * mib});
  Receiver in = full.pull(address(), {.decoded_limit = 2 * mib});
  Sender out = pusher({});
  Buffer all = full.allocate(4 * mib).value();
  const auto expect_refusal = [&](Message message, Status status, const std::string& why) {
    out.send(std::move(message), ample).value();
    const Result<Message> got = in.receive(ample);
    EXPECT_EQ(got.status(), status) << why;
    EXPECT_THAT(got.reason(), HasSubstr(why));
  };
  for (const Compression how : {zstd, lz4}) {
    expect_refusal(declaring(near, how, ~0U), Status::refused, "cannot decode to");
    expect_refusal(declaring(near, how, mib + 1), Status::refused, "its blocks hold");
    Message cut = packed(near, 1, mib, how);
    cut[0].payload.truncate(cut.payload_bytes() - 1);
    expect_refusal(std::move(cut), Status::refused, "does not end");
    expect_refusal(packed(near, 1, 3 * mib, how), Status::too_large, "the limit is 2");
    Message three;
    while (three.size() < 3) three.append(packed(near, 1, mib, how));
    expect_refusal(std::move(three), Status::too_large, "decodes to 3");
  }
  all = {};
  expect_refusal(declaring(near, zstd, mib - 1), Status::refused, "corrupt");
  out.send(packed(near, 9, 2 * mib), ample).value();
  EXPECT_EQ(next_number(in), 9U);
  EXPECT_EQ(in.stats().refused, 11U);
  EXPECT_EQ(in.stats().messages, 1U);
  EXPECT_EQ(full.stats().bytes_allocated, 0U);
}

TEST_P(Compressed, ThePoolIsTheDefaultLimit) {
  Receiver in = tight.pull(address());
  Sender out = pusher();
  out.send(plain(near, 0, 128 * kib + 1), ample).value();
  out.send(plain(near, 1, 128 * kib), ample).value();
  EXPECT_THAT(in.receive(ample).reason(), HasSubstr("cannot fit in the pool of 'tight'"));
  EXPECT_EQ(next_number(in), 1U);
}

TEST_P(Compressed, AReceiverWithAFullPoolWaitsAndItsReadinessIsTrue) {
  Receiver in = tight.pull(address());
  Sender out = pusher();
  for (std::uint64_t i = 0; i < 4; ++i) out.send(plain(near, i, 100 * kib), ample).value();
  out.send(numbered(near, 4), ample).value();
  near.close();
  Message held = in.receive(ample).value();
  EXPECT_EQ(in.try_receive().status(), Status::would_block);
  EXPECT_EQ(in.receive(1ms).status(), Status::timeout);
  {
    Message next;
    {
      const Thread waiter([&] { next = in.receive(ample).value(); });
      ASSERT_TRUE(waiter.falls_asleep());
      held = {};
    }
    held = std::move(next);
  }
  EXPECT_EQ(number_of(held), 1U);

  Poller poller;
  poller.add(in);
  EXPECT_EQ(poller.wait(Deadline::immediate()).status(), Status::would_block);
  {
    const Thread waiter([&] { poller.wait(ample).value(); });
    ASSERT_TRUE(waiter.falls_asleep());
    held = {};
  }
  held = in.try_receive().value();
  EXPECT_EQ(number_of(held), 2U);

  EXPECT_FALSE(readable(in.descriptor()));
  held = {};
  EXPECT_TRUE(readable(in.descriptor(), ample));
  EXPECT_THAT(remaining_numbers(in), ElementsAre(3, 4));
}

TEST_P(Compressed, RoomThatAnotherProcessGivesBackWakesTheReceiver) {
  Receiver in = tight.pull(address());
  Receiver last = far.pull("local://onward");
  Sender onward = tight.push("local://onward");
  Sender out = pusher();
  for (std::uint64_t i = 0; i < 2; ++i) out.send(plain(near, i, 100 * kib), ample).value();
  onward.send(in.receive(ample).value(), ample).value();
  const Thread waiter([&] { EXPECT_EQ(next_number(in), 1U); });
  ASSERT_TRUE(waiter.falls_asleep());
  EXPECT_EQ(next_number(last), 0U);
}

TEST_P(Compressed, AMessageThatWasOnlyPolledForGoesToAnotherReceiver) {
  Receiver in = far.pull(address());
  Sender out = pusher();
  out.send(plain(near, 6, 64 * kib), ample).value();
  EXPECT_TRUE(readable(in.descriptor(), ample));
  in = tight.pull(address());
  EXPECT_EQ(next_number(in), 6U);
}

TEST_P(Compressed, AMessageThatWaitsForRoomWhenItsReceiverClosesCountsAsDropped) {
  Receiver in = tight.pull(address());
  Sender out = pusher();
  const Buffer in_the_way = tight.allocate(64 * kib, ample).value();
  out.send(plain(near, 1, 100 * kib), ample).value();
  // The receiver's node may not have taken the link up yet.
  for (const Deadline deadline(ample); out.stats().queued != 0 && !deadline.passed();) {
    EXPECT_EQ(in.try_receive().status(), Status::would_block);
  }
  in.close();
  EXPECT_EQ(in.stats().dropped, 1U);
}

class CompressedOnTheHeap : public Sandbox {};

TEST_F(CompressedOnTheHeap, ARetryDoesNotCompressUntilItsCopyHasRoom) {
  Node near = make_node({.memory = 128 * kib, .pool = Memory::heap});
  Node far = make_node();
  Receiver in = far.pull("local://data");
  Sender out = near.push("local://data", {.compression = zstd});
  out.wait_for_receivers(1, ample).value();
  out.send(noise(near, 120 * kib), ample).value();
  Message held = in.receive(ample).value();

  Message message = noise(near, 40 * kib);
  std::ranges::fill(message[0].payload.bytes().subspan(20 * kib), std::byte{});
  const auto attempt = [&] { return out.try_send(std::move(message)); };
  EXPECT_THAT(attempt().reason(), HasSubstr("no room for"));
  EXPECT_THAT(attempt().reason(), HasSubstr("still has no room"));
  held = {};
  EXPECT_TRUE(attempt());
  EXPECT_EQ(in.receive(ample).value().payload_bytes(), 40 * kib);
}

TEST_P(Compressed, ThreadsThatShareATightPoolLoseNothingAndEachSeesTheOrder) {
  Receiver in = tight.pull(address());
  Sender out = pusher();
  std::mutex mutex;
  std::vector<std::uint64_t> all;
  const auto read = [&] {
    const auto share = remaining_numbers(in);
    EXPECT_TRUE(std::ranges::is_sorted(share));
    const std::lock_guard lock(mutex);
    all.insert(all.end(), share.begin(), share.end());
  };
  {
    const Thread a(read), b(read), c(read);
    for (std::uint64_t i = 0; i < 400; ++i)
      out.send(plain(near, i, i % 5 * 30 * kib), ample).value();
    out.close(ample).value();
  }
  std::ranges::sort(all);
  EXPECT_EQ(all, numbers_below(400));
}

TEST_P(Compressed, ABuilderNeedsRoomForOneFrameHoweverFarASourceIsAhead) {
  FrameBuilder builder(tight.pull(address()), {.sources = {0, 1}, .timeout = ample});
  Sender out = pusher();
  for (std::uint32_t source = 0; source < 2; ++source) {
    for (std::uint64_t i = 0; i < 10; ++i)
      out.send(plain(near, i, 50 * kib, source), ample).value();
  }
  for (std::uint64_t i = 0; i < 10; i += 2) {
    Message frame = builder.receive(ample).value();
    EXPECT_EQ(number_of(frame), i);
    EXPECT_EQ(frame.payload_bytes(), 100 * kib);
    EXPECT_EQ(frame[1].header.flags, flag::built);
    EXPECT_EQ(builder.receive(Deadline::immediate()).status(), Status::would_block);
    const Thread waiter([&] { EXPECT_EQ(number_of(builder.receive(ample).value()), i + 1); });
    ASSERT_TRUE(waiter.falls_asleep());
    frame = {};
  }
  EXPECT_EQ(builder.stats().complete, 10U);
  for (std::uint32_t source = 0; source < 2; ++source) {
    out.send(plain(near, 10, 100 * kib, source), ample).value();
  }
  EXPECT_EQ(builder.receive(ample).status(), Status::too_large);
}

INSTANTIATE_TEST_SUITE_P(Links, Compressed, Compressed::schemes(), Compressed::label);

TEST(Blocks, BoundEverySoundFrameAndSurviveAnyDamage) {
  std::mt19937 random(1);
  for (const Encoding encoding : {Encoding::zstd, Encoding::lz4}) {
    codec::Compressor compressor(encoding, 1);
    for (const std::size_t size : {0, 1, 255, 256, 65'536, 65'793, 131'073, 700'000}) {
      for (const unsigned variety : {1, 4, 256}) {
        std::vector<std::byte> input(size), frame(codec::bound(encoding, size));
        for (std::byte& byte : input) byte = static_cast<std::byte>(random() % variety);
        frame.resize(*compressor.compress(input, frame));
        const auto bounds = codec::size_bounds(encoding, frame);
        ASSERT_TRUE(bounds) << size;
        EXPECT_LE(bounds->least, size);
        EXPECT_GE(bounds->most, size);
        for (std::size_t cut = 0; cut < std::min<std::size_t>(frame.size(), 24); ++cut) {
          EXPECT_FALSE(codec::size_bounds(encoding, std::span(frame).first(cut)));
        }
        for (int i = 0; i < 20; ++i) {
          frame[random() % std::min<std::size_t>(frame.size(), 24)] =
              static_cast<std::byte>(random());
          const auto damaged = codec::size_bounds(encoding, frame);
          EXPECT_TRUE(!damaged || damaged->least <= damaged->most);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tailrace::test

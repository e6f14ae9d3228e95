#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class Messages : public Sandbox {
 protected:
  Message with_frames(std::uint64_t first, std::uint64_t end) {
    Message message;
    for (std::uint64_t frame = first; frame < end; ++frame) {
      message.add({.frame = frame}, marked_buffer(node, 128, frame));
    }
    return message;
  }

  static std::vector<std::uint64_t> frames_of(const Message& message) {
    std::vector<std::uint64_t> frames;
    for (const auto& [header, payload] : message) {
      EXPECT_TRUE(is_marked(payload.view(), header.frame));
      frames.push_back(header.frame);
    }
    return frames;
  }

  Node node = make_node();
};

TEST_F(Messages, KeepEachHeaderWithItsPayloadHoweverManyPartsThereAre) {
  for (const std::uint64_t count : {0U, 1U, 2U, 9U, 2000U, 3U}) {
    const Message message = with_frames(0, count);
    EXPECT_EQ(message.size(), count);
    EXPECT_EQ(message.empty(), count == 0);
    EXPECT_EQ(message.payload_bytes(), 128 * count);
    EXPECT_EQ(frames_of(message), numbers_below(count));
  }
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

TEST_F(Messages, AppendWithoutMovingAPayload) {
  for (const std::uint64_t before : {0U, 1U, 3U}) {
    for (const std::uint64_t added : {0U, 1U, 3U}) {
      Message message = with_frames(0, before);
      Message other = with_frames(before, before + added);
      const std::byte* place = added == 0 ? nullptr : other[0].payload.view().data();
      message.append(std::move(other));
      EXPECT_EQ(frames_of(message), numbers_below(before + added));
      EXPECT_TRUE(added == 0 || message[before].payload.bytes().data() == place);
    }
  }
}

TEST_F(Messages, ReleaseWhatTheyHeldWhenAssignedToAndAreReusableOnceMovedFrom) {
  for (const std::uint64_t held : {1U, 4U}) {
    for (const std::uint64_t given : {0U, 1U, 3U}) {
      Message target = with_frames(10, 10 + held);
      Message source = with_frames(0, given);
      target = std::move(source);
      EXPECT_EQ(frames_of(target), numbers_below(given));
      EXPECT_EQ(node.stats().bytes_allocated, 128 * given);
      source.append(with_frames(0, 2));
      EXPECT_EQ(frames_of(source), numbers_below(2));
    }
  }
}

TEST_F(Messages, SharePayloadsReadOnlyButNotHeaders) {
  Message message = with_frames(0, 3);
  Message twin = message.share();
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(twin[i].payload.view().data(), message[i].payload.view().data());
    EXPECT_FALSE(twin[i].payload.writable() || message[i].payload.writable());
    message[i].header.frame = 9;
  }
  message = {};
  EXPECT_EQ(frames_of(twin), numbers_below(3));
}

TEST_F(Messages, NameTheSourcesThatAreMarkedMissing) {
  Message frame = with_frames(0, 1);
  EXPECT_THAT(frame.missing_sources(), ElementsAre());
  frame.add({.source = 4, .flags = flag::missing | flag::built}, {});
  frame.add({.source = 5, .flags = flag::late}, {});
  EXPECT_THAT(frame.missing_sources(), ElementsAre(4));
}

TEST(UserBytesOfAHeader, OutliveTheOriginalInACopyAndStopAtTheLimit) {
  for (std::size_t size = 0; size <= UserBytes::limit; ++size) {
    Header original{.user = marked_user_bytes(size, size)};
    const Header copy = original;
    original.user = marked_user_bytes(size, 0);
    EXPECT_EQ(copy.user.empty(), size == 0);
    EXPECT_EQ(copy.user.view().size(), size);
    EXPECT_TRUE(is_marked(copy.user.view(), size));
  }
  EXPECT_THAT([] { marked_user_bytes(UserBytes::limit + 1, 0); },
              ThrowsMessage<Error>(HasSubstr("at most 96")));
}

}  // namespace
}  // namespace tailrace::test

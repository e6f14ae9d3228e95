#include <array>
#include <list>
#include <map>
#include <tailrace/frame_builder.hpp>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

/// Long beside a scheduler's delays, where a source that is free to send must not miss it.
constexpr auto frame_timeout = 500ms;

class Building : public OverEveryLink {
 protected:
  struct Source {
    void send(std::uint64_t frame, std::size_t size = kib) {
      out.send(numbered(node, frame, size, id), ample).value();
    }

    std::uint32_t id;
    Node node;
    Sender out;
  };

  Source make_source(std::uint32_t id, std::size_t window = mib, std::size_t memory = 16 * mib,
                     std::uint32_t builders = 1) {
    Node own = make_node({.memory = memory});
    Sender out = own.push_by_frame(address(), builders, {.window = window});
    out.wait_for_receivers(builders, ample).value();
    return {id, std::move(own), std::move(out)};
  }

  FrameBuilder make_builder(FrameOptions options, std::uint32_t senders, std::uint32_t index = 0,
                            std::uint32_t builders = 1) {
    return {node.pull_by_frame(address(), index, builders, {.senders = senders}),
            std::move(options)};
  }

  /// Takes frames until the stream ends, and returns the missing sources of each.
  static std::map<std::uint64_t, std::vector<std::uint32_t>> remaining(FrameBuilder& builder) {
    for (std::map<std::uint64_t, std::vector<std::uint32_t>> frames;;) {
      Result<Message> frame = builder.receive(ample);
      if (frame.status() == Status::end_of_stream) return frames;
      for (const auto& [header, payload] : frame.value()) {
        EXPECT_TRUE(is_marked(payload.view(), header.frame));
      }
      frames.emplace((*frame)[0].header.frame, frame->missing_sources());
    }
  }

  /// Three sources feed two builders through tiny windows, and one builder's consumer pauses.
  void outlast_a_pause(std::size_t window, std::size_t memory,
                       void (*send)(Source&, std::uint64_t)) {
    constexpr std::uint64_t frames = 200;
    const FrameOptions options{.sources = {0, 1, 2}, .timeout = frame_timeout, .read_ahead = 1};
    std::array builders{make_builder(options, 3, 0, 2), make_builder(options, 3, 1, 2)};
    {
      std::list<Thread> threads;
      std::list<Source> sources;
      for (std::uint32_t id = 0; id < 3; ++id) {
        // Unequal, so that the sources come to a halt at different frames.
        const std::size_t scale = 1 + 3 * id;
        sources.push_back(make_source(id, scale * window, scale * memory, 2));
      }
      for (Source& source : sources) {
        threads.emplace_back([&] {
          for (std::uint64_t frame = 0; frame < frames; ++frame) send(source, frame);
          source.node.close();
        });
      }
      threads.emplace_back([&] { remaining(builders[0]); });
      for (int i = 0; i < 10; ++i) EXPECT_TRUE(builders[1].receive(ample));
      std::this_thread::sleep_for(2 * frame_timeout);
      remaining(builders[1]);
      threads.clear();
    }
    EXPECT_EQ(builders[0].stats().complete + builders[1].stats().complete, frames);
    EXPECT_EQ(builders[0].stats().incomplete + builders[1].stats().incomplete, 0U);
  }

  Node node = make_node();
};

TEST_P(Building, PutsAFramesPartsInOrderOfSourceAndIndexWithNoCopy) {
  FrameBuilder builder = make_builder({.sources = {3, 8}, .timeout = 1h}, 2);
  Source low = make_source(3);
  Source high = make_source(8);
  high.send(5);
  low.out.send({{.source = 3, .frame = 5, .index = 1}, {}}).value();
  EXPECT_EQ(builder.receive(Deadline::immediate()).status(), Status::would_block);
  EXPECT_EQ(builder.receive(2ms).status(), Status::timeout);
  low.out.send({{.source = 3, .frame = 5, .last = false}, {}}).value();

  const Message frame = builder.receive(ample).value();
  std::vector<std::pair<int, int>> order;
  for (const auto& [header, payload] : frame) {
    EXPECT_EQ(header.flags, flag::built);
    order.emplace_back(header.source, header.index);
  }
  EXPECT_THAT(order, ElementsAre(std::pair(3, 0), std::pair(3, 1), std::pair(8, 0)));
  EXPECT_TRUE(frame[2].payload.writable());
  EXPECT_EQ(node.stats().bytes_copied, 0U);
  EXPECT_EQ(node.stats().bytes_allocated, over_network() ? kib : 0);
}

TEST_P(Building, NamesTheMissingSourcesAtTheTimeoutAndMarksWhatComesLater) {
  FrameBuilder builder = make_builder({.sources = {1, 2, 3}, .timeout = 20ms}, 2);
  Source prompt = make_source(2);
  Source tardy = make_source(3);
  const Deadline due(20ms);
  prompt.send(7);
  EXPECT_THAT(builder.receive(ample).value().missing_sources(), ElementsAre(1, 3));
  EXPECT_TRUE(due.passed());

  tardy.send(7);
  const Message late = builder.receive(ample).value();
  ASSERT_EQ(late.size(), 1U);
  EXPECT_EQ(number_of(late), 7U);
  EXPECT_EQ(late[0].header.flags, flag::late);
  EXPECT_EQ(builder.stats().incomplete, 1U);
  EXPECT_EQ(builder.stats().late_parts, 1U);
}

TEST_P(Building, PassesOpenFramesOnInOrderAtTheEndOfTheStream) {
  FrameBuilder builder = make_builder({.sources = {1, 2}, .timeout = 1h}, 1);
  {
    Source source = make_source(1);
    for (const std::uint64_t frame : {2U, 0U, 1U}) source.send(frame);
  }
  for (std::uint64_t i = 0; i < 3; ++i) {
    const Message frame = builder.receive(ample).value();
    EXPECT_EQ(number_of(frame), i);
    EXPECT_THAT(frame.missing_sources(), ElementsAre(2));
  }
  EXPECT_EQ(builder.receive(ample).status(), Status::end_of_stream);
}

TEST_P(Building, NeedsASourceToWaitFor) { EXPECT_THROW(make_builder({}, 1), Error); }

TEST_P(Building, HoldsAFastSenderBackAtItsReadAhead) {
  constexpr std::size_t size = 16 * kib;
  Receiver in = node.pull_by_frame(address(), 0, 1, {.senders = 2});
  Source fast = make_source(0, 2 * size);
  Source slow = make_source(1);
  // A builder that knows of only one link has to go on reading it.
  ASSERT_TRUE(eventually([&] { return in.stats().senders == 2; }));
  FrameBuilder builder(std::move(in), {.sources = {0, 1}, .timeout = 1h, .read_ahead = 8 * size});
  const Thread consumer([&] { EXPECT_EQ(remaining(builder).size(), 100U); });
  const Thread producer([&] {
    for (std::uint64_t frame = 0; frame < 100; ++frame) fast.send(frame, size);
    fast.node.close();
  });
  EXPECT_TRUE(eventually([&] { return fast.out.stats().messages >= 10; }));
  EXPECT_TRUE(producer.falls_asleep());
  EXPECT_EQ(fast.out.stats().messages, 10U);
  for (std::uint64_t frame = 0; frame < 100; ++frame) slow.send(frame);
  slow.node.close();
}

TEST_P(Building, FullWindowsMakeNoFrameIncomplete) {
  outlast_a_pause(kib, mib, [](Source& source, std::uint64_t frame) { source.send(frame); });
}

TEST_P(Building, FullPoolsMakeNoFrameIncomplete) {
  outlast_a_pause(mib, 2 * kib, [](Source& source, std::uint64_t frame) { source.send(frame); });
}

TEST_P(Building, FullWindowsMakeNoFrameIncompleteForSourcesThatPoll) {
  outlast_a_pause(kib, mib, [](Source& source, std::uint64_t frame) {
    Message message = numbered(source.node, frame, kib, source.id);
    while (!source.out.try_send(std::move(message))) {
      ASSERT_TRUE(readable(source.out.descriptor(), ample));
    }
  });
}

TEST_P(Building, GetsPastFramesThatSourcesSkipWhileTheyAreHeldBack) {
  constexpr std::uint64_t frames = 60;
  FrameBuilder builder =
      make_builder({.sources = {0, 1}, .timeout = frame_timeout, .read_ahead = 1}, 2);
  std::array sources{make_source(0, kib), make_source(1, kib)};
  const auto skips = [](std::uint32_t id, std::uint64_t frame) { return frame == 10 + 20 * id; };
  std::list<Thread> threads;
  for (Source& source : sources) {
    threads.emplace_back([&] {
      for (std::uint64_t frame = 0; frame < frames; ++frame) {
        if (!skips(source.id, frame)) source.send(frame);
      }
      source.node.close();
    });
  }
  for (const auto& [frame, missing] : remaining(builder)) {
    std::vector<std::uint32_t> expected;
    for (const std::uint32_t id : {0U, 1U}) {
      if (skips(id, frame)) expected.push_back(id);
    }
    EXPECT_EQ(missing, expected) << frame;
  }
  EXPECT_EQ(builder.stats().complete, frames - 2);
  EXPECT_EQ(builder.stats().late_parts, 0U);
}

TEST_P(Building, KeepsGoingWhenOneSenderCarriesASilentSource) {
  constexpr std::uint64_t frames = 40;
  FrameBuilder builder = make_builder({.sources = {0, 1}, .timeout = 10ms, .read_ahead = kib}, 1);
  Source source = make_source(0, 2 * kib, 8 * kib);
  const Thread producer([&] {
    for (std::uint64_t frame = 0; frame < frames; ++frame) source.send(frame);
  });
  for (std::uint64_t i = 0; i < frames; ++i) {
    const Message frame = builder.receive(ample).value();
    EXPECT_THAT(frame.missing_sources(), ElementsAre(1));
  }
}

TEST_P(Building, CompletesAShareThatIsLargerThanItsSendersPoolByCopyingIt) {
  constexpr std::uint32_t parts = 6;
  FrameBuilder builder = make_builder({.sources = {0}, .timeout = frame_timeout}, 1);
  Source source = make_source(0, mib, 4 * kib);
  const Thread producer([&] {
    for (std::uint32_t index = 0; index < parts; ++index) {
      const Header header{.index = index, .last = index + 1 == parts};
      source.out.send({header, marked_buffer(source.node, kib, index)}, ample).value();
    }
  });
  const Message frame = builder.receive(ample).value();
  ASSERT_EQ(frame.size(), parts);
  for (const auto& [header, payload] : frame) EXPECT_TRUE(is_marked(payload.view(), header.index));
  EXPECT_EQ(builder.stats().complete, 1U);
  EXPECT_EQ(node.stats().bytes_copied, over_network() ? 0 : 4 * kib);
}

INSTANTIATE_TEST_SUITE_P(Every, Building, Building::schemes_with_network(), Building::label);

}  // namespace
}  // namespace tailrace::test

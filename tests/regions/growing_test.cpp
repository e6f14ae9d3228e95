#include <sys/resource.h>

#include <deque>
#include <list>
#include <random>
#include <set>
#include <tailrace/growing_buffer.hpp>

#include "memory/pool.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

using detail::Pool;

std::vector<std::byte> marked_bytes(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes(size);
  mark(bytes, seed);
  return bytes;
}

const detail::Origin* origin_of(const Buffer& buffer) {
  return detail::BufferAccess::block(buffer)->origin;
}

class Growing : public Sandbox, public testing::WithParamInterface<Memory> {
 protected:
  Node node_with(std::size_t limit) const {
    return make_node({.name = "writer", .memory = limit, .pool = GetParam()});
  }
  static std::string address() {
    return GetParam() == Memory::heap ? "inproc://data" : "local://data";
  }
  static std::shared_ptr<Pool> make_pool(std::size_t limit) {
    return std::make_shared<Pool>(limit, GetParam() == Memory::shared);
  }
  static Buffer grown(Pool& pool, std::size_t size) {
    Buffer buffer;
    if (!pool.grow(buffer, size, Pool::Effort::grow)) throw Error("no room");
    pool.stop_growing(buffer, size);
    return buffer;
  }
};

TEST_P(Growing, KeepsEveryByteWhereItWasWrittenAndSendsItWithNoCopy) {
  Node node = node_with(64 * mib);
  Node other = node_with(mib);
  Sender out = node.push(address());
  Receiver in = other.pull(address());
  std::vector<std::uint32_t> words(mib / 4);
  std::generate(words.begin(), words.end(), std::mt19937(1));
  const auto source = std::as_bytes(std::span(words));
  const auto piece = [&](std::size_t i) { return source.subspan(i % 4099, i * i % 9001); };

  GrowingBuffer growing(node);
  growing.append(piece(1)).value();
  const std::byte* start = growing.view().data();
  std::size_t pieces = 2;
  // Far enough for long appends to go past the caches, at every alignment.
  while (growing.size() < 36 * mib) growing.append(piece(pieces++)).value();
  const std::size_t size = growing.size();
  EXPECT_LE(node.stats().bytes_allocated, size + 2 * mib);
  Buffer finished = growing.finish();
  EXPECT_EQ(finished.bytes().data(), start);
  EXPECT_EQ(node.stats().bytes_allocated, (size + 63) / 64 * 64);
  EXPECT_TRUE(growing.empty());

  out.send({{}, std::move(finished)}, ample).value();
  Message message = in.receive(ample).value();
  auto rest = message[0].payload.bytes();
  ASSERT_EQ(rest.size(), size);
  for (std::size_t i = 1; i < pieces; rest = rest.subspan(piece(i++).size())) {
    ASSERT_EQ(std::memcmp(rest.data(), piece(i).data(), piece(i).size()), 0) << i;
  }
  EXPECT_EQ(node.stats().bytes_copied + other.stats().bytes_copied, 0U);
  message = {};
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

TEST_P(Growing, PassesFourGibibytes) {
  Node node = node_with(8192 * mib);
  Sender out = node.push(address());
  Receiver in = node.pull(address());
  constexpr std::size_t step = 1100 * mib;
  GrowingBuffer growing(node);
  for (std::uint64_t i = 0; i < 5; ++i) {
    mark(growing.room(step).value().subspan(step - kib, kib), i);
    growing.advance(step);
  }
  out.send({{}, growing.finish()}, ample).value();
  const Message message = in.receive(ample).value();
  ASSERT_EQ(message.payload_bytes(), 5 * step);
  for (std::uint64_t i = 0; i < 5; ++i) {
    EXPECT_TRUE(is_marked(message[0].payload.view().subspan((i + 1) * step - kib, kib), i));
  }
  EXPECT_EQ(node.stats().bytes_copied, 0U);
}

TEST_P(Growing, MayEndSmallOrEmptyAndBeUsedAgain) {
  Node node = node_with(mib);
  Sender out = node.push(address());
  Receiver in = node.pull(address());
  GrowingBuffer growing(node);
  EXPECT_TRUE(growing.finish().empty());
  for (const std::size_t size : {0U, 1U, 96U, 97U, 0U}) {
    growing.room(5000).value();
    growing.append(marked_bytes(size, size)).value();
    out.send({{.frame = size}, growing.finish()}, ample).value();
    const Message message = in.receive(ample).value();
    EXPECT_EQ(message.payload_bytes(), size);
    EXPECT_EQ(number_of(message), size);
  }
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

TEST_P(Growing, FillsThePoolToItsLastByteAndLosesNothingPastIt) {
  Node node = node_with(mib);
  GrowingBuffer growing(node);
  const auto piece = marked_bytes(kib, 1);
  while (growing.size() < mib) growing.try_append(piece).value();
  const Result<> refused = growing.append(piece);
  EXPECT_EQ(refused.status(), Status::too_large);
  EXPECT_EQ(refused.reason(), node.allocate(mib + kib).reason());
  EXPECT_EQ(growing.room(SIZE_MAX).status(), Status::too_large);
  EXPECT_THAT([&] { growing.advance(1); }, ThrowsMessage<Error>(HasSubstr("room for 0")));
  const Buffer finished = growing.finish();
  ASSERT_EQ(finished.size(), mib);
  EXPECT_TRUE(is_marked(finished.view().last(kib), 1));
}

TEST_P(Growing, WaitsForMemoryAsAllocateDoes) {
  Node node = node_with(mib);
  GrowingBuffer growing(node);
  growing.append(marked_bytes(mib / 2, 1)).value();
  Buffer rest = node.try_allocate(mib / 2).value();
  EXPECT_EQ(growing.try_room(kib).status(), Status::would_block);
  const auto late = growing.room(kib, 1ms);
  EXPECT_EQ(late.status(), Status::timeout);
  EXPECT_EQ(late.reason(), node.allocate(kib, 1ms).reason());
  {
    const Thread waiter([&] { growing.room(kib, ample).value(); });
    EXPECT_TRUE(waiter.falls_asleep());
    rest = {};
  }
  rest = node.try_allocate(mib / 4).value();
  {
    const Thread waiter([&] { EXPECT_EQ(growing.room(mib / 2, ample).status(), Status::closed); });
    EXPECT_TRUE(waiter.falls_asleep());
    node.close();
  }
  node = node_with(mib);
  EXPECT_TRUE(is_marked(growing.finish().view(), 1));
}

TEST_P(Growing, GivesAllBackWhenDroppedOrReplaced) {
  Node node = node_with(mib);
  {
    GrowingBuffer first(node);
    GrowingBuffer second(node);
    first.append(marked_bytes(300 * kib, 1)).value();
    second.append(marked_bytes(500 * kib, 2)).value();
    second = std::move(first);
    EXPECT_TRUE(is_marked(second.view(), 1));
    EXPECT_EQ(node.stats().bytes_allocated, 300 * kib);
    EXPECT_EQ(first.room(1).status(), Status::closed);
  }
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

TEST_P(Growing, IsDisabledInTheChildOfAFork) {
  Node node = node_with(mib);
  GrowingBuffer growing(node);
  const auto piece = marked_bytes(100, 1);
  growing.append(piece).value();
  Child child([&] {
    EXPECT_EQ(growing.append(piece).status(), Status::closed);
    EXPECT_THAT([&] { growing.view(); }, ThrowsMessage<Error>(HasSubstr("fork")));
    EXPECT_THAT([&] { growing.advance(1); }, ThrowsMessage<Error>(HasSubstr("fork")));
    const GrowingBuffer dropped = std::move(growing);
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_TRUE(is_marked(growing.finish().view(), 1));
}

TEST_P(Growing, ServesManyThreadsAtOnce) {
  Node node = node_with(4 * mib);
  std::list<Thread> threads;
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    threads.emplace_back([&, seed] {
      const auto piece = marked_bytes(3000, seed);
      GrowingBuffer growing(node);
      Buffer kept;
      for (std::size_t round = 0; round < 200; ++round) {
        for (std::size_t i = 0; i <= round % 20; ++i) growing.append(piece, ample).value();
        ASSERT_TRUE(kept.empty() || is_marked(kept.view().last(3000), seed));
        kept = growing.finish();
      }
    });
  }
  threads.clear();
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

TEST_P(Growing, NeedsFewSegmentsAndLittleMemoryForManySmallOnes) {
  const auto pool = make_pool(64 * mib);
  std::vector<Buffer> buffers(200);
  std::set<const detail::Origin*> segments;
  for (Buffer& buffer : buffers) {
    ASSERT_TRUE(pool->grow(buffer, 10 * kib, Pool::Effort::grow));
    segments.insert(origin_of(buffer));
  }
  EXPECT_LE(segments.size(), 9U);
  EXPECT_EQ(pool->committed(), 200 * detail::Arena::chunk);
  for (Buffer& buffer : buffers) pool->stop_growing(buffer, 1);
}

TEST_P(Growing, GoesRoundTheSamePagesWhileEarlierOnesAreInFlight) {
  for (const std::size_t size : {3 * kib, 300 * kib}) {
    const auto pool = make_pool(1024 * mib);
    std::deque<Buffer> in_flight;
    for (int i = 0; i < 10000; ++i) {
      in_flight.push_back(grown(*pool, size));
      if (in_flight.size() > 10) in_flight.pop_front();
    }
    EXPECT_LE(pool->committed(), 50 * size + 4 * mib);
  }
}

TEST_P(Growing, StaysBoundedAmongOrdinaryAndLongLivedBuffers) {
  constexpr std::size_t limit = 16 * mib;
  const auto pool = make_pool(limit);
  std::mt19937_64 random(1);
  std::array<Buffer, 3> growing;
  std::deque<Buffer> in_flight;
  std::array<Buffer, 20> kept;
  std::set<const detail::Origin*> segments;
  std::size_t most_committed = 0;
  for (int step = 0; step < 12000; ++step) {
    Buffer& buffer = growing[random() % growing.size()];
    const std::size_t more = 1 + random() % (64 * kib);
    if (buffer.empty() || (random() % 4 != 0 && buffer.size() < 512 * kib)) {
      ASSERT_TRUE(pool->grow(buffer, buffer.size() + more, Pool::Effort::grow));
      continue;
    }
    segments.insert(origin_of(buffer));
    const bool keep = random() % 50 == 0;
    pool->stop_growing(buffer, keep ? 1 : buffer.size());
    (keep ? kept[random() % kept.size()] : in_flight.emplace_back()) = std::move(buffer);
    in_flight.push_back(pool->allocate(more, Pool::Effort::grow));
    while (pool->allocated() > limit / 2) in_flight.pop_front();
    most_committed = std::max(most_committed, pool->committed());
  }
  EXPECT_LE(segments.size(), 5U);
  EXPECT_LE(most_committed, limit + limit / 4);
  for (Buffer& buffer : growing) {
    if (!buffer.empty()) pool->stop_growing(buffer, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Both, Growing, testing::Values(Memory::shared, Memory::heap),
                         [](const auto& kind) {
                           return kind.param == Memory::shared ? "shared" : "heap";
                         });

using GrowingProcess = Sandbox;

TEST_F(GrowingProcess, SaysWhenTheLimitOnFilesIsInTheWay) {
  Child child([&] {
    const rlimit limit{16 * mib, 16 * mib};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    Node node = make_node();
    GrowingBuffer growing(node);
    EXPECT_EQ(growing.room(8 * mib).status(), Status::ok);
    EXPECT_THAT(growing.room(8 * mib + 1).reason(), HasSubstr("ulimit -f"));
  });
  EXPECT_TRUE(child.succeeds());
}

TEST_F(GrowingProcess, RegainsWhatAKilledReaderHeld) {
  std::optional<Child> reader(std::in_place, [&] {
    Node node = make_node();
    Receiver in = node.pull("local://data");
    Sender answer = node.push("local://answer");
    const Message held = in.receive(ample).value();
    answer.send(numbered(node, number_of(held)), ample).value();
    ::pause();
  });
  Node node = make_node({.memory = mib});
  Sender out = node.push("local://data");
  Receiver answer = node.pull("local://answer");
  GrowingBuffer growing(node);
  growing.append(marked_bytes(mib, 7)).value();
  out.send({{.frame = 7}, growing.finish()}, ample).value();
  EXPECT_EQ(next_number(answer), 7U);
  EXPECT_THAT(growing.try_room(mib).reason(), HasSubstr("lent to"));
  reader.reset();
  EXPECT_EQ(growing.room(mib, ample).status(), Status::ok);
  EXPECT_EQ(node.stats().bytes_copied, 0U);
}

}  // namespace
}  // namespace tailrace::test

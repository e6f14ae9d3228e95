#include "memory/pool.hpp"

#include <rapidcheck.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <random>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

using detail::Pool;

std::size_t in_grains(std::size_t size) { return (size + 63) / 64 * 64; }

/// What the kernel holds for a range of whole pages.
std::size_t resident_bytes(const std::byte* start, std::size_t size) {
  std::vector<unsigned char> pages(size / os::page_size);
  if (::mincore(const_cast<std::byte*>(start), size, pages.data()) != 0) throw Error("no mincore");
  return os::page_size * std::count_if(pages.begin(), pages.end(), [](auto p) { return p & 1U; });
}

class Pools : public Sandbox, public testing::WithParamInterface<Memory> {
 protected:
  static std::shared_ptr<Pool> make_pool(std::size_t limit) {
    return std::make_shared<Pool>(limit, GetParam() == Memory::shared);
  }
  Node node_with(std::size_t limit) const {
    return make_node({.memory = limit, .pool = GetParam()});
  }
};

TEST_P(Pools, KeepAnyMixOfSizesApartAndAccountForEveryByte) {
  EXPECT_TRUE(rc::check([] {
    constexpr std::size_t limit = mib;
    const auto pool = make_pool(limit);
    std::map<const std::byte*, std::pair<Buffer, std::uint64_t>> live;
    std::size_t used = 0;
    for (std::uint64_t step = *rc::gen::inRange(1, 400); step > 0; --step) {
      const auto below = [](std::size_t end) {
        return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, end));
      };
      const std::size_t action = live.empty() ? 0 : below(5);
      if (action < 3) {
        const std::size_t size = 1 + below(std::size_t{1} << below(21));
        Buffer buffer = pool->allocate(size, Pool::Effort::grow);
        RC_ASSERT(buffer.size() == (used + in_grains(size) <= limit ? size : 0));
        if (buffer.empty()) continue;
        const std::byte* start = buffer.view().data();
        RC_ASSERT(reinterpret_cast<std::uintptr_t>(start) % 64 == 0U);
        const auto next = live.lower_bound(start);
        const bool apart = (next == live.end() || start + size <= next->first) &&
                           (next == live.begin() ||
                            std::prev(next)->first + std::prev(next)->second.first.size() <= start);
        RC_ASSERT(apart);
        mark(buffer.bytes(), step);
        used += in_grains(size);
        live[start] = {std::move(buffer), step};
      } else {
        const auto chosen = std::next(live.begin(), static_cast<long>(below(live.size())));
        auto& [buffer, seed] = chosen->second;
        RC_ASSERT(is_marked(buffer.view(), seed));
        used -= in_grains(buffer.size());
        if (action == 3) {
          live.erase(chosen);
        } else {
          buffer.truncate(1 + below(buffer.size()));
          mark(buffer.bytes(), seed);
          used += in_grains(buffer.size());
        }
      }
      RC_ASSERT(pool->allocated() == used);
    }
    for (const auto& [start, held] : live) RC_ASSERT(is_marked(held.first.view(), held.second));
    live.clear();
    RC_ASSERT(pool->allocated() == 0U);
    RC_ASSERT(pool->allocate(limit, Pool::Effort::grow).size() == limit);
  }));
}

TEST_P(Pools, NeverFragmentToAHaltNorCommitMuchMoreThanTheirLimit) {
  constexpr std::size_t limit = 256 * mib;
  const auto pool = make_pool(limit);
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> exponent(std::log(100), std::log(100 * mib));
  std::vector<Buffer> live;
  std::size_t most_committed = 0;
  for (int step = 0; step < 5000; ++step) {
    const auto size = static_cast<std::size_t>(std::exp(exponent(random)));
    while (pool->allocated() + in_grains(size) > limit) {
      std::swap(live[random() % live.size()], live.back());
      live.pop_back();
    }
    live.push_back(pool->allocate(size, Pool::Effort::grow));
    ASSERT_EQ(live.back().size(), size);
    most_committed = std::max(most_committed, pool->committed());
  }
  EXPECT_LE(most_committed, limit + limit / 4);
}

TEST_P(Pools, GiveTheSystemThePagesOfHolesThatAreTooSmallToUse) {
  constexpr std::size_t limit = 16 * mib;
  const auto pool = make_pool(limit);
  std::vector<Buffer> pins;
  while (pool->allocated() < limit) {
    pins.push_back(pool->allocate(mib, Pool::Effort::grow));
    std::memset(pins.back().bytes().data(), 1, mib);
  }
  for (Buffer& pin : pins) pin.truncate(100);
  const Buffer large = pool->allocate(limit - mib, Pool::Effort::grow);
  ASSERT_FALSE(large.empty());
  EXPECT_LE(resident_bytes(pins.front().view().data(), limit), limit / 8);
  for (const Buffer& pin : pins) EXPECT_THAT(pin.view(), testing::Each(std::byte{1}));
}

TEST_P(Pools, SayWhetherWaitingCouldHelp) {
  Node node = node_with(mib);
  EXPECT_EQ(node.allocate(mib + 1).status(), Status::too_large);
  EXPECT_EQ(node.allocate(SIZE_MAX).status(), Status::too_large);
  Buffer all = node.try_allocate(mib).value();
  EXPECT_EQ(node.try_allocate(inline_limit + 1).status(), Status::would_block);
  EXPECT_EQ(node.allocate(kib, 2ms).status(), Status::timeout);
  EXPECT_EQ(node.try_allocate(inline_limit).value().size(), inline_limit);
  EXPECT_TRUE(node.try_allocate(0).value().empty());
  node.close();
  EXPECT_EQ(node.allocate(kib).status(), Status::closed);
}

TEST_P(Pools, TakeBackWhatTheOnlyHandleTruncatesAndWakeAWaiter) {
  Node node = node_with(mib);
  Buffer buffer = marked_buffer(node, mib, 1);
  {
    const Thread waiter([&] { node.allocate(mib - 128, ample).value(); });
    EXPECT_TRUE(waiter.falls_asleep());
    buffer.truncate(100);
  }
  EXPECT_EQ(node.stats().bytes_allocated, 128U);
  EXPECT_TRUE(is_marked(buffer.view(), 1));
}

TEST_P(Pools, KeepAWholeAllocationForAsLongAsAnySliceOfIt) {
  Node node = node_with(mib);
  Buffer whole = marked_buffer(node, mib, 1);
  Buffer tail = whole.slice(mib - 10, 10);
  whole.truncate(5);
  EXPECT_EQ(node.stats().bytes_allocated, mib);
  whole = {};
  EXPECT_EQ(node.stats().bytes_allocated, mib);
  EXPECT_EQ(tail.view()[9], pattern_byte(1, mib - 1));
  tail = {};
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

TEST_P(Pools, MakeSharedBuffersReadOnlyForGood) {
  Node node = node_with(mib);
  for (const std::size_t size : {inline_limit, kib}) {
    Buffer buffer = marked_buffer(node, size, 1);
    {
      Buffer twin = buffer.share();
      EXPECT_EQ(twin.view().data(), buffer.view().data());
      EXPECT_FALSE(twin.writable());
      EXPECT_FALSE(twin.split(1).writable());
    }
    buffer.truncate(10);
    EXPECT_EQ(buffer.size(), 10U);
    EXPECT_THAT([&] { buffer.bytes(); }, ThrowsMessage<Error>(HasSubstr("read-only")));
  }
}

TEST_P(Pools, SplitABufferIntoTwoThatStayWritable) {
  Node node = node_with(mib);
  Buffer back = node.allocate(1000).value();
  Buffer front = back.split(300);
  ASSERT_EQ(front.size(), 300U);
  ASSERT_EQ(back.size(), 700U);
  EXPECT_EQ(front.bytes().data() + 300, back.bytes().data());
  mark(back.bytes(), 2);
  front = {};
  back.truncate(200);
  EXPECT_EQ(node.stats().bytes_allocated, 512U);
  marked_buffer(node, mib - 512, 3);
  EXPECT_TRUE(is_marked(back.view(), 2));
}

TEST_P(Pools, RefuseARangeOutsideABufferAndLeaveItAsItWas) {
  Node node = node_with(mib);
  Buffer buffer = node.allocate(200).value();
  EXPECT_THROW(buffer.slice(201, 0), Error);
  EXPECT_THROW(buffer.slice(1, 200), Error);
  EXPECT_THROW(buffer.slice(2, SIZE_MAX), Error);
  EXPECT_THROW(buffer.split(201), Error);
  EXPECT_THROW(buffer.truncate(201), Error);
  EXPECT_EQ(buffer.bytes().size(), 200U);
  EXPECT_TRUE(buffer.slice(200, 0).empty());
  EXPECT_TRUE(Buffer().share().empty());
}

TEST_P(Pools, OutliveTheirNodeUntilTheLastHandleGoesOnAnyThread) {
  std::vector<Buffer> buffers;
  {
    Node node = node_with(mib);
    for (const std::size_t size : {8U, 100U, 500000U}) {
      buffers.push_back(marked_buffer(node, size, size));
    }
  }
  std::list<Thread> threads;
  for (Buffer& buffer : buffers) {
    for (int copy = 0; copy < 2; ++copy) {
      threads.emplace_back([twin = std::make_shared<Buffer>(buffer.share())] {
        EXPECT_TRUE(is_marked(twin->view(), twin->size()));
        *twin = {};
      });
    }
    buffer = {};
  }
}

TEST_P(Pools, ServeManyThreadsThatWaitForEachOther) {
  Node node = make_node({.memory = 16 * kib, .pool = GetParam(), .spin = 0us});
  std::list<Thread> threads;
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937_64 random(seed);
      for (int i = 0; i < 2000; ++i) {
        const Buffer buffer = marked_buffer(node, random() % (16 * kib), seed);
        ASSERT_TRUE(is_marked(buffer.view(), seed));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(node.stats().bytes_allocated, 0U);
}

INSTANTIATE_TEST_SUITE_P(Both, Pools, testing::Values(Memory::shared, Memory::heap),
                         [](const auto& kind) {
                           return kind.param == Memory::shared ? "shared" : "heap";
                         });

}  // namespace
}  // namespace tailrace::test

// What a node does with memory: whom it names, when it copies, and what it leaves alone.

#include <new>
#include <set>

#include "sandbox.hpp"

namespace {

constinit thread_local std::size_t heap_allocations = 0;

}  // namespace

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)

extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, std::size_t /*size*/) {
  ++heap_allocations;
}

#else

// The standard library builds its other forms of new on these two, and frees all with free().
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  ++heap_allocations;
  void* block = nullptr;
  const std::size_t least = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  if (::posix_memalign(&block, least, size) != 0) throw std::bad_alloc();
  return block;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}

#endif

namespace tailrace::test {
namespace {

class NodeMemory : public OverEveryLink {};

TEST_P(NodeMemory, TheFastPathLeavesTheHeapAloneOnceWarm) {
  const std::size_t at_first = heap_allocations;
  Node near = make_node();
  Node far = make_node();
  ASSERT_GT(heap_allocations, at_first);
  Receiver in = far.pull(address());
  Sender out = near.push(address());
  out.wait_for_receivers(1, ample).value();
  const UserBytes user = marked_user_bytes(8, 0);
  const auto exchange = [&] {
    const std::size_t before = heap_allocations;
    for (std::uint64_t i = 0; i < 5000; ++i) {
      Message message = numbered(near, i, i % 2 == 0 ? 64 : 4 * kib);
      if (i % 5 == 0) message.add({.user = user}, marked_buffer(near, 200, 0));
      out.send(std::move(message), ample).value();
      EXPECT_EQ(next_number(in), i);
    }
    return heap_allocations - before;
  };
  exchange();
  EXPECT_EQ(exchange(), 0U);
}

TEST_P(NodeMemory, AnUnpacedProducerOfLargeMessagesIsHeldToTheWindow) {
  constexpr std::size_t size = 64 * mib;
  Node near = make_node();
  Node far = make_node();
  Receiver in = far.pull(address());
  Sender out = near.push(address());
  out.wait_for_receivers(1, ample).value();
  const Thread producer([&] {
    for (std::uint64_t i = 0; i < 20; ++i) out.send(numbered(near, i, size), ample).value();
  });
  for (std::uint64_t i = 0; i < 20; ++i) {
    // One is queued, and one is in the producer's hand.
    EXPECT_TRUE(i >= 3 || producer.falls_asleep());
    EXPECT_LE(near.stats().bytes_allocated, 2 * size);
    EXPECT_EQ(next_number(in), i);
  }
}

TEST_P(NodeMemory, AHeapNodeCopiesOnlyToReachAnotherProcessAndCountsIt) {
  Node near = make_node({.pool = Memory::heap});
  Node far = make_node();
  Receiver in = far.pull(address());
  Sender out = near.push(address());
  Message message = numbered(near, 1, mib);
  message.add({}, marked_buffer(near, kib, 2).share());
  message.add({}, marked_buffer(near, inline_limit, 3));
  out.send(std::move(message), ample).value();
  message = in.receive(ample).value();
  ASSERT_EQ(message.size(), 3U);
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_TRUE(is_marked(message[i].payload.view(), i + 1));
    EXPECT_EQ(message[i].payload.writable(), i != 1);
  }
  EXPECT_EQ(near.stats().bytes_copied, GetParam() == "local" ? mib + kib : 0);
  message = {};
  EXPECT_TRUE(eventually([&] { return near.stats().bytes_allocated == 0; }));
}

INSTANTIATE_TEST_SUITE_P(Every, NodeMemory, NodeMemory::schemes(), NodeMemory::label);

class LocalNodes : public Sandbox {};

TEST_F(LocalNodes, AFullPoolNamesWhoHoldsHowMuch) {
  Node owner = make_node({.name = "readout", .memory = 6 * mib});
  Node hoarder = make_node({.name = "hoarder"});
  Node idler = make_node({.name = "idler"});
  Receiver hoarded = hoarder.pull("local://a");
  const Receiver unread = idler.pull("local://b");
  Sender to_hoarder = owner.push("local://a");
  Sender to_idler = owner.push("local://b");
  to_hoarder.send(numbered(owner, 0, 3 * mib), ample).value();
  to_idler.send(numbered(owner, 0, 2 * mib), ample).value();
  const Message held = hoarded.receive(ample).value();
  const Buffer own = owner.allocate(mib).value();

  const std::string reason = owner.allocate(kib, 1ms).reason();
  EXPECT_THAT(reason, HasSubstr("'readout': 6 MiB of its 6 MiB"));
  EXPECT_THAT(reason, HasSubstr("3 MiB lent to 'hoarder' on local://a"));
  EXPECT_THAT(reason, HasSubstr("2 MiB lent to 'idler' on local://b"));
  EXPECT_THAT(reason, HasSubstr("1 MiB held in this process"));
  EXPECT_EQ(owner.stats().bytes_lent, 5 * mib);
  EXPECT_EQ(hoarder.stats().bytes_borrowed, 3 * mib);
}

TEST_F(LocalNodes, AfterAPeakAPoolGoesRoundLittleOfItsMemory) {
  Node near = make_node();
  Node far = make_node();
  Receiver in = far.pull("local://a");
  Sender out = near.push("local://a");
  out.wait_for_receivers(1, ample).value();
  for (const std::size_t size : {8 * kib, mib}) {
    near.allocate(32 * mib).value();
    std::set<const std::byte*> places;
    for (std::size_t sent = 0; sent < 16 * mib; sent += size) {
      Buffer payload = near.allocate(size).value();
      places.insert(payload.view().data());
      out.send({{}, std::move(payload)}, ample).value();
      in.receive(ample).value();
    }
    EXPECT_LE(places.size() * size, 2 * mib) << size;
  }
}

TEST_F(LocalNodes, ASenderThatExitsAtOnceStillDelivers) {
  Child sender([&] {
    Node node = make_node();
    Sender out = node.push("local://data");
    for (std::uint64_t i = 0; i < 100; ++i) {
      out.send(numbered(node, i, i % 2 == 0 ? 8 : 10 * kib), ample).value();
    }
  });
  Node node = make_node();
  Receiver in = node.pull("local://data");
  ASSERT_TRUE(sender.succeeds());
  EXPECT_EQ(remaining_numbers(in), numbers_below(100));
}

TEST_F(LocalNodes, AWorkerThatExitsLeavesItsQueueToTheNext) {
  Child worker([&] {
    Node node = make_node();
    Receiver in = node.pull("local://data");
    Receiver orders = node.pull("local://orders");
    EXPECT_EQ(next_number(in), 0U);
    EXPECT_EQ(orders.receive(ample).status(), Status::end_of_stream);
  });
  Node node = make_node();
  Sender out = node.push("local://data");
  for (std::uint64_t i = 0; i < 4; ++i) out.send(numbered(node, i, kib), ample).value();
  node.push("local://orders").wait_for_receivers(1, ample).value();
  ASSERT_TRUE(worker.succeeds());
  Receiver in = node.pull("local://data");
  for (std::uint64_t i = 1; i < 4; ++i) EXPECT_EQ(next_number(in), i);
  EXPECT_EQ(out.stats().lost + out.stats().undelivered, 0U);
}

TEST_F(LocalNodes, HandlesThatWereMovedFromActAsClosed) {
  Node node = make_node();
  Sender out = node.push("local://data");
  Receiver in = node.pull("local://data");
  Node new_node = std::move(node);
  Sender new_out = std::move(out);
  Receiver new_in = std::move(in);
  EXPECT_EQ(node.allocate(1).status(), Status::closed);
  EXPECT_EQ(out.send(numbered(new_node, 1)).status(), Status::closed);
  EXPECT_EQ(in.receive().status(), Status::closed);
  new_out.send(numbered(new_node, 2), ample).value();
  EXPECT_EQ(next_number(new_in), 2U);
}

}  // namespace
}  // namespace tailrace::test

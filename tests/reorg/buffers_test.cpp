#include <tailrace/region.hpp>

#include "reorg/turns.hpp"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(__clang__)
#define COUNTS_ALLOCATIONS false
#else
#define COUNTS_ALLOCATIONS true
#endif

namespace {
thread_local std::uint64_t allocations_by_this_thread = 0;
}  // namespace

// The sanitizers, which are built with Clang, have these for themselves.
#if COUNTS_ALLOCATIONS
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations_by_this_thread;
  if (void* const memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
#endif

namespace tailrace::test {
namespace {

class ReorgBuffers : public Pipelines {};

TEST_F(ReorgBuffers, AreAsManyAsMayBeCheckedOut) {
  Rank a = make_rank("a");
  Turn turn(a.group, "turn", by_rows(), by_columns(), {.sending = {1}, .receiving = {1}});
  turn.connect().value();
  Numbers out = stamped(turn.get(Side::sending).value(), 1);
  const std::uint32_t* const first = out.data();
  require_failure(turn.get(Side::sending, 1ms), Status::timeout, "all its 1 buffers checked out");
  turn.put(std::move(out)).value();
  Numbers in = turn.get(Side::receiving, ample).value();
  out = turn.get(Side::sending, ample).value();
  require(has_stamp(in, 1) && in.data() != first && out.data() == first);

  // The transfer waits for the receiving buffer, but put() does not.
  turn.put(stamped(std::move(out), 2)).value();
  require_failure(turn.get(Side::receiving, Deadline::immediate()), Status::would_block);
  const Thread next([&] { require(gets_stamp(turn, 2)); });
  require(next.falls_asleep() && has_stamp(in, 1));
  turn.put(std::move(in)).value();
}

TEST_F(ReorgBuffers, TakeExactlyTheMemoryThatWasForetold) {
  const Distribution padded({{1300}, {.extent = 1690, .padding = 3}}, {{1, 0}, 256});
  ReorgMemory memory;
  {
    Rank a = make_rank("a");
    memory = Turn(a.group, "turn", by_rows(1300, 1690), padded, {{1}, {1}}).memory();
    require(a.node.stats().bytes_allocated == 0);
  }
  EXPECT_EQ(memory.visible, 1300 * 1690 * 4 + 32 + 1344 * 1693 * 4 + 192);
  EXPECT_LE(memory.hidden, 160 * kib);
  Rank a = make_rank("a", memory.visible + memory.hidden);
  Turn turn(a.group, "turn", by_rows(1300, 1690), padded, {{1}, {1}});
  turn.connect().value();
  EXPECT_EQ(a.node.stats().bytes_allocated, memory.visible + memory.hidden);
  Numbers out = turn.get(Side::sending).value();
  out(1299, 1) = 7;
  out(2, 1689) = 8;
  turn.put(std::move(out)).value();
  const Numbers in = turn.get(Side::receiving, ample).value();
  require(in.data()[1344 + 1299] == 7 && in.data()[1689 * 1344 + 2] == 8);

  Turn another(a.group, "another", by_rows(), by_columns());
  require_failure(another.connect(), Status::exhausted, "no room for");
}

TEST_F(ReorgBuffers, NeedNoAllocationInTheSteadyState) {
  if (!COUNTS_ALLOCATIONS) GTEST_SKIP() << "a sanitizer has operator new for itself";
  Rank a = make_rank("a"), b = make_rank("b");
  std::vector<Group> pair = Group::of_threads(a.node, 2);
  const ReorgOptions parts{{.ranks = {0}}, {.ranks = {1}}};
  Turn first(pair[0], "turn", by_rows(), by_columns(), parts);
  Turn second(pair[1], "turn", by_rows(), by_columns(), parts);
  Turn sender(a.group, "turn", Side::sending, by_rows());
  Turn receiver(b.group, "turn", Side::receiving, by_columns());
  connect(first, second);
  connect(sender, receiver);
  const auto run = [&](std::uint64_t transfers) {
    for (std::uint64_t i = 0; i < transfers; ++i) {
      Turn& out = i % 2 == 0 ? first : sender;
      Turn& in = i % 2 == 0 ? second : receiver;
      Numbers buffer = out.get(Side::sending).value();
      buffer.resize({24, 40 - i % 3});
      out.put(std::move(buffer)).value();
      require(in.get(Side::receiving).value().share().extent(1) == 40 - i % 3);
    }
  };
  run(200);
  const std::uint64_t before = allocations_by_this_thread;
  const std::size_t pooled = a.node.stats().bytes_allocated + b.node.stats().bytes_allocated;
  require(allocations_by_this_thread != before);
  const std::uint64_t settled = allocations_by_this_thread;
  run(1000);
  EXPECT_EQ(allocations_by_this_thread, settled);
  EXPECT_EQ(a.node.stats().bytes_allocated + b.node.stats().bytes_allocated, pooled);
}

TEST_F(ReorgBuffers, AreProcessedInPlaceBetweenTwoReorgs) {
  Rank a = make_rank("a"), b = make_rank("b"), c = make_rank("c");
  BufferSet shared(b.node);
  const ReorgOptions in_place{.sending = {1, &shared}, .receiving = {1, &shared}};
  Turn source(a.group, "first", Side::sending, by_rows());
  Turn in(b.group, "first", Side::receiving, by_columns(), in_place);
  Turn out(b.group, "second", Side::sending, by_columns(), in_place);
  Turn sink(c.group, "second", Side::receiving, by_rows());
  connect(source, in);
  connect(out, sink);
  require(b.node.stats().bytes_allocated == sizeof(std::uint32_t) * 24 * 40 &&
          shared.size() == sizeof(std::uint32_t) * 24 * 40);
  for (std::uint32_t stamp = 0; stamp < 3; ++stamp) {
    Numbers smaller = source.get(Side::sending, ample).value();
    smaller.resize({24 - stamp, 40});
    source.put(stamped(std::move(smaller), stamp)).value();
    Numbers buffer = in.get(Side::receiving, ample).value();
    require(has_stamp(buffer, stamp));
    out.put(stamped(std::move(buffer), stamp + 100)).value();
    buffer = sink.get(Side::receiving, ample).value();
    require(has_stamp(buffer, stamp + 100) && buffer.share().extent(0) == 24 - stamp);
  }
}

TEST_F(ReorgBuffers, AreNotSharedAmbiguously) {
  Rank a = make_rank("a"), b = make_rank("b");
  BufferSet set(a.node);
  require_error([&] { Turn(a.group, "both", by_rows(), by_columns(), {{1, &set}, {1, &set}}); },
                "its two sides cannot share a buffer set");
  require_error([&] { Turn(b.group, "far", by_rows(), by_columns(), {{1, &set}}); },
                "another node's");
  Turn first(a.group, "first", by_rows(), by_columns(), {.receiving = {1, &set}});
  Turn rival(a.group, "rival", by_rows(), by_columns(), {.receiving = {1, &set}});
  Reorg<std::uint16_t> halves(a.group, "halves", by_rows(50, 40), by_rows(50, 40), {{1, &set}});
  Turn other(a.group, "other", by_rows(), by_columns(), {{1, &set}});
  first.connect().value();
  require_error([&] { static_cast<void>(rival.connect()); },
                "reorgs 'first' and 'rival' cannot both receive into one buffer set");
  halves.connect().value();
  other.connect().value();
  Turn larger(a.group, "larger", by_rows(99, 99), by_columns(99, 99), {{1, &set}});
  require_error([&] { static_cast<void>(larger.connect()); }, "cannot grow while 'first'");

  put_stamp(first, 1);
  Numbers buffer = first.get(Side::receiving, ample).value();
  require_error([&] { static_cast<void>(other.put(std::move(buffer))); }, "lay it out differently");
  require_error([&] { first.reuse(std::move(buffer)); }, "not of its sending buffer set");
  const void* const place = buffer.data();
  ReorgBuffer<std::uint16_t> reused = halves.reuse(std::move(buffer));
  require(reused.data() == place && reused.share().extent(0) == 50);
  reused(49, 39) = 77;
  halves.put(std::move(reused)).value();
  require(halves.get(Side::receiving, ample).value()(49, 39) == 77);
}

TEST_F(ReorgBuffers, CannotBeReusedOnceTheNodeHasClosed) {
  Rank a = make_rank("a");
  BufferSet set(a.node);
  Turn in(a.group, "in", by_rows(), by_rows(), {.receiving = {1, &set}});
  Turn out(a.group, "out", by_rows(), by_rows(), {{1, &set}});
  in.connect().value();
  out.connect().value();
  put_stamp(in, 1);
  Numbers buffer = in.get(Side::receiving, ample).value();
  a.node.close();
  require_error([&] { out.reuse(std::move(buffer)); }, "has been closed");
}

TEST_F(ReorgBuffers, OfASetServeOneModeAfterAnother) {
  Rank a = make_rank("a");
  BufferSet from(a.node), to(a.node);
  const std::uint32_t* place = nullptr;
  for (const std::uint64_t rows : {30, 10, 20, 50}) {
    Turn turn(a.group, "turn", by_rows(rows, 16), by_columns(rows, 16), {{1, &from}, {1, &to}});
    turn.connect().value();
    put_stamp(turn, 1);
    const Numbers in = turn.get(Side::receiving, ample).value();
    require(has_stamp(in, 1) && (rows >= 30 || in.data() == place));
    place = in.data();
    require(a.node.stats().bytes_allocated == 2 * std::max<std::uint64_t>(rows, 30) * 16 * 4);
    turn.disconnect().value();
  }
}

TEST_F(ReorgBuffers, MayBeTheUsersOwn) {
  for (const bool shareable : {true, false}) {
    Rank a = make_rank("a"), b = make_rank("b");
    alignas(64) static std::array<std::byte, 16 * kib> own;
    const int file = ::memfd_create("own", 0);
    require(::ftruncate(file, own.size()) == 0);
    Region region(shareable ? RegionOptions{.descriptor = file, .writable = true}
                            : RegionOptions{own.data(), own.size(), -1, 0, true});
    ::close(file);
    {
      BufferSet set(a.node);
      Turn small(a.group, "small", Side::sending, by_rows(2, 2), {{3, &set}});
      Turn out(a.group, "turn", Side::sending, by_rows(), {{1, &set}});
      Turn in(b.group, "turn", Side::receiving, by_columns());
      require(set.size() == 3 * sizeof(std::uint32_t) * 24 * 40);
      Region short_one({own.data(), set.size() - 1, -1, 0, true});
      require_error([&] { set.bind(short_one); }, "it needs 11520 bytes, but the region has 11519");
      set.bind(region);
      connect(out, in);
      require(a.node.stats().bytes_allocated == out.memory().hidden);
      Numbers buffer = stamped(out.get(Side::sending).value(), 1);
      require(static_cast<void*>(buffer.data()) == region.bytes().data());
      out.put(std::move(buffer)).value();
      require(gets_stamp(in, 1) && (a.node.stats().bytes_copied == 0) == shareable);
      Turn late(a.group, "late", Side::sending, by_rows(25, 40), {{1, &set}});
      require_error([&] { static_cast<void>(late.connect()); }, "create it before binding");
      disconnect(out, in);
    }
    region.wait_for_slices(ample).value();
  }
}

TEST_F(ReorgBuffers, AreNotReusedUnderAReceiverAfterAFailure) {
  Rank a = make_rank("a"), b = make_rank("b");
  BufferSet set(a.node);
  Turn out(a.group, "turn", Side::sending, by_rows(), {{1, &set}});
  Turn next(a.group, "next", by_rows(), by_columns(), {{1, &set}});
  Turn in(b.group, "turn", Side::receiving, by_columns(), {.receiving = {1}});
  connect(out, in);
  put_stamp(out, 1);
  Numbers held = in.get(Side::receiving, ample).value();
  put_stamp(out, 2);
  require_failure(out.disconnect(1ms), Status::timeout, "receiving rank 0 ('b') to take");
  next.connect().value();
  require_failure(next.get(Side::sending, 1ms), Status::timeout, "every buffer of its set");
  const Thread writer([&] { put_stamp(next, 3); });
  held = {};
  require(gets_stamp(in, 2) && gets_stamp(next, 3));
}

TEST_F(ReorgBuffers, CostNoWakeUpWhileIdleAndAreDisabledInAFork) {
  Rank a = make_rank("a");
  Turn turn(a.group, "turn", by_rows(), by_columns());
  turn.connect().value();
  put_stamp(turn, 1);
  std::string last;
  unsigned unchanged = 0;
  require(eventually([&] {
    std::string sleeps;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      const std::string id = task.path().filename();
      if (thread_status(id, "Name") != "tailrace-engine") continue;
      if (!thread_status(id, "State").starts_with('S')) last.clear();
      sleeps += thread_status(id, "voluntary_ctxt_switches");
    }
    unchanged = std::exchange(last, sleeps) == sleeps ? unchanged + 1 : 0;
    return unchanged == 50;
  }));
  Numbers buffer = turn.get(Side::receiving, Deadline::immediate()).value();
  Child child([&] {
    require_failure(turn.get(Side::sending), Status::closed);
    buffer = {};
    const Turn dropped = std::move(turn);
  });
  require(child.succeeds() && has_stamp(buffer, 1));
}

}  // namespace
}  // namespace tailrace::test

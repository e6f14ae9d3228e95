#include <fcntl.h>

#include <future>

#include "regions/card.hpp"

namespace tailrace::test {
namespace {

using Tags = Returns::Tags;

std::size_t card_mappings() {
  std::size_t count = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    count += line.find(Card::name) != std::string::npos ? 1 : 0;
  }
  return count;
}

class Regions : public OverEveryLink {
 protected:
  Message pass(Message message) {
    out.send(std::move(message), ample).value();
    return in.receive(ample).value();
  }

  Card card{mib};
  Returns returns;
  Node node = make_node({.memory = 64 * kib});
  Node other = make_node();
  Sender out = node.push(address());
  Receiver in = other.pull(address());
};

TEST_P(Regions, ShowTheUsersOwnBytesFromAnyOffsetWithOrWithoutAMapping) {
  constexpr std::size_t offset = 5003;
  for (const std::byte* address : {card.bytes.data() + offset, static_cast<std::byte*>(nullptr)}) {
    RegionSlice back;
    Region region({.address = address, .descriptor = card.descriptor, .offset = offset},
                  [&](const RegionSlice& slice) { back = slice; });
    ASSERT_EQ(region.size(), mib - offset);
    Message message = pass({{}, region.slice(7, mib - offset - 7, 42)});
    EXPECT_FALSE(message[0].payload.writable());
    mark(card.bytes.subspan(offset + 7), address == nullptr ? 1 : 2);
    EXPECT_TRUE(is_marked(message[0].payload.view(), address == nullptr ? 1 : 2));
    EXPECT_THAT(region.wait_for_slices(1ms).reason(), HasSubstr("1 slices out"));
    message = {};
    region.wait_for_slices(ample).value();
    EXPECT_EQ(std::tuple(back.offset, back.size, back.tag), std::tuple(7, mib - offset - 7, 42));
  }
  EXPECT_EQ(node.stats().bytes_copied + node.stats().bytes_allocated, 0U);
}

TEST_P(Regions, LetAReceiverWriteInPlaceIfTheyAreWritable) {
  Region region({.descriptor = card.descriptor, .writable = true});
  mark(pass({{}, region.slice(100, kib)})[0].payload.bytes(), 3);
  region.wait_for_slices(ample).value();
  EXPECT_TRUE(is_marked(card.bytes.subspan(100, kib), 3));
  EXPECT_TRUE(is_marked(region.bytes().subspan(100, kib), 3));
}

TEST_P(Regions, SendAReadOnlyFileWhoseDescriptorHasBeenClosed) {
  const int file = ::open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  std::vector<std::byte> expected(10000);
  ASSERT_EQ(::pread(file, expected.data(), expected.size(), 1), 10000);
  EXPECT_THAT([&] { Region({.descriptor = file, .writable = true}); },
              ThrowsMessage<Error>(HasSubstr("not open for both reading and writing")));
  Region region({.descriptor = file});
  ::close(file);
  EXPECT_THAT([&] { region.bytes(); }, ThrowsMessage<Error>(HasSubstr("read-only")));
  const Message message = pass({{}, region.slice(1, 10000)});
  EXPECT_TRUE(std::ranges::equal(message[0].payload.view(), expected));
  EXPECT_EQ(node.stats().bytes_copied, 0U);
}

TEST_P(Regions, CopyPrivateMemoryAloneAndOnlyForAnotherProcess) {
  std::vector<std::byte> memory(kib);
  mark(memory, 5);
  Region plain({.address = memory.data(), .size = kib}, returns.callback());
  Region shared(card.options());
  Message message({.frame = 5}, plain.slice(0, kib, 5));
  message.add({}, shared.slice(0, mib));  // Larger than the pool.
  message = pass(std::move(message));
  EXPECT_EQ(number_of(message), 5U);
  const bool threads = GetParam() == "inproc";
  EXPECT_EQ(message[0].payload.view().data() == memory.data(), threads);
  EXPECT_EQ(node.stats().bytes_copied, threads ? 0 : kib);
  if (threads) message = {};
  plain.wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), Tags{5});
}

TEST_P(Regions, CallBackSlicesThatAreSmallEmptyOrNeverSent) {
  Region region(card.options(), returns.callback());
  EXPECT_EQ(number_of(pass(card.page(region, 1, inline_limit))), 1U);
  EXPECT_EQ(pass({{}, region.slice(mib, 0, 2)}).payload_bytes(), 0U);
  region.slice(kib, kib, 3);
  EXPECT_EQ(returns.first(3), (Tags{1, 2, 3}));
  region.wait_for_slices(ample).value();
}

TEST_P(Regions, CallBackOnceAfterTheLastShareAndSubSlice) {
  Region region(card.options(), returns.callback());
  Message kept = card.page(region, 0);
  Message first = pass(kept.share());
  Buffer corner = pass(kept.share())[0].payload.slice(10, 1);
  kept = {};
  first = {};
  pass(card.page(region, 1));  // It comes back after those, by the same way.
  EXPECT_EQ(returns.first(1), Tags{1});
  corner = {};
  region.wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), (Tags{0, 1}));
}

TEST_P(Regions, LetACallbackSliceAndSendAgain) {
  constexpr std::uint64_t total = 200;
  Region region(card.options(), [&](const RegionSlice& slice) {
    if (slice.tag + 4 >= total) return;
    const std::uint64_t next = slice.tag + 4;
    mark(card.bytes.subspan(slice.offset, slice.size), next);
    out.send({{.frame = next}, region.slice(slice.offset, slice.size, next)}, ample).value();
  });
  // A small one is dropped inside send(), under the channel's lock.
  for (std::uint64_t i = 0; i < 4; ++i) {
    const std::size_t size = i == 0 ? 8 : kib;
    mark(card.bytes.subspan(i * kib, size), i);
    out.send({{.frame = i}, region.slice(i * kib, size, i)}, ample).value();
  }
  std::set<std::uint64_t> seen;
  while (seen.size() < total) ASSERT_TRUE(seen.insert(next_number(in)).second);
  region.wait_for_slices(ample).value();
}

TEST_P(Regions, GoOnPastACallbackThatBlocksOrThrows) {
  std::promise<void> go;
  Region stuck(card.options(), [&](const RegionSlice& slice) {
    if (slice.tag == 0) go.get_future().wait();
    throw std::range_error("tag " + std::to_string(slice.tag));
  });
  pass(card.page(stuck, 0));
  pass(card.page(stuck, 1));
  ASSERT_TRUE(eventually([&] {
    return stuck.wait_for_slices(Deadline::immediate()).reason().ends_with("2 callbacks to finish");
  }));
  Region region(card.options(), returns.callback());
  pass(card.page(region, 2));
  region.wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), Tags{2});
  go.set_value();
  EXPECT_THAT([&] { stuck.wait_for_slices(ample).value(); },
              ThrowsMessage<std::range_error>(HasSubstr("tag 0")));
  EXPECT_EQ(stuck.wait_for_slices(Deadline::immediate()).status(), Status::ok);
}

TEST_P(Regions, CallBackAfterTheirHandleAndTheirNodeHaveGone) {
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  Message held;
  {
    Region region({.descriptor = card.descriptor},
                  [owner = std::move(owner),
                   record = returns.callback()](const RegionSlice& slice) { record(slice); });
    held = pass(card.page(region, 3));
    const Node gone = std::move(node);
    const Sender ended = std::move(out);
  }
  EXPECT_EQ(number_of(held), 3U);
  EXPECT_FALSE(watched.expired());
  held = {};
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
  EXPECT_EQ(returns.tags(), Tags{3});
}

TEST_P(Regions, AreUnmappedByTheirReceiversOnceFinishedWith) {
  const std::size_t before = card_mappings();
  {
    Region region({.descriptor = card.descriptor});
    pass(card.page(region, 0));
    EXPECT_EQ(card_mappings(), before + (GetParam() == "local" ? 2 : 1));
  }
  EXPECT_TRUE(eventually([&] { return card_mappings() == before; }));
  EXPECT_EQ(number_of(pass(numbered(node, 1, kib))), 1U);
}

INSTANTIATE_TEST_SUITE_P(Links, Regions, Regions::schemes(), Regions::label);

using RegionMistakes = Sandbox;

std::string refusal_of(const RegionOptions& options) {
  try {
    const Region region(options);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST_F(RegionMistakes, InSlicingAreRefusedAndNotCalledBack) {
  const Card card(mib);
  Returns returns;
  Region region(card.options(), returns.callback());
  Buffer middle = region.slice(100, 100, 1);
  for (const auto& [offset, size] : {std::pair(100, 100), {0, 101}, {199, 5}, {150, 1}, {0, 999}}) {
    EXPECT_THROW(region.slice(offset, size), Error);
  }
  EXPECT_THAT([&] { region.slice(0, 101); }, ThrowsMessage<Error>(HasSubstr("100 at offset 100")));
  EXPECT_THAT([&] { region.slice(mib, 1); }, ThrowsMessage<Error>(HasSubstr("do not fit")));
  EXPECT_THROW(region.slice(300, SIZE_MAX), Error);
  region.slice(0, 100, 2);
  region.slice(200, 100, 3);
  region.slice(100, 0, 4);
  EXPECT_EQ(returns.first(3), (Tags{2, 3, 4}));
  EXPECT_THROW(region.slice(100, 1), Error);
  middle = {};
  region.wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), (Tags{1, 2, 3, 4}));
}

TEST_F(RegionMistakes, InDescribingTheMemoryAreNamed) {
  const Card card(mib);
  const Card another(mib);
  const int file = card.descriptor;
  std::byte* mapped = card.bytes.data();
  EXPECT_THAT(refusal_of({}), HasSubstr("needs an address, a descriptor or both"));
  EXPECT_THAT(refusal_of({.address = mapped}), HasSubstr("size is 0"));
  EXPECT_THAT(refusal_of({mapped, 1, -1, 1}), HasSubstr("no descriptor"));
  EXPECT_THAT(refusal_of({.descriptor = 1'000'000}), HasSubstr("Bad file descriptor"));
  EXPECT_THAT(refusal_of({nullptr, mib, file, 1}), HasSubstr("do not fit in a file"));
  EXPECT_THAT(refusal_of({nullptr, 0, file, mib}), HasSubstr("nothing at offset"));
  EXPECT_THAT(refusal_of({mapped + 8, kib, file, 0}), HasSubstr("at offset 8 of its file, not 0"));
  EXPECT_THAT(refusal_of({mapped, kib, another.descriptor}), HasSubstr("not a mapping of"));
  void* copy = ::mmap(nullptr, kib, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  EXPECT_THAT(refusal_of({copy, kib, file}), HasSubstr("use MAP_SHARED"));
  ::munmap(copy, kib);
  ::mprotect(mapped, mib, PROT_READ);
  EXPECT_THAT(refusal_of({mapped, kib, file, 0, true}), HasSubstr("mapped read-only"));
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe(pipe.data()), 0);
  EXPECT_THAT(refusal_of({.descriptor = pipe[0]}), HasSubstr("cannot be mapped"));
  for (const int end : pipe) ::close(end);
}

TEST_F(RegionMistakes, IncludeWaitingInTheCallback) {
  const Card card(mib);
  Region region(card.options(), [&](const RegionSlice&) { region.wait_for_slices().value(); });
  region.slice(0, 1);
  EXPECT_THAT([&] { region.wait_for_slices(ample).value(); },
              ThrowsMessage<Error>(HasSubstr("wait for itself")));
}

TEST_F(RegionMistakes, IncludeUsingOneInTheChildOfAFork) {
  const Card card(mib);
  Returns returns;
  Region region(card.options(), returns.callback());
  Buffer slice = region.slice(0, kib, 1);
  Child child([&] {
    EXPECT_THAT([&] { region.slice(kib, 1); }, ThrowsMessage<Error>(HasSubstr("fork")));
    EXPECT_EQ(region.wait_for_slices().status(), Status::closed);
    slice = {};
    const Region dropped = std::move(region);
  });
  EXPECT_TRUE(child.succeeds());
  slice = {};
  region.wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), Tags{1});
}

}  // namespace
}  // namespace tailrace::test

// Five processes, source -> builder -> relay -> two subscribers, and one set of physical pages.

#include <array>
#include <list>
#include <sstream>
#include <tailrace/frame_builder.hpp>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

/// Where the kernel says that an address leads.
struct Backing {
  std::string permissions;
  std::array<std::uint64_t, 2> inode_and_offset{};
};

Backing backing_of(const std::byte* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0, end = 0, offset = 0, inode = 0;
    std::string permissions, device;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> permissions >> offset >>
        device >> std::dec >> inode;
    if (start <= address && address < end) return {permissions, {inode, offset + address - start}};
  }
  throw Error("the address is not mapped");
}

/// Compares this process's view with the source's, which came in the user bytes.
void expect_the_sources_pages(const Part& part, const std::string& permissions) {
  const Backing backing = backing_of(part.payload.view().data());
  EXPECT_THAT(part.header.user.view(),
              testing::ElementsAreArray(std::as_bytes(std::span(backing.inode_and_offset))));
  EXPECT_EQ(backing.permissions, permissions);
}

/// Tells the source that this process has the payload, and waits to see it change.
void expect_the_sources_change(Node& node, const std::byte* payload) {
  Sender reports = node.push("local://reports");
  reports.send(numbered(node, 0), ample).value();
  const volatile std::byte* watched = payload;
  EXPECT_TRUE(eventually([&] { return *watched == ~pattern_byte(1, 0); }));
  EXPECT_EQ(node.stats().bytes_copied + node.stats().bytes_allocated, 0U);
}

class SamePages : public Sandbox {};

TEST_F(SamePages, AreSeenFromASourceThroughABuilderAndARelayToTwoSubscribers) {
  std::list<Child> children;
  children.emplace_back([&] {
    Node node = make_node({.name = "builder"});
    FrameBuilder builder(node.pull_by_frame("local://parts", 0, 1),
                         {.sources = {0, 1}, .timeout = 1h});
    Message frame = builder.receive(ample).value();
    expect_the_sources_pages(frame[0], "rw-s");
    const Message kept = frame.share();
    node.push("local://frames").send(std::move(frame), ample).value();
    expect_the_sources_change(node, kept[0].payload.view().data());
  });
  children.emplace_back([&] {
    Node node = make_node({.name = "relay"});
    Message frame = node.pull("local://frames").receive(ample).value();
    expect_the_sources_pages(frame[0], "r--s");
    Sender out = node.publish("local://published");
    out.wait_for_receivers(2, ample).value();
    out.send(frame.share(), ample).value();
    expect_the_sources_change(node, frame[0].payload.view().data());
  });
  for (int i = 0; i < 2; ++i) {
    children.emplace_back([&] {
      Node node = make_node({.name = "subscriber"});
      const Message frame = node.subscribe("local://published").receive(ample).value();
      ASSERT_EQ(frame.size(), 2U);
      for (const Part& part : frame) {
        EXPECT_EQ(part.payload.size(), mib);
        EXPECT_TRUE(is_marked(part.payload.view(), 1));
        expect_the_sources_pages(part, "r--s");
      }
      expect_the_sources_change(node, frame[0].payload.view().data());
    });
  }

  Node node = make_node({.name = "source"});
  Receiver reports = node.pull("local://reports", {.senders = 4});
  Sender out = node.push_by_frame("local://parts", 1);
  std::byte* old_pointer = nullptr;
  for (const std::uint32_t source : {1U, 0U}) {
    Message message = numbered(node, 1, mib, source);
    old_pointer = message[0].payload.bytes().data();
    const Backing backing = backing_of(old_pointer);
    ASSERT_NE(backing.inode_and_offset[0], 0U);
    message[0].header.user = UserBytes(std::as_bytes(std::span(backing.inode_and_offset)));
    out.send(std::move(message), ample).value();
  }
  for (std::size_t i = 0; i < children.size(); ++i) next_number(reports);
  *old_pointer = ~pattern_byte(1, 0);
  for (Child& child : children) EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(node.stats().bytes_copied, 0U);
  EXPECT_TRUE(eventually([&] { return node.stats().bytes_allocated == 0; }));
}

}  // namespace
}  // namespace tailrace::test

// Persistent buffers among the nodes of one process.

#include <fcntl.h>
#include <sys/mman.h>

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "cluster/holder.hpp"
#include "persistent/inspect.hpp"

namespace tailrace::test {
namespace {

using namespace std::string_literals;

const detail::Roster& roster_of(const Node& node) {
  return detail::ChannelAccess::core(node)->holder().roster();
}

class Persistent : public Sandbox {
 protected:
  static std::string current(Node& node, const std::string& name) {
    return describe(persistent::get(node, name, ample).value());
  }

  /// What a faulty or a slow member would send to the writer and the reader.
  void offer_to_all(const detail::Edition& edition) const {
    const Node third = make_node();
    for (const std::string& member : roster_of(third).others()) {
      const os::Fd socket = roster_of(third).call(member).socket;
      ASSERT_EQ(send_parcel(socket, detail::Errand::offer, {&edition, 1}), os::Io::done);
    }
  }

  Node writer = make_node();
  Node reader = make_node({.pool = Memory::heap});
};

TEST_F(Persistent, BytesOfAnySizeComeBackReadOnlyWithTheirHeader) {
  const Header header{.source = 3,
                      .frame = 4,
                      .index = 5,
                      .last = false,
                      .kind = 6,
                      .flags = flag::first_user,
                      .encoding = Encoding::lz4,
                      .user = marked_user_bytes(UserBytes::limit, 1),
                      .type = 77};
  const auto fields = [](const Header& of) {
    return std::tuple(of.source, of.frame, of.index, of.last, of.kind, of.flags, of.encoding,
                      of.user.view().size(), is_marked(of.user.view(), 1), of.type);
  };
  Receiver in = writer.pull("local://on");
  Sender out = reader.push("local://on");
  std::uint64_t version = 0;
  for (const std::size_t size : {0UL, 1UL, 96UL, 97UL, 4096UL, 2 * mib}) {
    const Part part{header, marked_buffer(writer, size, size)};
    EXPECT_EQ(persistent::publish(writer, "any", part).value(), ++version);
    persistent::Snapshot snapshot = persistent::get(reader, "any", Deadline::immediate()).value();
    EXPECT_EQ(snapshot.version(), version);
    EXPECT_TRUE(fields(snapshot.part().header) == fields(header));
    EXPECT_THROW(snapshot.part().payload.bytes(), Error);

    out.send({{.frame = size}, std::move(snapshot.part().payload)}, ample).value();
    const Message message = in.receive(ample).value();
    EXPECT_EQ(message.payload_bytes(), size);
    EXPECT_EQ(number_of(message), size);
  }
  EXPECT_EQ(writer.stats().bytes_copied, 97 + 4096 + 2 * mib);
  EXPECT_EQ(reader.stats().bytes_copied, 0U);
}

TEST_F(Persistent, ItIsFilledInItsFinalPlaceAndThenNobodyCanWriteToIt) {
  std::uint64_t inode = 0;
  const auto fill = [&](std::span<std::byte> bytes) { inode = inode_under(bytes.data()); };
  persistent::publish(writer, "gains", 4096, fill).value();
  const persistent::Snapshot first = persistent::get(reader, "gains", ample).value();
  EXPECT_EQ(inode_under(first.view().data()), inode);
  EXPECT_EQ(writer.stats().bytes_copied, 0U);
  EXPECT_EQ(persistent::get(reader, "gains", ample)->view().data(), first.view().data());
  EXPECT_NE(::mprotect(const_cast<std::byte*>(first.view().data()), 4096, PROT_WRITE), 0);
}

TEST_F(Persistent, AFillThatThrowsPublishesNothing) {
  publish_marked(writer, "gains", 7).value();
  const auto fill = [](std::span<std::byte>) { throw std::range_error("no gains today"); };
  EXPECT_THROW(persistent::publish(writer, "gains", 100, fill).value(), std::range_error);
  EXPECT_EQ(current(reader, "gains"), "1:7");
}

TEST_F(Persistent, AWaitEndsWithAPublicationItsDeadlineOrItsNode) {
  EXPECT_EQ(persistent::get(reader, "gains", 1ms).status(), Status::timeout);
  std::atomic<bool> has_first{false};
  const Thread waiter([&] {
    EXPECT_EQ(current(reader, "gains"), "1:7");
    has_first = true;
    EXPECT_EQ(describe(persistent::get_newer(reader, "gains", 1).value()), "2:8");
    EXPECT_THAT(persistent::get_newer(reader, "gains", 2, 0ms).reason(), HasSubstr("above 2"));
  });
  ASSERT_TRUE(waiter.falls_asleep());
  publish_marked(writer, "gains", 7).value();
  ASSERT_TRUE(eventually([&] { return has_first.load(); }));
  ASSERT_TRUE(waiter.falls_asleep());
  publish_marked(writer, "gains", 8).value();

  const Thread other([&] { EXPECT_EQ(persistent::get(writer, "never").status(), Status::closed); });
  ASSERT_TRUE(other.falls_asleep());
  writer.close();
  EXPECT_EQ(publish_marked(writer, "gains", 9).status(), Status::closed);
}

TEST_F(Persistent, ARemovedNameIsGoneButItsSnapshotsAndItsVersionsLast) {
  publish_marked(writer, "b", 7).value();
  publish_marked(writer, "a", 8).value();
  EXPECT_EQ(listed(reader), "a@1 b@1");
  EXPECT_EQ(persistent::list(reader).value().at(0).size, 64 * kib);
  const persistent::Snapshot kept = persistent::get(writer, "b").value();
  EXPECT_TRUE(persistent::remove(reader, "b").value());
  EXPECT_FALSE(persistent::remove(writer, "b").value());
  EXPECT_EQ(listed(writer), "a@1");
  EXPECT_EQ(persistent::get(writer, "b", Deadline::immediate()).status(), Status::would_block);
  EXPECT_FALSE(kept.superseded());

  Node late = make_node();
  EXPECT_EQ(publish_marked(late, "b", 9).value(), 2U);
  EXPECT_TRUE(eventually([&] { return kept.superseded(); }));
  writer = make_node({.domain = "elsewhere"});
  EXPECT_EQ(listed(writer), "");
  EXPECT_EQ(describe(kept), "1:7");
}

TEST_F(Persistent, ANodeThatExitsFirstHandsOverToOneThatHasJustCome) {
  reader.close();
  publish_marked(writer, "gains", 7).value();
  for (int generation = 0; generation < 20; ++generation) writer = make_node();
  EXPECT_EQ(current(writer, "gains"), "1:7");
}

TEST_F(Persistent, NamesAndSizesPastTheLimitsAreRefused) {
  for (const std::string& name : {""s, ".hidden"s, "a/b"s, std::string(65, 'x')}) {
    EXPECT_THAT([&] { persistent::get(reader, name).value(); },
                ThrowsMessage<Error>(HasSubstr("cannot name a persistent buffer")));
  }
  EXPECT_EQ(persistent::publish(writer, "vast", SIZE_MAX, [](auto) {}).status(), Status::too_large);
  const auto name = [](int number) { return std::string(60, 'x') + std::to_string(1000 + number); };
  for (int i = 0; i < 128; ++i) publish_marked(writer, name(i), i).value();
  EXPECT_THAT(publish_marked(reader, name(128), 0).reason(), HasSubstr("at most 128"));
  EXPECT_EQ(publish_marked(reader, name(0), 0).value(), 2U);
  persistent::remove(writer, name(1)).value();
  publish_marked(reader, name(128), 0).value();
  Node late = make_node();
  EXPECT_EQ(persistent::list(late, ample).value().size(), 128U);
}

TEST_F(Persistent, RemovedNamesCountTowardsALimitOfTheirOwn) {
  for (int i = 0; i < 4096; ++i) roster_of(writer).claim("old" + std::to_string(i), 0);
  EXPECT_THAT(publish_marked(writer, "new", 0).reason(), HasSubstr("4096 names"));
  EXPECT_EQ(publish_marked(writer, "old0", 0).value(), 2U);
}

TEST_F(Persistent, APublisherThatWakesLateCannotBringBackAnOldOrARemovedVersion) {
  const auto stale = [&](const char* name) {
    detail::Edition edition = detail::make_edition(name, 10, [](auto) {}, {});
    edition.stamp = detail::stamp_of(roster_of(writer).claim(name, 0));
    return edition;
  };
  for (const detail::Edition& edition : {stale("kept"), stale("removed")}) {
    publish_marked(writer, edition.name, 7).value();
    if (edition.name == "removed") persistent::remove(writer, edition.name).value();
    Node late = make_node();
    offer_to_all(edition);
    roster_of(writer).commit(edition.name, edition.stamp);
    for (Node* node : {&writer, &reader, &late}) EXPECT_EQ(listed(*node), "kept@2");
  }
}

TEST_F(Persistent, WhatAFaultyPeerOffersIsIgnored) {
  publish_marked(writer, "gains", 7).value();
  detail::Edition sound = detail::make_edition("gains", 10, [](auto) {}, {});
  sound.stamp = detail::stamp_of(roster_of(writer).claim("gains", 0));
  const os::Fd resizable = os::Fd::open([] { return ::memfd_create("loose", MFD_CLOEXEC); });
  ASSERT_EQ(::ftruncate(resizable.get(), 10), 0);
  const auto over = [](const os::Fd& file) {
    const std::string path = "/proc/self/fd/" + std::to_string(file.get());
    return std::make_shared<detail::EditionMemory>(
        os::Fd::open([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC); }));
  };

  std::vector<detail::Edition> faulty(7, sound);
  faulty[0].size = 8192;
  faulty[1].memory = nullptr;
  faulty[2].memory = over(resizable);
  faulty[3].memory = over(os::create_sealed_memory("writable", 10));
  faulty[4].name = "../gains";
  faulty[5].stamp = detail::stamp_of(1000);
  faulty[6].stamp = sound.stamp + 1;  // A removal has no descriptor.
  for (const detail::Edition& edition : faulty) {
    offer_to_all(edition);
    EXPECT_EQ(listed(reader), "gains@1");
  }
  offer_to_all(sound);
  EXPECT_EQ(listed(reader), "gains@2");
}

TEST_F(Persistent, TalliesThatWereTidiedAwayInARaceArePutBack) {
  publish_marked(writer, "gains", 7).value();
  publish_marked(writer, "gains", 8).value();
  const os::DomainDirectory& domain = detail::ChannelAccess::core(writer)->host().domain;
  domain.sweep();
  ASSERT_EQ(roster_of(writer).current("gains"), detail::stamp_of(2));
  for (const std::string& tally : domain.list(os::tally_prefix)) domain.remove(tally);
  for (const std::string& member : domain.list(".member")) domain.connect(member);
  // A node that has yet to fetch the second version may put its tally back first.
  ASSERT_TRUE(
      eventually([&] { return roster_of(writer).current("gains") == detail::stamp_of(2); }));
  Node late = make_node();
  EXPECT_EQ(current(late, "gains"), "2:8");
}

TEST_F(Persistent, NodesMakeNoConnectionWhileNothingIsPublished) {
  const os::DomainDirectory& domain = detail::ChannelAccess::core(writer)->host().domain;
  const os::Fd onlooker = detail::Roster(domain, detail::Holding::everything).enrol();
  for (int i = 0; i < 3; ++i) make_node();
  EXPECT_FALSE(readable(onlooker.get()));
  publish_marked(writer, "gains", 7).value();
  EXPECT_TRUE(readable(onlooker.get()));
}

TEST_F(Persistent, ANodeWithNoUsableDirectoryFailsOnlyWhenAsked) {
  Node node({.directory = "/dev/null/nowhere"});
  Receiver in = node.pull("inproc://still-works");
  node.push("inproc://still-works").send(numbered(node, 5)).value();
  EXPECT_EQ(next_number(in), 5U);
  EXPECT_THAT([&] { publish_marked(node, "gains", 7).value(); },
              ThrowsMessage<Error>(HasSubstr("/dev/null/nowhere")));
}

TEST_F(Persistent, TheChildOfAForkHasNoneOfIt) {
  publish_marked(writer, "gains", 7).value();
  persistent::Snapshot snapshot = persistent::get(reader, "gains", ample).value();
  Child child([&] {
    EXPECT_EQ(files_open("gains") + files_mapped("gains"), 0U);
    EXPECT_THROW(snapshot.view(), Error);
    EXPECT_THROW(persistent::get(reader, "gains").value(), Error);
    snapshot = {};
    const Node dropped = std::move(writer);
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_EQ(roster_of(reader).others().size(), 1U);
  EXPECT_EQ(describe(snapshot), "1:7");
}

}  // namespace
}  // namespace tailrace::test

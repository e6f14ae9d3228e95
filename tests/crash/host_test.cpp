// What the host does to a process: limits, fork, containers and other users.

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "crash/actor.hpp"
#include "os/identity.hpp"

#ifdef __has_feature
#define CLANG_HAS(feature) __has_feature(feature)
#else
#define CLANG_HAS(feature) 0
#endif

namespace tailrace::crash {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

/// Follow it with a return. Where the tests must all run, a missing ability is a failure.
void skip_for_want_of(const std::string& ability) {
  ASSERT_NE(os::environment("CI"), "true") << "this test needs " << ability;
  GTEST_SKIP() << "this test needs " << ability;
}

class Descriptors : public Stage {
 protected:
  Descriptors() {
    sink.run("limit 64");
    join(relay, "b", sink);
    relay.run("pull a");
  }

  /// Each comes from a node of its own, and so needs a segment and a lease of its own.
  void relay_from_new_origins(int count) {
    for (int i = 0; i < count; ++i) {
      source.run(fmt::format("new-node; push a; await a 1; send a {} 1", next_frame++));
      relay.run("take a 1; forward b 1");
      sink.run("take b 1");
    }
  }

  Actor source = start("source");
  Actor relay = start("relay");
  Actor sink = start("sink");
  int next_frame = 0;
};

TEST_F(Descriptors, AReceiverThatIsShortOfThemIsSentCopiesWhichAreCounted) {
  relay_from_new_origins(4);
  EXPECT_EQ(relay.number("copied"), 0);
  relay_from_new_origins(36);
  const std::int64_t copied = relay.number("copied");
  EXPECT_GT(copied, 0);
  EXPECT_EQ(relay.number("allocated"), copied);
  EXPECT_EQ(sink.number("seen"), 40);
  EXPECT_EQ(sink.number("writable"), 40);
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(relay, 0));
}

TEST_F(Descriptors, CopyingStopsOnceTheyAreFreeAgain) {
  const std::int64_t resources = sink.number("resources");
  relay_from_new_origins(30);
  ASSERT_GT(relay.number("copied"), 0);
  source.run("close a");
  sink.run("keep 0");
  constexpr int for_the_relays_pool = 3;
  ASSERT_TRUE(
      eventually([&] { return sink.number("resources") <= resources + for_the_relays_pool; }));
  relay_from_new_origins(2);  // The news may travel with these.
  const std::int64_t copied = relay.number("copied");
  relay_from_new_origins(4);
  EXPECT_EQ(relay.number("copied"), copied);
}

/// A limit of 3 leaves a process no free descriptor, whatever it closes.
using NoDescriptors = Descriptors;

TEST_F(NoDescriptors, RunningOutNamesTheLimitAndLosesNothing) {
  source.run("push a; await a 1; send a 0 3");
  sink.run("limit 3");
  relay.run("take a 3; forward b 3");
  EXPECT_THAT(sink.ask("receive b"), fails_as(Status::exhausted, "limit is 3 descriptors"));
  // The leases are now only in the queue of a socket whose sender is dead.
  relay.kill();
  ASSERT_TRUE(settles(source, "receivers a", 0));
  EXPECT_EQ(source.number("scribble"), pool_blocks - 3);
  EXPECT_THAT(sink.ask("receive b"), fails_as(Status::exhausted));
  sink.run("limit 64; take b 3");
  EXPECT_EQ(sink.ask("frames"), "0 1 2");
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(NoDescriptors, AWaitWithNoneLeftDoesNotThrow) {
  sink.run("limit 3");
  EXPECT_THAT(sink.ask("receive b 1"),
              AnyOf(fails_as(Status::timeout), fails_as(Status::exhausted, "3 descriptors")));
  EXPECT_THAT(sink.ask("allocate 16384"), fails_as(Status::exhausted, "3 descriptors"));
  sink.run("limit 64; allocate 16384");
}

TEST_F(NoDescriptors, ASenderThatCouldNotBeAcceptedIsLinkedOnceThereAreSome) {
  EXPECT_THAT(sink.ask("receive b 1"), fails_as(Status::timeout));
  sink.run("limit 3");
  source.run("push b");
  EXPECT_THAT(sink.ask("receive b"), fails_as(Status::exhausted, "3 descriptors"));
  sink.run("limit 64");
  source.run("send b 0 1");
  sink.run("take b 1");
}

TEST_F(NoDescriptors, AHolderWithNoneToNarrowItsLeaseKeepsTheWholeOneUntilItHas) {
  source.run("push a; await a 1; send a 0 8");
  relay.run("take a 8; forward b 4");
  sink.run("take b 4; limit 3");
  relay.kill();
  ASSERT_TRUE(settles(sink, "senders b", 0));
  ASSERT_TRUE(settles(source, "receivers a", 0));
  EXPECT_EQ(source.number("scribble"), pool_blocks - 8);
  sink.run("limit 64");
  EXPECT_TRUE(reclaims_all_but(source, 4));
  sink.run("keep 0");
}

/// `parent` holds two of the four messages that `source` has sent it.
class Fork : public Stage {
 protected:
  Fork() {
    join(source, "a", parent);
    join(parent, "b", sink);
    source.run("send a 0 4");
    parent.run("take a 2");
  }

  Actor source = start("source");
  Actor parent = start("parent");
  Actor sink = start("sink");
};

TEST_F(Fork, TheChildsHandlesAreDisabledAndTheParentGoesOn) {
  parent.run("fork");
  EXPECT_THAT(parent.ask("receive a"), fails_as(Status::closed));
  EXPECT_THAT(parent.ask("allocate 16384"), fails_as(Status::closed));
  EXPECT_THAT(parent.ask("pull c"), HasSubstr("parent process"));
  EXPECT_THAT(parent.ask("keep 1"), HasSubstr("parent process"));
  EXPECT_THAT(parent.ask("forward b 1"), HasSubstr("threw"));
  parent.run("close a; close b; exit");

  EXPECT_TRUE(reclaims_all_but(source, 4));
  parent.run("take a 2; forward b 4");
  sink.run("take b 4");
  EXPECT_EQ(sink.ask("frames"), "0 1 2 3");
  start("latecomer").run("push a; await a 1");
}

TEST_F(Fork, TheChildDoesNotHideItsParentsDeath) {
  parent.run("fork-idler");
  parent.kill();
  EXPECT_THAT(sink.ask("receive b"), fails_as(Status::peer_lost, "'parent'"));
  EXPECT_TRUE(reclaims_all_but(source, 2));
  Actor heir = start("heir");
  heir.run("pull a; take a 2; keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

// ThreadSanitizer cannot follow a thread that is started after a fork.
#if !defined(__SANITIZE_THREAD__) && !CLANG_HAS(thread_sanitizer)

TEST_F(Fork, TheChildCanMakeItsOwnNode) {
  parent.run("fork; new-node; push b; await b 1; send b 7 1; close b; exit");
  sink.run("take b 1");
  parent.run("forward b 1");
  sink.run("take b 1");
  EXPECT_EQ(sink.ask("frames"), "7 0");
}

TEST_F(Fork, AChildCannotSendAnInheritedBufferOnItsOwnNode) {
  parent.run("fork; new-node; push b; await b 1");
  EXPECT_THAT(parent.ask("forward b 1"), HasSubstr("parent process"));
  parent.run("exit");
}

#endif

using Host = Stage;

TEST_F(Host, AContainerNeedsOnlyOneSharedDirectory) {
  const std::string enter =
      "mount -t tmpfs -o size=64k tmpfs /dev/shm && mkdir /dev/shm/meeting && "
      "mount --bind \"$0\" /dev/shm/meeting && exec \"$@\"";
  Actor inside("/dev/shm/meeting", "inside",
               {.launcher = {"env", "unshare", "--user", "--map-root-user", "--pid", "--mount",
                             "--kill-child", "sh", "-c", enter, directory}});
  inside.tell("pid");
  const auto pid = inside.hear();
  if (!pid) {
    inside.dies_by_itself();
    return skip_for_want_of("unshare(1), and user, pid and mount namespaces");
  }
  EXPECT_EQ(pid, "1");

  Actor source = start("source");
  Actor sink = start("sink");
  join(source, "a", inside);
  join(inside, "b", sink);
  source.run("send a 0 32");
  inside.run("take a 32; forward b 16; send b 32 64");
  sink.run("take b 80");
  EXPECT_EQ(inside.number("copied"), 0);
  inside.kill();
  EXPECT_THAT(sink.ask("receive b"), fails_as(Status::peer_lost, "'inside'"));
  EXPECT_TRUE(reclaims_all_but(source, 16));
  sink.run("keep 0");
  EXPECT_TRUE(reclaims_all_but(source, 0));
}

TEST_F(Host, AnotherUserCannotJoinADomain) {
  namespace fs = std::filesystem;
  Actor stranger = start("stranger");
  if (::geteuid() != 0 || stranger.ask("become 65534") != "ok") {
    return skip_for_want_of("to be root, so as to become another user");
  }
  Actor member = start("member");
  member.run("pull a");
  EXPECT_THAT(stranger.ask("push a"), HasSubstr("Permission denied"));

  // Nor when the owner has been careless with the files' modes.
  const fs::path domain = fs::path(directory) / "default";
  fs::path socket;
  for (const fs::path& entry : fs::directory_iterator(domain)) {
    if (entry.filename().string().starts_with("a@")) socket = entry;
  }
  for (const fs::path& path : {fs::path(directory), domain}) fs::permissions(path, fs::perms{0755});
  fs::permissions(socket, fs::perms::all);
  EXPECT_THAT(stranger.ask("push a"), HasSubstr("another user"));
  stranger.run("intrude " + socket.string());
  EXPECT_EQ(member.number("senders a"), 0);
  stranger.kill();  // LeakSanitizer cannot examine a process that has changed its user.
}

}  // namespace
}  // namespace tailrace::crash

#pragma once

// Ranks for tests: threads that share a node, or that each have a node of their own on some
// pretended host, or real processes.

#include <sys/mman.h>

#include <list>
#include <tailrace/group.hpp>

#include "channel/end.hpp"
#include "group/directory.hpp"
#include "sandbox.hpp"

namespace tailrace::test {

/// Doors on a page that a fork shares. Like PMIx, it says nothing of ranks that end.
class SharedDirectory final : public detail::Directory {
 public:
  struct Entry {
    std::atomic<std::uint64_t> id;
    std::array<char, 64> place;
  };

  SharedDirectory(Entry* entries, detail::Enlistment enlistment)
      : entries_(entries), enlistment_(std::move(enlistment)) {}

  void announce(const detail::Door& own, Listener listener) override {
    Entry& mine = entries_[enlistment_.rank];
    if (!own.places.empty()) own.places[0].copy(mine.place.data(), mine.place.size() - 1);
    mine.id = own.id;
    for (int rank = 0; rank < static_cast<int>(enlistment_.hosts.size()); ++rank) {
      const Entry& entry = entries_[rank];
      if (!eventually([&] { return entry.id != 0; })) throw Error("a rank never came");
      listener.found(rank, {entry.id, enlistment_.hosts[rank], {entry.place.data()}});
    }
  }
  void find(int /*rank*/) override {}
  bool reports_ends() const noexcept override { return false; }

 private:
  Entry* entries_;
  detail::Enlistment enlistment_;
};

/// The parameter is "threads", "local", "heap" (local links that must copy) or "hosts".
class Job : public Sandbox, public testing::WithParamInterface<std::string> {
 public:
  using Body = std::function<void(Group&)>;

  ~Job() override { ::munmap(entries_, page); }

  static std::string label(const testing::TestParamInfo<std::string>& info) { return info.param; }

  /// Runs each rank on a thread, and waits for all.
  void run(int size, const Body& body) {
    std::memset(static_cast<void*>(entries_), 0, page);
    if (GetParam() != "threads") return run_apart(size, -1, body);
    Node node = make_node({.memory = memory, .pool = Memory::heap});
    std::vector<Group> ranks = Group::of_threads(node, size);
    std::list<Thread> threads;
    for (Group& rank : ranks) {
      threads.emplace_back([&] {
        Group own = std::move(rank);
        body(own);
      });
    }
  }

  /// As run(), but the victim is a process.
  void run_with_victim(int size, int victim, const Body& body) {
    const Child child([&] { join(size, victim, body); });
    run_apart(size, victim, body);
  }

  std::size_t memory = 256 * mib;

 private:
  static constexpr std::size_t page = 4096;

  void run_apart(int size, int but, const Body& body) {
    std::list<Thread> threads;
    for (int rank = 0; rank < size; ++rank) {
      if (rank != but) threads.emplace_back([&, rank] { join(size, rank, body); });
    }
  }

  void join(int size, int rank, const Body& body) {
    Node node =
        make_node({.memory = memory, .pool = GetParam() == "heap" ? Memory::heap : Memory::shared});
    detail::Enlistment enlistment{rank, std::vector<std::uint64_t>(size, 1)};
    if (GetParam() == "hosts") {
      enlistment.hosts = {1, 2, 1, 1, 3, 2, 2, 4};
      enlistment.hosts.resize(size);
      enlistment.reach.rails = {"tcp://127.0.0.1:0"};
    }
    enlistment.reach.host = enlistment.hosts[rank];
    Group group = detail::join_group(detail::ChannelAccess::core(node), enlistment,
                                     std::make_shared<SharedDirectory>(entries_, enlistment));
    body(group);
  }

  SharedDirectory::Entry* entries_ = static_cast<SharedDirectory::Entry*>(
      ::mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

inline std::vector<std::byte> marked_bytes(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes(size);
  mark(bytes, seed);
  return bytes;
}

inline Buffer marked_buffer(Group& group, std::size_t size, std::uint64_t seed) {
  Buffer buffer = group.allocate(size).value();
  mark(buffer.bytes(), seed);
  return buffer;
}

/// Throws, and so fails the test, unless the condition holds. It is cheaper to compile than EXPECT.
inline void require(bool condition, int line = __builtin_LINE(),
                    const char* file = __builtin_FILE()) {
  if (!condition) throw Error(std::string(file) + ":" + std::to_string(line) + " does not hold");
}

inline void require_failure(const Result<>& result, Status status, const std::string& words = "",
                            int line = __builtin_LINE()) {
  if (result.status() == status && result.reason().find(words) != std::string::npos) return;
  throw Error("line " + std::to_string(line) + " got " + std::string(to_string(result.status())) +
              ": " + result.reason());
}

inline void require_error(const std::function<void()>& call, const std::string& words) {
  EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr(words)));
}

/// Waits for the others without calling into the group, so that only the engine can make progress.
class Meeting {
 public:
  void attend(int count) {
    const int turn = arrivals_++ / count;
    require(eventually([&] { return arrivals_ >= (turn + 1) * count; }));
  }

 private:
  std::atomic<int> arrivals_{0};
};

}  // namespace tailrace::test

// Masters with no supervisor. The workers are this same program.

#include <sys/resource.h>

#include <numeric>
#include <tailrace/workers.hpp>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

/// What a worker is to do, in a task that gives its number.
enum class Deed : std::uint8_t { nothing, die, exit, hang, fail, raise };

constexpr Remote<int(Deed, int)> act(
    "act");  ///< Only the worker of that number acts, or all for -1.
constexpr Remote<int(int)> square("square");
constexpr Remote<Buffer(Buffer)> weigh("weigh");
constexpr Remote<int(int)> unheard_of("unheard of");

int be_a_worker(std::string_view manner) {
  if (manner == "spawns") {
    Node node;
    try {
      const Workers endless(node);
    } catch (const Error&) {
      return 9;
    }
  }
  Worker worker({.memory = 4 * mib});
  worker.define(act, [&](Deed deed, int who) -> Result<int> {
    if (who != -1 && who != worker.number()) deed = Deed::nothing;
    if (deed == Deed::die) ::kill(::getpid(), SIGKILL);
    if (deed == Deed::exit) ::_exit(3);
    while (deed == Deed::hang) ::pause();
    if (deed == Deed::fail) return Result<>(Status::peer_lost, "its own words");
    if (deed == Deed::raise) throw std::out_of_range("too far");
    return worker.number();
  });
  worker.define(square, [&](int number) {
    if (manner == "frail") ::kill(::getpid(), SIGKILL);
    return number * number;
  });
  worker.define(weigh, [&](Buffer lent) {
    if (manner == "frail") ::kill(::getpid(), SIGKILL);
    if (lent.writable() || !is_marked(lent.view(), 1)) throw Error("it is not as it was lent");
    if (worker.node().stats().bytes_borrowed < lent.size()) throw Error("it was copied");
    return marked_buffer(worker.node(), mib, 2);
  });
  worker.serve();
  return 0;
}

SpawnOptions of_manner(const char* manner, int count = 1) {
  return {.count = count, .command = {std::filesystem::read_symlink("/proc/self/exe"), manner}};
}

/// A zombie has ended too.
bool runs(int process) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
  return !status.empty() && status.find(") Z") == std::string::npos;
}

class Farms : public Sandbox {
 protected:
  Farms() { std::filesystem::create_directory(root_); }
  ~Farms() override {
    for (const auto& entry : std::filesystem::directory_iterator(root_)) {
      // A master that is killed leaves its own node's socket there, as any process does.
      EXPECT_EQ(entry.path().filename(), "default");
    }
    remove_nodes_directory(root_);
  }

  Node own_node() const { return Node({.directory = root_}); }
  WorkersOptions noting_ends(int max_tries = 3) {
    return {max_tries, [this](const WorkerEnd& end) {
              const std::lock_guard lock(mutex_);
              ends_.push_back(end);
            }};
  }
  WorkerEnd end(std::size_t index) {
    EXPECT_TRUE(eventually([&] {
      const std::lock_guard lock(mutex_);
      return ends_.size() > index;
    }));
    const std::lock_guard lock(mutex_);
    return ends_.at(index);
  }

 private:
  const std::string root_ = testing::TempDir() + "tailrace-farm-" + std::to_string(::getpid());
  std::mutex mutex_;
  std::vector<WorkerEnd> ends_;
};

TEST_F(Farms, GiveResultsInOrderThoughWorkersDie) {
  Node node = own_node();
  Workers workers(node, noting_ends());
  workers.spawn(of_manner("frail", 2)).get().value();
  std::vector<int> numbers(200);
  std::iota(numbers.begin(), numbers.end(), 0);
  workers.spawn({.count = 2});
  auto squares = workers.map(square, numbers).get().value();
  ASSERT_EQ(squares.size(), numbers.size());
  for (const int number : numbers) ASSERT_EQ(squares[number].value(), number * number);
  EXPECT_EQ(end(0).how, "was killed by SIGKILL");
  EXPECT_EQ(end(0).signal, SIGKILL);
  EXPECT_TRUE(workers.map(square, std::vector<int>()).get().value().empty());
}

TEST_F(Farms, LendLargeArgumentsAgainAfterADeath) {
  Node node = own_node();
  Workers workers(node);
  workers.spawn(of_manner("frail")).get().value();
  workers.spawn().get().value();
  std::vector<Buffer> inputs;
  inputs.push_back(marked_buffer(node, 8 * mib, 1));
  auto results = workers.map(weigh, std::move(inputs)).get().value();
  EXPECT_TRUE(is_marked(results.at(0).value().view(), 2));
  EXPECT_EQ(workers.size(), 1);
  EXPECT_EQ(node.stats().bytes_copied, 0U);
  EXPECT_TRUE(eventually([&] { return node.stats().bytes_allocated == 0; }));
}

TEST_F(Farms, GiveUpOnATaskThatKillsAndSayWhenNoneIsLeft) {
  Node node = own_node();
  Workers workers(node, noting_ends(2));
  EXPECT_THAT(workers.submit(square, 2).get().reason(), HasSubstr("no worker has been spawned"));
  const auto started = workers.spawn({.count = 3}).get().value();
  const Result<int> poison = workers.submit(act, Deed::exit, -1).get();
  EXPECT_EQ(poison.status(), Status::peer_lost);
  EXPECT_THAT(poison.reason(), HasSubstr("'act' failed: worker 1 exited with status 3 while it had "
                                         "the task; giving up, as max_tries is 2"));
  EXPECT_EQ(end(1).status, 3);
  EXPECT_EQ(end(1).process, started[1].process);
  EXPECT_EQ(workers.submit(act, Deed::nothing, -1).get().value(), 2);

  auto last = workers.submit(act, Deed::die, -1);
  auto behind = workers.submit(square, 2);
  EXPECT_THAT(behind.get().reason(),
              HasSubstr("no worker is left, since worker 2 was killed by SIGKILL"));
  EXPECT_EQ(last.get().status(), Status::peer_lost);
}

TEST_F(Farms, LetTasksWaitForAWorkerThatTheCallbackSpawns) {
  Node node = own_node();
  Workers workers(node, {.on_end = [&](const WorkerEnd&) { workers.spawn(); }});
  workers.spawn();
  EXPECT_EQ(workers.submit(act, Deed::die, 0).get().value(), 1);
}

TEST_F(Farms, PassOnFailuresAndExceptionsWithoutRetrying) {
  Node node = own_node();
  Workers workers(node);
  workers.spawn({.count = 2}).get().value();
  EXPECT_THAT(workers.submit(act, Deed::fail, 0).get().reason(),
              HasSubstr("on worker 0 failed: its own words"));
  EXPECT_THROW(static_cast<void>(workers.submit(act, Deed::raise, 0).get()), std::out_of_range);
  EXPECT_EQ(workers.submit(unheard_of, 0).get().status(), Status::refused);
  EXPECT_EQ(workers.size(), 2);
}

TEST_F(Farms, DismissCancelAndCloseWhateverTheWorkersAreDoing) {
  Node node = own_node();
  Future<int> running, queued;
  std::vector<WorkerInfo> started;
  {
    Workers workers(node, noting_ends(1));
    started = workers.spawn({.count = 3}).get().value();
    auto stuck = workers.submit(act, Deed::hang, 0);
    EXPECT_EQ(workers.submit(act, Deed::nothing, -1).get().value(), 1);
    workers.dismiss(0);
    EXPECT_EQ(stuck.get().value(), 1);
    EXPECT_TRUE(end(0).dismissed && end(0).signal == SIGKILL);
    workers.dismiss(1);
    EXPECT_TRUE(end(1).dismissed && end(1).status == 0);

    running = workers.submit(act, Deed::hang, -1);
    auto unwanted = workers.submit(square, 2);
    queued = workers.submit(square, 3);
    unwanted.cancel();
    EXPECT_EQ(unwanted.get().status(), Status::cancelled);
    workers.spawn({.command = {"sleep", "1000"}});
    EXPECT_TRUE(Child([&] { EXPECT_THROW(workers.spawn(), Error); }).succeeds());
  }
  EXPECT_EQ(running.get().status(), Status::closed);
  EXPECT_EQ(queued.get().status(), Status::closed);
  EXPECT_EQ(::waitpid(-1, nullptr, WNOHANG), -1) << "a child is left";
}

TEST_F(Farms, SayWhyAWorkerDidNotStart) {
  Node node = own_node();
  EXPECT_THROW(Workers(node, {.max_tries = 0}), Error);
  EXPECT_THROW(Worker(), Error);
  Workers workers(node, {.on_end = [](const WorkerEnd&) { ADD_FAILURE() << "it never started"; }});
  const auto why = [&](const SpawnOptions& options) {
    return workers.spawn(options).get().reason();
  };
  EXPECT_THAT(why({.command = {"/no/such"}}), HasSubstr("there is no program '/no/such'"));
  EXPECT_THAT(why({.command = {"true"}}), HasSubstr("exited with status 0 before it reached"));
  EXPECT_THAT(why({.command = {"sleep", "1000"}, .start_timeout = 1ms}),
              HasSubstr("start_timeout"));
  EXPECT_THAT(why({.hosts = {1}}), HasSubstr("only a device of a run on several hosts"));
  EXPECT_THAT(why(of_manner("spawns")), HasSubstr("exited with status 9"));
  EXPECT_THROW(why({.count = 0}), Error);
  EXPECT_THROW(why({.hosts = {0}, .spread = true}), Error);
  EXPECT_THROW(workers.dismiss(5), Error);
  EXPECT_THAT(workers.submit(square, 2).get().reason(), HasSubstr("since worker 4 exited"));
}

TEST_F(Farms, SayWhenDescriptorsRunOutAndGoOnWithThoseThatStarted) {
  EXPECT_TRUE(Child([&] {
                Node node = own_node();
                Workers workers(node);
                workers.spawn().get().value();
                workers.submit(square, 2).get().value();
                const rlimit few{128, 128};
                ::setrlimit(RLIMIT_NOFILE, &few);
                const auto crowd = workers.spawn({.count = 40}).get();
                EXPECT_EQ(crowd.status(), Status::refused);
                EXPECT_THAT(crowd.reason(), HasSubstr("short of descriptors"));
                EXPECT_GT(workers.size(), 1);
                EXPECT_EQ(workers.spawn({.count = Workers::limit}).get().status(),
                          Status::exhausted);
                for (auto& nine : workers.map(square, std::vector(40, 3)).get().value()) {
                  EXPECT_EQ(nine.value(), 9);
                }
              }).succeeds());
}

TEST_F(Farms, HearOfEndsInAProgramThatIgnoresItsChildren) {
  EXPECT_TRUE(Child([&] {
                static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
                Node node = own_node();
                Workers workers(node, noting_ends());
                workers.spawn({.count = 2}).get().value();
                EXPECT_EQ(workers.submit(act, Deed::die, 0).get().value(), 1);
                EXPECT_EQ(end(0).how, "has ended");
              }).succeeds());
}

TEST_F(Farms, EndWithAMasterThatIsKilled) {
  const std::string list = testing::TempDir() + "tailrace-workers-" + std::to_string(::getpid());
  Child master([&] {
    Node node = own_node();
    Workers workers(node);
    // One that never gets as far as the library, and a child of its.
    workers.spawn({.command = {"sh", "-c", "sleep 1000 & echo $$ $! > " + list + "; wait"}});
    const auto started = workers.spawn({.count = 2}).get().value();
    workers.submit(act, Deed::hang, 0);
    workers.submit(square, 2).get().value();
    ASSERT_TRUE(eventually([&] { return std::ifstream(list).peek() != EOF; }));
    std::ofstream(list, std::ios::app) << started[0].process << ' ' << started[1].process << '\n';
    ::kill(::getpid(), SIGKILL);
  });
  EXPECT_FALSE(master.succeeds());
  std::ifstream file(list);
  int count = 0;
  for (int process = 0; file >> process; ++count) {
    EXPECT_TRUE(eventually([&] { return !runs(process); })) << count;
  }
  EXPECT_EQ(count, 4);
  std::filesystem::remove(list);
}

}  // namespace
}  // namespace tailrace::test

int main(int argc, char** argv) {
  if (tailrace::Worker::spawned()) return tailrace::test::be_a_worker(argc > 1 ? argv[1] : "");
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

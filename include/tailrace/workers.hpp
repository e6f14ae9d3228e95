#pragma once

// A master, and the worker processes that it starts and gives tasks to.
//
//     constexpr tailrace::Remote<double(int)> fit("fit");
//
//     if (tailrace::Worker::spawned()) {
//       tailrace::Worker worker;
//       worker.define(fit, [](int run) { return ...; });
//       worker.serve();
//       return 0;
//     }
//     tailrace::Workers workers(node);
//     workers.spawn({.count = 8});
//     std::vector<tailrace::Result<double>> fits = workers.map(fit, runs).get().value();

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tailrace/call.hpp>
#include <tailrace/detail/assignment.hpp>
#include <tailrace/when.hpp>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace {

struct SpawnOptions {
  int count = 1;
  /// A program and its arguments. With none, it is this program again, with its own.
  std::vector<std::string> command{};
  /// For a device of a run on several hosts: their ranks, used in turn. With none, it is this host.
  std::vector<std::uint32_t> hosts{};
  /// Instead of `hosts`: each goes to the host of the run that has the fewest.
  bool spread = false;
  /// One that has not reached serve() by then is killed.
  std::chrono::nanoseconds start_timeout = std::chrono::seconds(30);
};

struct WorkerInfo {
  int number = 0;  ///< From 0, in the order of spawning. None is used twice.
  std::string host{};
  int process = 0;  ///< Its id there.
};

/// How a worker ended.
struct WorkerEnd : WorkerInfo {
  std::string how{};  ///< As in "was killed by SIGSEGV", or "was lost with its host".
  int status = -1;    ///< Its exit status, if it has one.
  int signal = 0;     ///< The one that killed it, if one did.
  bool dismissed = false;
};

struct WorkersOptions {
  /// A task fails once this many workers have died while they had it.
  int max_tries = 3;
  /// For each worker that ends after it has started, until the Workers is destroyed. It runs on the
  /// engine, where it must neither block nor throw. Tasks wait for a worker that it spawns.
  std::function<void(const WorkerEnd&)> on_end{};
};

/// The master's side. Workers end when this is destroyed, or when its process ends. Thread-safe.
class Workers {
 public:
  /// The most that may be starting or running. One more gives Status::exhausted.
  static constexpr int limit = 1024;

  /// With a device's node, the run's supervisors start the workers.
  explicit Workers(Node& node, WorkersOptions options = {});
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  /// Dismisses them all, and waits for them to end. What is pending ends with Status::closed.
  ~Workers();

  /// Never waits, and goes on if its future is dropped. That is ready once each of them serves or
  /// has failed to. A failure gives Status::refused and says why; the others stay. Throws Error if
  /// the options make no sense.
  Future<std::vector<WorkerInfo>> spawn(const SpawnOptions& options = {});
  /// An idle worker's serve() returns. A busy one is killed, and its task goes to another. Throws
  /// Error if there has been no such worker.
  void dismiss(int number);
  /// How many serve.
  int size() const noexcept;

  /// Has the next free worker call the function, and another if that one dies. Waits only for
  /// memory to put the arguments in; buffers among them arrive read-only. Gives Status::peer_lost
  /// after `max_tries`, or if no worker is left. It can be cancelled while no worker has it.
  template <class T, class... Parameter>
  Future<T> submit(const Remote<T(Parameter...)>& remote,
                   typename detail::MarshalOf<Parameter>::Given... arguments) {
    static_assert((!detail::is_typed_payload<std::remove_cvref_t<Parameter>> && ...),
                  "a task may be run again, so it cannot take a writable Typed: take a Buffer");
    detail::Packer packer(node(), detail::plain_size<Parameter...>);
    (detail::MarshalOf<Parameter>::pack(packer, std::forward<decltype(arguments)>(arguments)), ...);
    auto task = std::make_shared<detail::AssignmentOf<T>>(engine());
    add(task, detail::CallAccess::id(remote), packer);
    return detail::FutureAccess::wrap<T>(std::move(task));
  }

  /// Submits a task for each input, and gives their results in the same order, as when_all() does.
  /// A container of buffers has to be moved in.
  template <class T, class Parameter, class Range>
  [[nodiscard]] Future<std::vector<Result<T>>> map(const Remote<T(Parameter)>& remote,
                                                   Range&& inputs) {
    std::vector<Future<T>> tasks;
    for (auto&& input : inputs) {
      using Element = std::remove_reference_t<decltype(input)>;
      using Passed = std::conditional_t<std::is_lvalue_reference_v<Range>, Element&, Element&&>;
      tasks.push_back(submit(remote, static_cast<Passed>(input)));
    }
    return when_all(tasks);
  }

 private:
  detail::NodeCore& node() const;
  const std::shared_ptr<detail::Engine>& engine() const;
  void add(std::shared_ptr<detail::Assignment> task, const detail::FunctionId& id,
           detail::Packer& arguments);

  std::shared_ptr<detail::Farm> core_;
};

/// The worker's side. A process that has been spawned makes one, once.
class Worker {
 public:
  /// Whether a master started this process.
  static bool spawned();

  /// The options are for its node, whose domain and directory are the master's. Throws Error if
  /// this process was not spawned.
  explicit Worker(NodeOptions options = {});
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// As in WorkerInfo.
  int number() const noexcept;
  /// For results that are buffers. Do not close it.
  Node& node() noexcept;

  /// As Calls::define(). A worker has one task at a time, on a thread of the library's.
  template <class T, class... Parameter, class Function>
  void define(const Remote<T(Parameter...)>& remote, Function function) {
    calls().define(remote, std::move(function));
  }

  /// Takes tasks until it is dismissed. The process then has five seconds to end.
  void serve();

 private:
  Calls& calls() noexcept;

  std::shared_ptr<detail::WorkerCore> core_;
};

}  // namespace tailrace
#pragma GCC visibility pop

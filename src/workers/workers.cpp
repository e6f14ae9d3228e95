// The public Workers and Worker, and the worker's end of its line.

#include <fmt/core.h>

#include "channel/end.hpp"
#include "os/identity.hpp"
#include "os/lifeline.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"
#include "workers/farm.hpp"

namespace tailrace {
namespace detail {
namespace {

constinit std::atomic<bool> has_been_worker{false};

os::Fd inherit_worker_line() {
  const std::string text = os::environment(worker_line_variable);
  if (text.empty()) throw Error("this program is a worker: a master starts it, with spawn()");
  if (has_been_worker.exchange(true)) throw Error("a process can make only one Worker");
  if (os::Fd socket = os::inherit_socket(text)) return socket;
  throw Error(
      fmt::format("${} names descriptor {}, which is not open: whatever a master spawns must pass "
                  "it on",
                  worker_line_variable, text::quoted(text)));
}

Briefing read_briefing(Line& line) {
  const std::optional<std::string> bytes = line.receive_bytes();
  SideNote note = bytes ? unpack_note(*bytes) : SideNote{};
  if (auto* const briefing = std::get_if<Briefing>(&note)) return std::move(*briefing);
  throw Error("the master did not say which worker this is: another process has taken its place");
}

std::shared_ptr<NodeCore> worker_node(NodeOptions options, const Briefing& briefing) {
  options.domain = briefing.domain;
  options.directory = briefing.directory;
  if (options.name.empty()) options.name = briefing.name;
  return std::make_shared<NodeCore>(options, std::make_shared<Engine>(), Holding::on_demand);
}

}  // namespace

/// The engine watches the line, so that the process ends with its master whatever its task is
/// doing. The mutex guards the line and the flags, and the mesh's lock is taken under it.
class WorkerCore : public std::enable_shared_from_this<WorkerCore> {
 public:
  explicit WorkerCore(NodeOptions options)
      : line_(inherit_worker_line()),
        briefing(read_briefing(line_)),
        core(worker_node(std::move(options), briefing)) {}

  void open() {
    // From here on there are sockets to remove before it ends.
    os::arm_lifeline(line_.socket(), false);
    pair = std::make_unique<WorkerPair>(core, briefing.ticket, WorkerPair::worker, briefing.reach,
                                        briefing.master_host);
    found_ = pair->listener().found;
    task_ = std::make_unique<Task>(core->host().engine, shared_from_this(), &WorkerCore::read);
    task_->watch(line_.socket());
    task_->schedule();
  }

  void serve() {
    pair->calls().start();
    std::unique_lock lock(mutex_);
    if (!std::exchange(ready_, true)) line_.send_bytes(pack_note(Ready{0, pair->door()}));
    dismissal_.wait(lock, [&] { return dismissed_; });
  }

  void close() noexcept {
    pair.reset();
    {
      const Node closing = std::move(node);
    }
    const std::lock_guard lock(mutex_);
    closed_ = true;
    // The rest of the process's life is the kernel's to cut short.
    static const os::Fd kept = os::duplicate(line_.socket());
    os::arm_lifeline(line_.socket(), true);
    listen();
  }

 private:
  void read() {
    const std::lock_guard lock(mutex_);
    if (!closed_) listen();
  }

  void listen() noexcept {
    try {
      while (const std::optional<std::string> bytes = line_.receive_bytes()) {
        const SideNote note = unpack_note(*bytes);
        const auto* const master = std::get_if<MasterDoor>(&note);
        if (master != nullptr) found_(WorkerPair::master, master->door);
        dismissed_ = dismissed_ || std::holds_alternative<WorkerDismissal>(note);
      }
      dismissal_.notify_all();
      if (!line_.hung_up()) return;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as good as a hang-up
    }
    WorkerPair::clear(core->host().domain, briefing.ticket);
    os::cut_lifeline(line_.socket());
  }

  std::mutex mutex_;
  std::condition_variable dismissal_;
  Line line_;
  bool ready_ = false, dismissed_ = false, closed_ = false;
  std::function<void(int, const Door&)> found_;
  std::unique_ptr<Task> task_;

 public:
  const Briefing briefing;
  const std::shared_ptr<NodeCore> core;
  Node node = ChannelAccess::wrap(core);
  std::unique_ptr<WorkerPair> pair;
};

}  // namespace detail

namespace {

detail::Farm& own_farm(const std::shared_ptr<detail::Farm>& farm) {
  if (farm->node().inherited()) throw Error("these workers belong to the parent process");
  return *farm;
}

}  // namespace

Workers::Workers(Node& node, WorkersOptions options) {
  // Or else a program that spawns itself, and never asks which it is, would do so without end.
  if (Worker::spawned() && !detail::has_been_worker) {
    throw Error(
        "this process was spawned as a worker: it must ask Worker::spawned(), and make its Worker "
        "before any Workers");
  }
  if (options.max_tries < 1) {
    throw Error(fmt::format("max_tries must be 1 or more, not {}", options.max_tries));
  }
  core_ = std::make_shared<detail::Farm>(detail::ChannelAccess::core(node), std::move(options));
  core_->open();
}

Workers::~Workers() { core_->node().inherited() ? detail::abandon(core_) : core_->close(); }

Future<std::vector<WorkerInfo>> Workers::spawn(const SpawnOptions& options) {
  return own_farm(core_).spawn(options);
}

void Workers::dismiss(int number) { own_farm(core_).dismiss(number); }

int Workers::size() const noexcept { return core_->node().inherited() ? 0 : core_->size(); }

detail::NodeCore& Workers::node() const { return own_farm(core_).node(); }

const std::shared_ptr<detail::Engine>& Workers::engine() const { return node().host().engine; }

void Workers::add(std::shared_ptr<detail::Assignment> task, const detail::FunctionId& id,
                  detail::Packer& arguments) {
  core_->add(std::move(task), id, arguments);
}

bool Worker::spawned() { return !os::environment(detail::worker_line_variable).empty(); }

Worker::Worker(NodeOptions options)
    : core_(std::make_shared<detail::WorkerCore>(std::move(options))) {
  core_->open();
}

Worker::~Worker() { core_->core->inherited() ? detail::abandon(core_) : core_->close(); }

int Worker::number() const noexcept { return core_->briefing.number; }

Node& Worker::node() noexcept { return core_->node; }

Calls& Worker::calls() noexcept { return core_->pair->calls(); }

void Worker::serve() { core_->serve(); }

}  // namespace tailrace

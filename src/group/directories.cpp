// The ways in which a first group comes to be.

#include <fmt/core.h>

#include <atomic>
#include <numeric>

#include "cluster/launcher.hpp"
#include "group/group_core.hpp"
#include "group/launch_line.hpp"
#include "link/net/network.hpp"
#include "os/identity.hpp"
#include "os/inet.hpp"
#include "os/process.hpp"
#include "os/text.hpp"

namespace tailrace {
namespace detail {
namespace {

/// A root has 20 bits of a collective's signature.
constexpr std::size_t most_ranks = std::size_t{1} << 20U;
constexpr std::uint64_t only_host = 1;

/// Threads, whose doors are all open before any is looked for.
class ThreadDirectory final : public Directory {
 public:
  struct Board {
    std::vector<Door> doors;
    std::vector<Listener> listeners;
  };

  ThreadDirectory(std::shared_ptr<Board> board, int rank) : board_(std::move(board)), rank_(rank) {}

  void announce(const Door& own, Listener listener) override {
    board_->doors.push_back(own);
    board_->listeners.push_back(std::move(listener));
  }
  void find(int rank) override { board_->listeners[rank_].found(rank, board_->doors[rank]); }
  bool reports_ends() const noexcept override { return true; }
  void leave(bool in_order) noexcept override {
    for (const Listener& listener : board_->listeners) {
      listener.ended(rank_, !in_order, in_order ? "has left" : "has left because of an exception");
    }
  }

 private:
  const std::shared_ptr<Board> board_;
  const int rank_;
};

/// `tailrace launch`, which knows every door and sees every end.
class LaunchDirectory final : public Directory,
                              public std::enable_shared_from_this<LaunchDirectory> {
 public:
  LaunchDirectory(const NodeCore& node, const std::string& number)
      : engine_(node.host().engine), line_(inherit(number)) {
    const std::optional<LaunchNote> hello = line_.receive();
    if (!hello || hello->kind != LaunchNote::Kind::hello || hello->number > most_ranks) {
      throw Error(
          "`tailrace launch` did not say which rank this is: another process has joined "
          "in its place, or the two were built with different versions of Tailrace");
    }
    enlistment = {hello->rank, std::vector(hello->number, only_host), hello->text, {only_host}};
    path_ = domain_beside(node.host().domain, hello->text).path();
  }

  void announce(const Door& own, Listener listener) override {
    const std::lock_guard lock(mutex_);
    listener_ = std::move(listener);
    task_ = std::make_unique<Task>(engine_, shared_from_this(), &LaunchDirectory::read);
    task_->watch(line_.socket(), true);
    line_.send({LaunchNote::Kind::door, enlistment.rank, own.id, path_});
  }
  void find(int rank) override {
    const std::lock_guard lock(mutex_);
    line_.send({LaunchNote::Kind::find, rank});
    unanswered_.insert(rank);
    if (line_.hung_up()) task_->schedule();
  }
  bool reports_ends() const noexcept override { return true; }
  void leave(bool in_order) noexcept override {
    const std::lock_guard lock(mutex_);
    line_.send({LaunchNote::Kind::ended, enlistment.rank, in_order ? 0U : 1U,
                in_order ? "has left" : "has left because of an exception"});
  }

  Enlistment enlistment;

 private:
  static os::Fd inherit(const std::string& text) {
    static std::atomic<bool> taken{false};
    if (taken.exchange(true)) {
      throw Error("Group::world() can be called only once under `tailrace launch`: use subgroup()");
    }
    if (os::Fd socket = os::inherit_socket(text)) return socket;
    throw Error(
        fmt::format("${} names descriptor {}, which is not open: whatever `tailrace launch` "
                    "starts must pass it on",
                    launch_line_variable, text::quoted(text)));
  }

  void read() {
    const std::lock_guard lock(mutex_);
    line_.flush();
    while (const std::optional<LaunchNote> note = line_.receive()) {
      unanswered_.erase(note->rank);
      if (note->kind == LaunchNote::Kind::door)
        listener_.found(note->rank, {note->number, only_host});
      if (note->kind == LaunchNote::Kind::ended) {
        listener_.ended(note->rank, note->number != 0, note->text);
      }
    }
    if (!line_.hung_up()) return;
    for (const int rank : std::exchange(unanswered_, {})) {
      listener_.ended(rank, false, "cannot be found, since `tailrace launch` has gone");
    }
  }

  const std::shared_ptr<Engine> engine_;
  std::string path_;
  std::mutex mutex_;  ///< The mesh's lock is taken under it.
  LaunchLine line_;
  Listener listener_;
  std::unordered_set<int> unanswered_;
  std::unique_ptr<Task> task_;
};

/// mpirun or srun. Neither tells of a rank's end, so all doors are fetched while all ranks live.
class PmixDirectory final : public Directory {
 public:
  PmixDirectory(const NodeCore& node, std::unique_ptr<Launcher> launcher)
      : launcher_(std::move(launcher)) {
    static std::atomic<unsigned> worlds{0};
    prefix_ = fmt::format("tailrace.group{}.", worlds++);
    enlistment.rank = static_cast<int>(launcher_->rank());
    if (enlistment.rank == 0) {
      launcher_->put(prefix_ + "domain", fmt::format("group-{:016x}", os::random_id()));
      std::string key;
      for (int word = 0; word < 4; ++word) key += fmt::format("{:016x}", os::random_id());
      launcher_->put(prefix_ + "key", key);
    }
    // Any domain beside the node's will do to tell hosts apart.
    Reach& reach = enlistment.reach;
    reach.host = os::host_token(domain_beside(node.host().domain, "group").path());
    launcher_->put(prefix_ + "host", std::to_string(reach.host));
    launcher_->fence();
    enlistment.domain = launcher_->get(0, prefix_ + "domain");
    for (std::uint32_t rank = 0; rank < launcher_->size(); ++rank) {
      enlistment.hosts.push_back(std::stoull(launcher_->get(rank, prefix_ + "host")));
      if (enlistment.hosts.back() != reach.host && reach.rails.empty())
        reach.rails = chosen_rails();
    }
    reach.key = launcher_->get(0, prefix_ + "key");
    reach.encrypt = node.host().network->encrypts();
  }

  void announce(const Door& own, Listener listener) override {
    std::string text = std::to_string(own.id);
    for (const std::string& place : own.places) text.append("\n").append(place);
    launcher_->put(prefix_ + "door", text);
    launcher_->fence();
    for (std::uint32_t rank = 0; rank < launcher_->size(); ++rank) {
      const std::vector<std::string> lines = cut(launcher_->get(rank, prefix_ + "door"), '\n');
      listener.found(
          static_cast<int>(rank),
          {std::stoull(lines.at(0)), enlistment.hosts[rank], {lines.begin() + 1, lines.end()}});
    }
    // Slurm cancels the whole step if a rank dies while it is a client of PMIx. But mpirun does not
    // take back a client that has left, as a later world would need.
    if (!os::environment("PMIX_NAMESPACE").starts_with("slurm.")) {
      static const std::unique_ptr<Launcher> kept = std::move(launcher_);
    }
    launcher_.reset();
  }
  void find(int /*rank*/) override {}
  bool reports_ends() const noexcept override { return false; }
  // Here, since the engine might be the last to let go of this, after the process has ended.
  void leave(bool /*in_order*/) noexcept override { launcher_.reset(); }

  Enlistment enlistment;

 private:
  static std::vector<std::string> cut(std::string_view text, char divider) {
    std::vector<std::string> words;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = std::min(text.find(divider, at), text.size());
      words.emplace_back(text.substr(at, end - at));
      at = end + 1;
    }
    return words;
  }

  static std::vector<std::string> chosen_rails() {
    std::vector<std::string> rails;
    for (const std::string& name : cut(os::environment("TAILRACE_INTERFACES"), ',')) {
      const std::vector<std::string> addresses = os::own_addresses(name);
      if (addresses.empty()) {
        throw Error(fmt::format("$TAILRACE_INTERFACES names {}, which has no address on {}",
                                text::quoted(name), os::host_name()));
      }
      rails.push_back(fmt::format("tcp://{}:0", addresses[0]));
    }
    if (rails.empty()) rails.emplace_back("tcp://*:0");
    return rails;
  }

  std::unique_ptr<Launcher> launcher_;
  std::string prefix_;
};

}  // namespace

os::DomainDirectory domain_beside(const os::DomainDirectory& own, const std::string& name) {
  const std::string_view path = own.path();
  return os::DomainDirectory(name, path.substr(0, path.size() - own.name().size() - 1));
}

Group join_group(const std::shared_ptr<NodeCore>& node, const Enlistment& enlistment,
                 std::shared_ptr<Directory> directory) {
  const std::size_t size = enlistment.hosts.size();
  if (size > most_ranks || enlistment.rank < 0 || enlistment.rank >= static_cast<int>(size)) {
    throw Error(fmt::format("there cannot be a rank {} of {}: a group has 1 to {}", enlistment.rank,
                            size, most_ranks));
  }
  auto tenure = std::make_shared<const Tenure>(std::make_shared<Mesh>(node, enlistment));
  tenure->mesh->open(enlistment, std::move(directory));
  std::vector<int> members(size);
  std::iota(members.begin(), members.end(), 0);
  return GroupAccess::wrap(std::make_shared<GroupCore>(std::move(tenure), 1, std::move(members)));
}

}  // namespace detail

Group Group::world(Node& node) {
  const auto& core = detail::ChannelAccess::core(node);
  if (const std::string line = os::environment(detail::launch_line_variable); !line.empty()) {
    const auto directory = std::make_shared<detail::LaunchDirectory>(*core, line);
    return detail::join_group(core, directory->enlistment, directory);
  }
  if (auto launcher = detail::Launcher::find()) {
    const auto directory = std::make_shared<detail::PmixDirectory>(*core, std::move(launcher));
    return detail::join_group(core, directory->enlistment, directory);
  }
  return detail::join_group(core, {0, {detail::only_host}}, nullptr);
}

std::vector<Group> Group::of_threads(Node& node, int size) {
  constexpr int most_threads = 1024;
  if (size < 1 || size > most_threads) {
    throw Error(fmt::format("a group of threads has 1 to {} ranks, not {}", most_threads, size));
  }
  const auto board = std::make_shared<detail::ThreadDirectory::Board>();
  detail::Enlistment enlistment{.hosts = std::vector(size, detail::only_host),
                                .reach = {.host = detail::only_host, .in_process = true}};
  std::vector<Group> ranks;
  for (; enlistment.rank < size; ++enlistment.rank) {
    ranks.push_back(
        detail::join_group(detail::ChannelAccess::core(node), enlistment,
                           std::make_shared<detail::ThreadDirectory>(board, enlistment.rank)));
  }
  return ranks;
}

}  // namespace tailrace

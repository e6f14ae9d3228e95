// Starts a group's ranks on this host, tells each where the others are and when they end, and waits
// for them all. One rank's death is only news to the others.

#include "run/launch.hpp"

#include <fmt/core.h>

#include <array>
#include <memory>
#include <set>

#include "group/launch_line.hpp"
#include "os/domain.hpp"
#include "os/events.hpp"
#include "os/exec.hpp"
#include "os/identity.hpp"
#include "os/process.hpp"
#include "os/signals.hpp"
#include "os/text.hpp"
#include "run/console.hpp"

namespace tailrace::runner {
namespace {

using detail::LaunchNote;

class Launch {
 public:
  explicit Launch(const LaunchOptions& options)
      : domain_(fmt::format("group-{:016x}", os::random_id())) {
    events_.watch(signals_.descriptor(), signal_tag);
    ranks_.reserve(options.ranks);
    for (int rank = 0; rank < static_cast<int>(options.ranks); ++rank) {
      auto [ours, theirs] = os::socket_pair();
      events_.watch(ours, rank, true);
      Rank& started = ranks_.emplace_back(Rank{detail::LaunchLine(std::move(ours))});
      started.line.send({LaunchNote::Kind::hello, rank, options.ranks, domain_});
      std::vector<std::string> words{"tailrace", std::string(rank_subcommand),
                                     std::to_string(os::own_process_id()), std::to_string(rank),
                                     std::to_string(options.ranks)};
      words.insert(words.end(), options.words.begin(), options.words.end());
      started.process = std::make_unique<os::Process>(os::own_program, std::move(words), theirs,
                                                      detail::launch_line_variable);
      ++running_;
    }
  }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() {
    ranks_.clear();
    for (const std::string& root : roots_) os::DomainDirectory(domain_, root).sweep();
  }

  int run() {
    std::array<std::uint64_t, 64> tags{};
    while (running_ > 0) {
      for (const std::uint64_t tag : events_.wait(kill_at_, tags)) {
        tag == signal_tag ? take_signals() : listen_to(static_cast<int>(tag));
      }
      if (!kill_at_.passed()) continue;
      kill_at_ = Deadline::never();
      for (const Rank& rank : ranks_) {
        if (rank.process) rank.process->kill();
      }
    }
    return status_;
  }

 private:
  static constexpr std::uint64_t signal_tag = ~std::uint64_t{0};
  static constexpr auto time_to_end = std::chrono::seconds(5);

  struct Rank {
    detail::LaunchLine line;
    std::unique_ptr<os::Process> process{};  ///< Null once it has ended.
    std::uint64_t door = 0;
    std::vector<int> seekers{};
    bool told_of = false;  ///< The others have heard of its end.
  };

  void take_signals() {
    const os::SignalWatch::Seen seen = signals_.take();
    if (seen.interrupt) {
      kill_at_ = std::exchange(interrupted_, true) ? Deadline::immediate() : time_to_end;
      for (const Rank& rank : ranks_) {
        if (rank.process) os::ask_to_end(rank.process->id());
      }
    }
    for (int number = 0; seen.child && number < static_cast<int>(ranks_.size()); ++number) {
      Rank& rank = ranks_[number];
      const std::optional<os::Exit> exit = rank.process ? rank.process->poll_exit() : std::nullopt;
      if (!exit) continue;
      rank.process.reset();
      --running_;
      if (!exit->clean() && !interrupted_) {
        console_.say(fmt::format("rank {} {}", number, exit->describe()));
      }
      if (status_ == 0) status_ = exit->signal == 0 ? exit->status : 128 + exit->signal;
      listen_to(number);  // It may have left in order first.
      tell_of_end({LaunchNote::Kind::ended, number, exit->clean() ? 0U : 1U, exit->describe()});
    }
  }

  void listen_to(int number) {
    Rank& rank = ranks_[number];
    rank.line.flush();
    while (std::optional<LaunchNote> note = rank.line.receive()) {
      if (note->kind == LaunchNote::Kind::door) {
        rank.door = note->number;
        roots_.insert(note->text.substr(0, note->text.rfind('/')));
        introduce(number);
      } else if (note->kind == LaunchNote::Kind::ended) {
        note->rank = number;
        tell_of_end(*note);
      } else if (static_cast<std::size_t>(note->rank) < ranks_.size()) {
        ranks_[note->rank].seekers.push_back(number);
        introduce(note->rank);
      }
    }
  }

  void introduce(int number) {
    Rank& rank = ranks_[number];
    if (rank.door == 0 || rank.told_of) return;
    for (const int seeker : std::exchange(rank.seekers, {})) {
      ranks_[seeker].line.send({LaunchNote::Kind::door, number, rank.door});
    }
  }

  void tell_of_end(const LaunchNote& note) {
    if (std::exchange(ranks_[note.rank].told_of, true)) return;
    for (Rank& other : ranks_) {
      if (!other.told_of) other.line.send(note);
    }
  }

  const os::SignalWatch signals_;
  const os::EventSet events_;
  const std::string domain_;
  Console console_;
  std::vector<Rank> ranks_;
  std::set<std::string> roots_{""};  ///< Where the ranks have put the domain. "" is the default.
  std::size_t running_ = 0;
  bool interrupted_ = false;
  Deadline kill_at_ = Deadline::never();
  int status_ = 0;
};

}  // namespace

int launch_ranks(const LaunchOptions& options) {
  constexpr std::uint32_t most_launched = 4096;
  if (options.ranks > most_launched) {
    throw InputError(
        fmt::format("-n {} is too many: the most is {}", options.ranks, most_launched));
  }
  if (options.words.empty()) throw InputError("name the program: tailrace launch -n N PROGRAM");
  if (options.words[0].starts_with('-')) {
    throw InputError("unknown option " + text::quoted(options.words[0]) +
                     "; see `tailrace launch --help`");
  }
  if (os::find_program(options.words[0]).empty()) {
    throw InputError(text::quoted(options.words[0]) +
                     " is not a program that can be run; one in this directory needs ./ before it");
  }
  os::raise_descriptor_limit();
  return Launch(options).run();
}

void become_rank(const std::vector<std::string>& words) {
  if (words.size() < 4) throw InputError("only `tailrace launch` starts ranks");
  os::become(std::stoi(words[0]), {words.begin() + 3, words.end()},
             {{"TAILRACE_RANK", words[1]}, {"TAILRACE_SIZE", words[2]}});
}

}  // namespace tailrace::runner

#include "crash/actor.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "os/socket.hpp"

namespace tailrace::crash {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Actor::Actor(const std::string& directory, std::string name, const ActorOptions& options)
    : name_(std::move(name)) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    os::fail("cannot create a socket pair");
  }
  socket_ = os::Fd::open([&] { return ends[0]; });
  const os::Fd theirs = os::Fd::open([&] { return ends[1]; });

  std::vector<std::string> words = options.launcher;
  words.insert(words.end(), {std::filesystem::read_symlink("/proc/self/exe"), "--actor", directory,
                             name_, std::to_string(options.memory)});
  std::vector<std::string> settings;
  if (!options.kill_at.empty()) settings.push_back("TAILRACE_KILL_AT=" + options.kill_at);
  for (char** setting = environ; *setting != nullptr; ++setting) {
    if (!std::string_view(*setting).starts_with("TAILRACE_")) settings.emplace_back(*setting);
  }

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const int error = ::posix_spawnp(&pid_, words[0].c_str(), &actions, nullptr,
                                   pointers_to(words).data(), pointers_to(settings).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw os::SystemError("cannot start " + words[0], error);
}

Actor::~Actor() {
  if (pid_ < 0) return;
  if (std::uncaught_exceptions() == 0 && !testing::Test::HasFailure()) {
    try {
      ::shutdown(socket_.get(), SHUT_WR);
      while (hear()) {
      }
      EXPECT_EQ(reap(), 0) << name_ << " did not leave in good order";
      return;
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
  ::kill(pid_, SIGKILL);
  reap();
}

void Actor::tell(const std::string& command) {
  const std::string line = command + "\n";
  ::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
}

std::optional<std::string> Actor::hear() {
  while (heard_.find('\n') == std::string::npos) {
    if (!os::wait_for(socket_, false, std::chrono::milliseconds(watchdog).count())) {
      throw Error(name_ + " hangs");
    }
    std::array<char, 4096> letters{};
    const ssize_t size = ::read(socket_.get(), letters.data(), letters.size());
    if (size <= 0) return std::nullopt;
    heard_.append(letters.data(), static_cast<std::size_t>(size));
  }
  std::string line = heard_.substr(0, heard_.find('\n'));
  heard_.erase(0, line.size() + 1);
  return line;
}

std::string Actor::ask(const std::string& command) {
  tell(command);
  try {
    if (auto answer = hear()) return std::move(*answer);
  } catch (const Error& error) {
    throw Error(fmt::format("{} in `{}`", error.what(), command));
  }
  throw Error(fmt::format("{} died in `{}`, with wait status {}", name_, command, reap()));
}

void Actor::run(const std::string& commands) {
  std::istringstream list(commands);
  for (std::string command; std::getline(list >> std::ws, command, ';');) {
    const std::string answer = ask(command);
    if (answer != "ok")
      throw Error(fmt::format("{} answered `{}` with: {}", name_, command, answer));
  }
}

std::int64_t Actor::number(const std::string& command) {
  const std::string answer = ask(command);
  if (answer.empty() || answer.find_first_not_of("0123456789") != std::string::npos) {
    throw Error(fmt::format("{} answered `{}` with: {}", name_, command, answer));
  }
  return std::stoll(answer);
}

bool Actor::asleep() const {
  int unread = 0;
  ::ioctl(socket_.get(), TIOCOUTQ, &unread);
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid_)), status);
  return unread == 0 && status.find(") S ") != std::string::npos;
}

void Actor::kill() {
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  const int status = reap();
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << name_ << " had already ended";
}

void Actor::pause() {
  if (pid_ < 0) throw Error(name_ + " is dead");
  ::kill(pid_, SIGSTOP);
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT);
}

void Actor::resume() const {
  if (pid_ > 0) ::kill(pid_, SIGCONT);
}

bool Actor::dies_by_itself() {
  while (hear()) {
  }
  const int status = reap();
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

int Actor::reap() {
  int status = -1;
  if (pid_ > 0) ::waitpid(std::exchange(pid_, -1), &status, 0);
  return status;
}

Stage::Stage() : directory(std::filesystem::temp_directory_path() / "tailrace-crash-XXXXXX") {
  if (::mkdtemp(directory.data()) == nullptr) os::fail("cannot create " + directory);
}

Stage::~Stage() {
  std::error_code ignored;
  std::filesystem::remove_all(directory, ignored);
}

void join(Actor& sender, const std::string& channel, Actor& receiver) {
  receiver.run("pull " + channel);
  sender.run(fmt::format("push {0}; await {0} 1", channel));
  EXPECT_TRUE(eventually([&] { return receiver.number("senders " + channel) > 0; }));
}

testing::AssertionResult settles(Actor& actor, const std::string& command, std::int64_t wanted) {
  std::int64_t last = 0;
  if (eventually([&] { return (last = actor.number(command)) == wanted; })) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "`" << command << "` stays " << last << ", not " << wanted;
}

testing::AssertionResult reclaims_all_but(Actor& owner, std::int64_t pinned) {
  return settles(owner, "scribble", pool_blocks - pinned);
}

}  // namespace tailrace::crash

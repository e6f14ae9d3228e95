#include "os/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "os/socket.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

std::vector<std::string> environment_with(const char* variable, int value,
                                          std::vector<std::string> hidden) {
  const std::string prefix = fmt::format("{}=", variable);
  std::vector<std::string> entries{prefix + std::to_string(value)};
  hidden.push_back(prefix);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto hides = [&](const std::string& start) {
      return std::string_view(*entry).starts_with(start);
    };
    if (std::ranges::none_of(hidden, hides)) entries.emplace_back(*entry);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

bool Exit::own_fault() const noexcept {
  constexpr std::array faults{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
  return status != 0 || std::ranges::find(faults, signal) != faults.end();
}

std::string Exit::describe() const {
  if (unknown) return "has ended";
  if (signal == 0) return fmt::format("exited with status {}", status);
  const char* name = ::sigabbrev_np(signal);
  return name == nullptr ? fmt::format("was killed by signal {}", signal)
                         : fmt::format("was killed by SIG{}", name);
}

Process::Process(const std::string& program, std::vector<std::string> arguments,
                 const Fd& descriptor, const char* variable, const Surroundings& surroundings) {
  std::vector<std::string> entries =
      environment_with(variable, descriptor.get(), surroundings.hidden_variables);
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(entries);

  sigset_t all;
  sigset_t none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  // Duplicating a descriptor onto itself clears its close-on-exec flag, in the child alone.
  int failure = ::posix_spawn_file_actions_adddup2(&actions, descriptor.get(), descriptor.get());
  if (failure == 0 && !surroundings.keeps_input) {
    failure = ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  if (failure == 0 && surroundings.output) {
    failure =
        ::posix_spawn_file_actions_adddup2(&actions, surroundings.output.get(), STDOUT_FILENO);
  }
  if (failure == 0 && surroundings.errors) {
    failure =
        ::posix_spawn_file_actions_adddup2(&actions, surroundings.errors.get(), STDERR_FILENO);
  }
  if (failure == 0) {
    failure = ::posix_spawn(&id_, program.c_str(), &actions, &attributes, argv.data(), envp.data());
  }
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (failure != 0) throw SystemError("cannot start " + text::quoted(arguments.at(0)), failure);
}

Process::~Process() {
  if (exit_) return;
  kill();
  ::waitpid(id_, nullptr, 0);
}

void Process::kill() const noexcept {
  if (exit_) return;  // The id may be another process's by now.
  ::kill(-id_, SIGKILL);
  ::kill(id_, SIGKILL);  // It may have left its group.
}

bool Process::stopped() const noexcept {
  siginfo_t info{};
  return !exit_ && ::waitid(P_PID, id_, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid != 0;
}

std::optional<Exit> Process::poll_exit(bool with_group) noexcept {
  if (exit_) return exit_;
  siginfo_t info{};
  // Until the child is reaped, the id of its group cannot be reused.
  if (::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    // The id cannot be reused while any of the group is left.
    if (with_group) ::kill(-id_, SIGKILL);
    return exit_ = Exit{.unknown = true};
  }
  if (info.si_pid == 0) return {};
  const Exit exit =
      info.si_code == CLD_EXITED ? Exit{.status = info.si_status} : Exit{.signal = info.si_status};
  if (!exit.clean() || with_group) kill();
  ::waitpid(id_, nullptr, 0);
  return exit_ = exit;
}

int own_process_id() noexcept { return ::getpid(); }

void name_process(const std::string& name) noexcept { ::prctl(PR_SET_NAME, name.c_str()); }

Fd inherit_descriptor(int number) {
  return Fd::open([&] { return ::fcntl(number, F_SETFD, FD_CLOEXEC) == 0 ? number : -1; });
}

Fd inherit_socket(const std::string& value) {
  int number = -1;
  std::from_chars(value.data(), value.data() + value.size(), number);
  const Fd copy = duplicate(number);
  return copy && is_own_user(copy) ? inherit_descriptor(number) : Fd();
}

bool is_executable(const std::string& path) noexcept {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         ::access(path.c_str(), X_OK) == 0;
}

std::size_t count_sockets(int process) {
  namespace fs = std::filesystem;
  std::size_t count = 0;
  std::error_code error;
  for (fs::directory_iterator entry(fmt::format("/proc/{}/fd", process), error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code closed_meanwhile;
    if (fs::read_symlink(*entry, closed_meanwhile).native().starts_with("socket:")) ++count;
  }
  return count;
}

void raise_descriptor_limit() noexcept {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

std::size_t usable_cores() noexcept {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), HOST_NAME_MAX) != 0) return "localhost";
  return name.data();
}

}  // namespace tailrace::os

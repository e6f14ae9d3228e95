#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace tailrace::os {

/// How a process ended.
struct Exit {
  int status = 0;
  int signal = 0;        ///< Non-zero if a signal ended it.
  bool unknown = false;  ///< The application reaps its children itself, or ignores SIGCHLD.

  bool clean() const noexcept { return status == 0 && signal == 0 && !unknown; }
  /// Whether it failed by its own doing, rather than being killed from outside.
  bool own_fault() const noexcept;
  /// As in "was killed by SIGSEGV" or "exited with status 3".
  std::string describe() const;
};

/// What a child does not take from its parent.
struct Surroundings {
  Fd output{};  ///< Standard output, unless it is empty; and likewise standard error.
  Fd errors{};
  std::vector<std::string> hidden_variables{};  ///< How their names start.
  bool keeps_input = false;                     ///< It reads its parent's standard input.
};

/// A child in a process group of its own, so that a terminal's Ctrl-C does not reach it. It starts
/// with default signal handling, reads from /dev/null, and outlives a parent that is killed.
class Process {
 public:
  /// The child inherits `descriptor`, and finds its number in the environment's `variable`.
  Process(const std::string& program, std::vector<std::string> arguments, const Fd& descriptor,
          const char* variable, const Surroundings& surroundings = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills a child that is still there.
  ~Process();

  int id() const noexcept { return id_; }
  /// Whether a signal has stopped it. A debugger's stop is not seen.
  bool stopped() const noexcept;
  /// Sends SIGKILL to its group.
  void kill() const noexcept;
  /// Never waits. The rest of a failed child's group is killed: the child may have been a script
  /// around the real program. `with_group` asks for that however it ended.
  std::optional<Exit> poll_exit(bool with_group = false) noexcept;

 private:
  int id_ = 0;
  std::optional<Exit> exit_;
};

/// Runs this same program again, even if its file has since been replaced.
inline constexpr const char* own_program = "/proc/self/exe";

int own_process_id() noexcept;

/// Sets what `ps` and `top` call this process.
void name_process(const std::string& name) noexcept;

/// Takes a descriptor that the parent left open, and keeps it from our own children. The result is
/// empty if there is none of that number.
Fd inherit_descriptor(int number);
/// Likewise for the number in a variable's `value`. Empty unless it is a socket to this user.
Fd inherit_socket(const std::string& value);

/// Whether `path` is a regular file that we may execute.
bool is_executable(const std::string& path) noexcept;

/// How many sockets a process has open; 0 if that cannot be seen.
std::size_t count_sockets(int process);

/// Raises the soft limit on descriptors to the hard one, for children too.
void raise_descriptor_limit() noexcept;

/// The cores on which this process may run.
std::size_t usable_cores() noexcept;

std::string host_name();

}  // namespace tailrace::os

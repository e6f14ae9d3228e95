#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// What the driver asks of one run, from KEY=VALUE words on the command line.
class Job {
 public:
  Job(int argc, char** argv);

  /// Both throw if the key was not given.
  std::string text(std::string_view key) const;
  std::size_t number(std::string_view key) const;
  bool has(std::string_view key) const;
  bool is(std::string_view key, std::string_view value) const;

  /// Pins the calling thread to the role's entry of `cpus`, unless that is "any". Threads that a
  /// library has already started stay free to move.
  void pin(std::size_t role) const;

 private:
  std::vector<std::string> words_;
};

/// Hands the run's one reading to the driver.
void report(double reading);

[[noreturn]] void fail(const char* what);

inline void require(bool condition, const char* what) {
  if (!condition) [[unlikely]] {
    fail(what);
  }
}

/// The whole of a contender's main(): a failure is printed, and gives the exit status 1.
int run(int argc, char** argv, void (*contender)(const Job&));

/// One turn of a polling loop. Yielding is for when processes outnumber cores.
void relax(bool yield);

}  // namespace bench

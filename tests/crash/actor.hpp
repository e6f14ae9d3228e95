#pragma once

// Real processes for tests to command and to kill. Each is this program, started again, with one
// node. It takes a command on each line and answers with a line; actor_main.cpp has the commands.

#include <gmock/gmock.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>
#include <thread>
#include <vector>

#include "os/fd.hpp"

namespace tailrace::crash {

inline constexpr auto watchdog = std::chrono::seconds(10);

/// The size of the buffers that actors send unless told otherwise, and how many fill a pool.
inline constexpr std::int64_t block = 16384;
inline constexpr std::int64_t pool_blocks = 64;

struct ActorOptions {
  std::int64_t memory = pool_blocks * block;
  std::string kill_at{};                ///< NAME:N, as os::kill_point reads it.
  std::vector<std::string> launcher{};  ///< A command that runs the rest of its arguments.
};

/// Every wait throws once the watchdog's time has passed.
class Actor {
 public:
  Actor(const std::string& directory, std::string name, const ActorOptions& options = {});
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  /// One that still lives must leave in good order, which is when a sanitizer has its say.
  ~Actor();

  /// Does not wait, and does not mind if the actor is dead.
  void tell(const std::string& command);
  /// The next answer, or nothing if the actor has gone.
  std::optional<std::string> hear();
  std::string ask(const std::string& command);
  /// Commands parted by ';'. Throws unless each is answered with "ok".
  void run(const std::string& commands);
  std::int64_t number(const std::string& command);

  /// Whether it has read every command, and its main thread is blocked.
  bool asleep() const;

  void kill();
  void pause();
  void resume() const;
  /// Waits for an end that the test did not bring about. Returns whether it was by SIGKILL.
  bool dies_by_itself();

 private:
  int reap();

  std::string name_;
  pid_t pid_ = -1;
  os::Fd socket_;
  std::string heard_;
};

/// Gives each test a private directory for its domain.
class Stage : public testing::Test {
 protected:
  Stage();
  ~Stage() override;

  Actor start(std::string name, const ActorOptions& options = {}) const {
    return {directory, std::move(name), options};
  }

  std::string directory;
};

/// Opens a push channel between two actors, and waits until both ends have the link.
void join(Actor& sender, const std::string& channel, Actor& receiver);

/// Waits until the actor's answer to `command` is `wanted`.
testing::AssertionResult settles(Actor& actor, const std::string& command, std::int64_t wanted);

/// Waits until the owner can allocate all of its pool but `pinned` blocks, and no more. All the
/// while it overwrites whatever it gets.
testing::AssertionResult reclaims_all_but(Actor& owner, std::int64_t pinned);

template <class Condition>
bool eventually(Condition condition) {
  for (const Deadline deadline(watchdog); !condition();) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

/// Matches an actor's answer to a call that failed in this way.
inline auto fails_as(Status status, const std::string& words = "") {
  return testing::AllOf(testing::StartsWith(std::string(to_string(status)) + ": "),
                        testing::HasSubstr(words));
}

}  // namespace tailrace::crash

#pragma once

// What masters, workers, the replicas of a group and their supervisors say to each other. Between
// devices and supervisors each travels as a PackedNote.
//
//   master          the worker's parent          worker
//   Hire       ->   starts it; Briefing     ->   opens its door; serve()
//              <-   Ready                   <-   Ready
//   MasterDoor ->                           ->
//                   ... remote calls, on a group of the two ...
//   Dismissal  ->                           ->   serve() returns
//              <-   WorkerGone
//
// Every Hire is answered with one WorkerGone in the end, and nothing follows that.

#include <cstdint>
#include <string>
#include <tailrace/deadline.hpp>
#include <variant>
#include <vector>

#include "link/door.hpp"

namespace tailrace::detail {

/// Names one worker. It is random, but for a master's counting up.
using WorkerTicket = std::uint64_t;

/// Holds the number of the worker's end of its line.
inline constexpr const char* worker_line_variable = "TAILRACE_WORKER";

struct Hire {
  static constexpr std::uint32_t here = ~std::uint32_t{0};
  static constexpr std::uint32_t anywhere = here - 1;

  WorkerTicket ticket = 0;
  int number = 0;
  std::string name{};
  std::vector<std::string> command{};
  std::uint32_t host = here;
  Clock::duration start_timeout{};
  std::uint64_t master_host = 0;  ///< As in Reach.
  std::uint32_t device = 0;       ///< The master's. Its supervisor fills it in.
};

struct Briefing {
  WorkerTicket ticket = 0;
  int number = 0;
  std::string name{};
  std::string domain{};
  std::string directory{};  ///< Empty for the default.
  std::uint64_t master_host = 0;
  Reach reach{};
};

struct Ready {
  WorkerTicket ticket = 0;
  Door door{};
  std::string host{};
  int process = 0;
};

struct MasterDoor {
  WorkerTicket ticket = 0;
  Door door{};
};

struct WorkerDismissal {
  WorkerTicket ticket = 0;
  bool at_once = false;
};

/// As in WorkerEnd.
struct WorkerGone {
  WorkerTicket ticket = 0;
  std::string how{};
  int status = -1;
  int signal = 0;
  bool lost = false;  ///< With its host or its supervisor, and so through no fault of its task.
};

/// Whole lines that a worker has written.
struct WorkerOutput {
  std::string name{};
  bool to_errors = false;
  std::string lines{};
};

// For all the replicas of a device that has a group. Supervisors fill in whose they are.

struct RankDoor {
  std::uint32_t device = 0;
  std::uint32_t replica = 0;
  Door door{};
};

/// As in Directory::Listener.
struct RankEnd {
  std::uint32_t device = 0;
  std::uint32_t replica = 0;
  bool died = false;
  std::string how{};
};

using SideNote = std::variant<Hire, Briefing, Ready, MasterDoor, WorkerDismissal, WorkerGone,
                              WorkerOutput, RankDoor, RankEnd>;

std::string pack_note(const SideNote& note);
/// Throws Error if it is malformed.
SideNote unpack_note(std::string_view bytes);

/// 0 for a note that is about no one worker.
WorkerTicket ticket_of(const SideNote& note);

/// The answer to a Hire that started nothing.
inline WorkerGone refusal_of(const Hire& hire, const std::string& why) {
  return {hire.ticket, "could not be started: " + why};
}

}  // namespace tailrace::detail

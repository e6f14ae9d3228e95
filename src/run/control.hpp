#pragma once

// What the supervisors of a run say to each other, over the tree. The root decides, and broadcasts
// decrees; each host obeys them, restarts its own replicas, and reports. A run on one host is no
// different: its root is its only host.
//
// A decree with an `errand` is a question on the tree, and that is its number. A host answers once
// the replicas that it concerns have obeyed. To a Hold it gives their Counters::frames_reached: the
// highest, and the lowest above 0 of those that are still at work.

#include <variant>

#include "cluster/counters.hpp"
#include "run/run_state.hpp"

namespace tailrace::runner {

struct Topology;

// Decrees.

struct Proceed {
  Stage allowed = Stage::connecting;
  std::vector<Brief> briefs;
  std::string root_address{};
};

struct Departure {
  ReplicaId id;
  detail::Fate fate = detail::Fate::finished;
};

struct Departures {
  std::vector<Departure> list;
};

struct WindUp {
  Ending ending = Ending::draining;
};

struct PauseRun {
  std::uint64_t errand = 0;
  bool paused = false;
};

/// The running replicas are asked to take a value. If they do, KeepOption follows.
struct TryOption {
  std::uint64_t errand = 0;
  std::uint32_t device = 0;
  OptionChange change;
};

struct KeepOption {
  TryOption tried;
};

struct PutAside {
  std::uint32_t device = 0;
  detail::MessageId message;
};

/// A device gets a new replica on each of these hosts. Its senders hear of them only by Reshare.
struct Grow {
  std::uint32_t device = 0;
  std::vector<Rank> hosts;
};

/// The by-frame senders to a device start no new frame, and say which they have reached.
struct Hold {
  std::uint64_t errand = 0;
  std::uint32_t device = 0;
};

/// Changes who gets a device's messages, and ends any Hold.
struct Reshare {
  std::uint32_t device = 0;
  std::uint32_t admitted = 0;
  std::vector<std::uint32_t> retired{};
  std::vector<detail::FrameTable> tables{};
  std::uint32_t keep = 0;
};

/// Every host sends fresh Tallies.
struct Survey {
  std::uint64_t errand = 0;
  bool with_sockets = true;
};

/// A version of a persistent buffer, from detail::flatten(). With none, it only lets the hosts drop
/// their copies of the last.
struct Publish {
  std::string edition;
};

/// A step of a numbered run, for the devices of one Brief::depth.
struct TakeStep {
  static constexpr std::uint32_t every_depth = ~std::uint32_t{0};

  detail::RunStep step;
  std::uint32_t depth = every_depth;
};

struct Finish {
  int exit_status = 0;
};

using Decree =
    std::variant<Proceed, Departures, WindUp, PauseRun, TryOption, KeepOption, PutAside, Grow, Hold,
                 Reshare, Survey, Publish, Finish, detail::PackedNote, TakeStep>;

void apply(const Decree& decree, RunState& state);
/// Whether the decree's errand is for that replica.
bool concerns(const Decree& decree, ReplicaId id, const Topology& topology, const RunState& state);

// What `tailrace status` and `tailrace ctl` ask of any supervisor, and the root answers.

struct Request {
  enum Verb : std::uint8_t { status, pause, resume, stop, stop_now, set, scale, start, quit };

  Verb verb = status;
  std::string target{};  ///< A device, or for `set` one replica.
  std::string key{};
  detail::Setting setting{};
  std::uint32_t replicas = 0;
  std::uint64_t run = 0;  ///< 0 for the next.
};

struct Reply {
  std::uint64_t client = 0;
  int exit_status = 0;
  std::string text;
  std::string output{};  ///< For standard output.
};

// Reports.

/// What a replica is doing at one moment. From `credit` on, it is blocked.
enum class Activity : std::uint8_t {
  none,     ///< It is not running.
  stopped,  ///< By a signal.
  busy,
  idle,
  paced,
  resting,
  credit,
  memory,
  delivery,
  outside,
};

/// One replica's figures.
struct Tally {
  ReplicaId id;
  std::string state = "starting";  ///< As `tailrace status` and the report spell it.
  std::vector<std::uint64_t> counts{};
  detail::Usage usage{};
  int process = 0;            ///< 0 if it has none.
  std::uint64_t sockets = 0;  ///< 0 if they were not counted.
  std::uint32_t restarts = 0;
  std::uint64_t lost = 0;  ///< What it could not deliver, and what it held at its crashes.
  Activity activity = Activity::none;
  std::vector<std::vector<std::uint64_t>> channels{};  ///< ChannelCounters, by ChannelPlan::end.
  std::map<std::uint64_t, std::uint64_t> absences{};
};

struct Said {
  ReplicaId id;
  detail::Answer answer;
};

/// It will be started again.
struct Crashed {
  ReplicaId id;
  std::string text;
  std::vector<detail::MessageId> suspect{};  ///< At most one.
};

struct Ended {
  Tally tally;
  Stage stage = Stage::finished;
  bool streams_ended = false;
  bool bad_input = false;
  std::string text{};  ///< For the user, unless all has been said.
};

struct Tallies {
  std::vector<Tally> list;
};

/// Whole lines that a device has written.
struct Printed {
  ReplicaId id;
  bool to_errors = false;
  std::string lines;
};

struct Interrupted {
  bool again = false;
};

struct Asked {
  std::uint64_t client = 0;
  Request request;
};

/// A persistent buffer has changed on this host.
struct Offered {
  std::string name;
  std::uint64_t stamp = 0;
  std::string edition;
};

using Report = std::variant<Said, Crashed, Ended, Tallies, Printed, Interrupted, Asked, Offered,
                            detail::PackedNote>;

// Joining.

/// What all hosts take from the root's command line.
struct Charter {
  std::uint64_t run = 0;
  std::string domain;
  std::uint32_t hosts = 1;  ///< How many the run starts with.
  std::chrono::nanoseconds host_timeout{};
  std::string multicast{};  ///< Its group, if it is on.
};

/// How often a host reports its Tallies unasked, so that the root gets a few hundred a second.
inline std::chrono::seconds tally_interval(const Charter& charter) {
  return std::chrono::seconds(1 + charter.hosts / 250);
}

struct Application {
  std::string host_name;
  std::uint64_t host = 0;       ///< As in Reach.
  std::uint64_t directory = 0;  ///< Equal for those that share their persistent buffers.
  std::uint64_t topology = 0;   ///< Its fingerprint.
  std::string fault{};          ///< Why it cannot take part.
  Rank rank = 0;                ///< 0 if any will do.
  std::uint64_t token = 0;
  std::string port{};  ///< Where its children are to call, as in ":40123".
};

struct Welcome {
  std::string refusal{};
  Charter charter{};
  Rank rank = 0;
  std::vector<detail::Contact> ancestors{};
  std::uint64_t broadcasts_before = 0;
  RunState state{};
  std::string address{};         ///< Its own, as the root sees it. Empty on the root's host.
  bool keeps_persistent = true;  ///< It is the first with its directory.
};

/// For Decree, Report, Request, Reply, Application and Welcome. unpack() throws Error.
template <class Message>
std::string pack(const Message& message);
template <class Message>
Message unpack(std::string_view bytes);

}  // namespace tailrace::runner

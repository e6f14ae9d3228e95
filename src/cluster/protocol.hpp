#pragma once

// What a supervisor and one of its devices say to each other.
//
//   supervisor           device
//   Configure       ->   runs its constructor
//                   <-   Configured
//   Connect         ->   opens its ports, and runs on_connect()
//                   <-   Connected
//   Start           ->
//                   <-   Running
//                        ... data flows; then on_drain(), outputs close, on_stop() ...
//                   <-   Finished
//
// On a first start the supervisor waits for every device before it gives the next order; a
// restarted device goes through the steps alone. Failed may take the place of any answer. The other
// orders may come at any time after Configure, and are handled even while the device computes.
// When the line hangs up before Start the device ends at once; after it, the device drains.
//
// A device has no link at first. Its first message to a receiver has it send a Lookup, which makes
// that receiver open its door; see cluster/directory.hpp.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tailrace/channel.hpp>
#include <variant>
#include <vector>

#include "link/door.hpp"
#include "link/terms.hpp"

namespace tailrace::detail {

/// A supervisor and a device program must agree on this. It covers Counters too.
inline constexpr std::uint32_t line_version = 5;

/// An option's value as text: "true", "12", "0.5" or a string's own characters.
struct Setting {
  std::vector<std::string> values;  ///< One, unless it is a list.
  bool list = false;
};

/// "builder/0", or "store" for the first replica of a device that starts with no other.
inline std::string replica_name(const std::string& device, std::uint32_t initial_replicas,
                                std::uint32_t replica) {
  return initial_replicas == 1 && replica == 0 ? device : device + "/" + std::to_string(replica);
}

/// A channel, and the replicas at its other end.
struct ChannelPlan {
  std::string device;
  std::uint32_t initial_replicas = 1;
  std::uint32_t replicas = 1;  ///< All that there have been.
  std::size_t window = 0;
  Overflow overflow = Overflow::block;
  Filter filter{};
  std::uint32_t end = 0;  ///< Its place among this device's channels, in the topology's order.

  std::string name_of(std::uint32_t replica) const {
    return replica_name(device, initial_replicas, replica);
  }
};

/// An output port has at most one. An input port has one for each of its channels.
struct PortPlan {
  std::string port;
  std::string address;
  Pattern pattern = Pattern::push;
  bool at_least_once = false;
  std::vector<ChannelPlan> channels{};
  bool thinned = false;  ///< Inputs only: it, or one upstream, has a filter.

  // Outputs only, as in EndInfo.
  Compression compression{};
  Clock::duration idle_timeout{};
  Clock::duration takeover_patience{};
  bool balanced = false;  ///< The supervisor is to hear of a receiver that holds it up.
};

/// A message, known by its first part.
struct MessageId {
  std::uint32_t source = 0;
  std::uint64_t frame = 0;
  std::uint32_t index = 0;
  auto operator<=>(const MessageId&) const = default;
};

/// Everything that one replica needs to know.
struct Plan {
  std::string name;  ///< "builder/0", or "store" where there is one replica.
  std::uint32_t replica = 0;
  std::uint32_t replicas = 1;
  std::string domain;
  std::string base;  ///< The topology's directory, as an absolute path.
  std::size_t memory = 0;
  bool heap = false;
  bool spin = false;       ///< False when the host has fewer cores than devices.
  bool crowded = false;    ///< It has several times as many.
  bool restarted = false;  ///< An earlier process of this replica said Connected.
  /// A channel upstream is at-least-once, or a source there may be restarted.
  bool may_see_repeats = false;
  std::map<std::string, Setting> options;  ///< Tables are flattened to "source.offset".
  std::vector<PortPlan> inputs;
  std::vector<PortPlan> outputs;
  /// Not 0 in a cluster. Other hosts take over when this one is lost, so there the device must not
  /// outlive its supervisor.
  Clock::duration host_timeout{};
  bool numbered_runs = false;

  bool in_cluster() const noexcept { return host_timeout.count() != 0; }
  /// How many channels it has.
  std::size_t ends() const noexcept {
    std::size_t count = inputs.size();
    for (const PortPlan& port : outputs) count += port.channels.size();
    return count;
  }
};

/// What one `tailrace tap` wants of a port.
struct TapPlan {
  std::string port{};
  std::string address{};   ///< Where the tap receives. No other tap of the run ever has it.
  std::uint32_t slot = 0;  ///< Which of Counters::tap_missed is this tap's.
  Filter filter{};
  std::uint64_t count = 0;  ///< It wants no more samples than this.
  /// Unless samples are whole, each payload becomes its size, in 8 bytes, and then its first bytes.
  bool whole = false;
  std::uint32_t first_bytes = 0;
};

/// What a recording says of its run.
struct RunInfo {
  std::uint64_t number = 0;      ///< 0 unless runs are numbered.
  std::uint64_t started_ns = 0;  ///< Since 1970, by the root's clock.
  std::string changes{};         ///< What `tailrace ctl set` had changed by then, a line each.
};

// Orders.

/// Comes with the descriptor of the replica's CounterPage.
struct Configure {
  Plan plan;
};
struct Connect {
  Reach reach{};
  bool follows_stalls = false;  ///< It builds or orders frames, or feeds a device that does.
  /// The ranks of the hosts of the replicas that its device started with.
  std::vector<std::uint32_t> fellow_hosts{};
  bool first_life = true;
  RunInfo run{};           ///< Unless runs are numbered.
  std::string topology{};  ///< Its text, for a device that records it.
};
struct Start {
  /// For a device that builds frames: what the nearest announcing devices upstream of the port
  /// "in" announced, in rising order.
  std::vector<std::uint32_t> sources;
  /// By leaving one of its senders unread, the device may hold back another.
  bool in_diamond = false;
  std::vector<std::string> ports_to_builders{};  ///< The outputs that notices are to go down.
};
/// A source stops producing. Other devices end when their inputs do, and ignore this.
struct Drain {};
/// A replica at the other end of a channel has ended, and will not be started again.
struct PeerGone {
  std::string name;
  Fate fate = Fate::finished;
};
/// This message keeps crashing the device. When it comes again it is acknowledged unhandled.
struct SetAside {
  MessageId message;
};
struct AskUsage {};
/// All the taps that the replica is to serve from now on.
struct SetTaps {
  std::vector<TapPlan> taps;
};

/// A source stops calling produce(), or goes on. It answers with Obeyed.
struct Pause {
  std::uint64_t errand = 0;
  bool paused = false;
};

/// Answered with Obeyed, once the device's own thread has taken or refused the value.
struct SetOption {
  std::uint64_t errand = 0;
  std::string key;
  Setting setting;
};

/// A device at the other end of a channel has now had this many replicas.
struct Resize {
  std::string device;
  std::uint32_t replicas = 0;
};

/// These replicas of a device downstream get nothing new, and then the end of their streams.
struct Retire {
  std::vector<std::string> names;
};

/// Until ShareFrames, that device gets no frame from Counters::frames_reached on. Answered with
/// Obeyed.
struct HoldFrames {
  std::uint64_t errand = 0;
  std::string device;
};

/// As FrameMap::share().
struct ShareFrames {
  std::string device;
  std::vector<FrameTable> tables;
  std::uint32_t keep = 0;
};

/// The steps of a numbered run. Each is answered when it has been taken, and may be ordered again.
enum class RunStage : std::uint8_t {
  none,    ///< Between runs.
  start,   ///< on_run_start().
  go,      ///< The sources produce.
  halt,    ///< They stop.
  drain,   ///< Open frames are closed, on_run_drain() is called, and all that was sent is taken.
  settle,  ///< All of it is acknowledged, so that no crash can repeat it.
  close,   ///< on_run_stop().
};

/// Answered with Obeyed, unless the errand is 0.
struct RunStep {
  std::uint64_t errand = 0;
  RunStage stage = RunStage::none;
  RunInfo run{};
};

/// Somebody wants to call. Answered with DoorOpened.
struct OpenDoor {};

struct Found {
  std::string name;
  Door door;
};

/// A peer that was looked up or summoned is being restarted.
struct Away {
  std::string name;
};

/// That receiver needs a link, though there may be nothing to send it.
struct Summoned {
  std::string name;
};

/// Goes either way, and holds one of workers/notes.hpp.
struct PackedNote {
  std::string bytes;
};

using Order = std::variant<Configure, Connect, Start, Drain, PeerGone, SetAside, AskUsage, SetTaps,
                           Pause, SetOption, Resize, Retire, HoldFrames, ShareFrames, OpenDoor,
                           Found, Away, Summoned, PackedNote, RunStep>;

// Answers.

/// What a device's constructor declared.
struct Configured {
  std::vector<std::string> keys;  ///< Every option that it asked for, whether set or not.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool produces = false;
  bool builds_frames = false;
  bool needs_sources = false;  ///< It builds frames, and has no list of sources of its own.
  bool orders_frames = false;
};
struct Connected {
  bool announced = false;
  std::vector<std::uint32_t> sources;
  std::uint64_t last_run = 0;  ///< The highest number that it has a recording of.
};
struct Running {};
struct Finished {};
/// The device is about to exit. After an InputError from produce() it first ends its streams in
/// the ordinary way, so that what came before is kept, and says `drained`.
struct Failed {
  std::string text;
  std::string key;  ///< The option at fault, if one is. It may be absent from the topology.
  bool bad_input = false;
  bool drained = false;
};
/// A sender's share of a channel.
struct ChannelUsage {
  std::uint64_t queued = 0;  ///< Messages that no receiver has taken yet.
  std::uint64_t bytes_lent = 0;
};
struct Usage {
  std::uint64_t bytes_held = 0;  ///< Of its own pool, and borrowed.
  std::uint64_t bytes_lent = 0;
  std::map<std::uint32_t, ChannelUsage> channels{};  ///< By ChannelPlan::end.
};
/// Something that the user should hear of at once, though the device goes on.
struct Warning {
  std::string text;
};

struct Obeyed {
  std::uint64_t errand = 0;
  std::string refusal{};
};

/// One receiver of a by-frame channel has kept the device waiting for most of a while.
struct HeldUp {
  std::string device;
  std::uint32_t replica = 0;
};

/// A source has nothing more to produce in this numbered run.
struct RanOut {
  std::uint64_t run = 0;
};

struct DoorOpened {
  Door door;
};

/// Answered with Found, sooner or later.
struct Lookup {
  std::string name;
  std::uint64_t stale = 0;  ///< The id of a door that has missed a call.
};

struct Summon {
  std::vector<std::string> senders;
};

using Answer = std::variant<Configured, Connected, Running, Finished, Failed, Usage, Warning,
                            Obeyed, HeldUp, DoorOpened, Lookup, Summon, PackedNote, RanOut>;

}  // namespace tailrace::detail

#pragma once

// What a supervisor and one of its devices say to each other.
//
//   supervisor           device
//   Configure       ->   runs its constructor
//                   <-   Configured
//   Connect         ->   opens its ports, and runs on_connect()
//                   <-   Connected
//   Start           ->   waits for a link to each receiver that has not gone
//                   <-   Running
//                        ... data flows; then on_drain(), outputs close, on_stop() ...
//                   <-   Finished
//
// On a first start the supervisor waits for every device before it gives the next order; a
// restarted device goes through the steps alone. Failed may take the place of any answer. The other
// orders may come at any time after Configure, and are handled even while the device computes.
// When the line hangs up before Start the device ends at once; after it, the device drains.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tailrace/channel.hpp>
#include <variant>
#include <vector>

#include "link/terms.hpp"

namespace tailrace::detail {

/// A supervisor and a device program must agree on this. It covers Counters too.
inline constexpr std::uint32_t line_version = 2;

/// An option's value as text: "true", "12", "0.5" or a string's own characters.
struct Setting {
  std::vector<std::string> values;  ///< One, unless it is a list.
  bool list = false;
};

/// One end of a channel. An output port has at most one; an input port has one for each channel.
struct PortPlan {
  std::string port;
  std::string address;
  Pattern pattern = Pattern::push;
  bool at_least_once = false;
  std::size_t window = 0;               ///< Inputs only: each states its own link's credit.
  Overflow overflow = Overflow::block;  ///< Inputs only.
  /// The replicas at the other end, by name. For a by-frame output, in order of their index.
  std::vector<std::string> peers;
  Filter filter{};                          ///< Inputs only.
  bool thinned = false;                     ///< Inputs only: it, or one upstream, has a filter.
  std::map<std::string, Filter> filters{};  ///< Outputs only: of the peers that have one.
  Compression compression{};                ///< Outputs only.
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
  bool restarted = false;  ///< An earlier process of this replica said Connected.
  /// A channel upstream is at-least-once, or a source there may be restarted.
  bool may_see_repeats = false;
  std::map<std::string, Setting> options;  ///< Tables are flattened to "source.offset".
  std::vector<PortPlan> inputs;
  std::vector<PortPlan> outputs;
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

// Orders.

/// Comes with the descriptor of the replica's CounterPage.
struct Configure {
  Plan plan;
};
struct Connect {};
struct Start {
  /// What the nearest announcing devices upstream of the port "in" announced, in rising order.
  std::vector<std::uint32_t> sources;
  /// By leaving one of its senders unread, the device may hold back another.
  bool in_diamond = false;
};
/// A source stops producing. Other devices end when their inputs do, and ignore this.
struct Drain {};
/// A replica at the other end of a channel has ended, and will not be started again.
struct PeerGone {
  std::string name;
  bool finished = false;  ///< It said Finished, so it had all that was meant for it.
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

using Order = std::variant<Configure, Connect, Start, Drain, PeerGone, SetAside, AskUsage, SetTaps>;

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
struct Usage {
  std::uint64_t bytes_held = 0;  ///< Of its own pool, and borrowed.
  std::uint64_t bytes_lent = 0;
};
/// Something that the user should hear of at once, though the device goes on.
struct Warning {
  std::string text;
};

using Answer = std::variant<Configured, Connected, Running, Finished, Failed, Usage, Warning>;

}  // namespace tailrace::detail

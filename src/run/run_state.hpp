#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cluster/protocol.hpp"
#include "cluster/wires.hpp"

namespace tailrace::runner {

using detail::Rank;

/// In the order of a life. A restart goes back to `waiting`.
enum class Stage : std::uint8_t {
  waiting,
  configuring,
  configured,
  connecting,
  connected,
  starting,
  running,
  finished,
  failed,
  stopped,  ///< Ended by the supervisor, through no fault of its own.
  lost,     ///< With its host.
};

/// The ways to end a run before its streams do, from the gentlest.
enum class Ending : std::uint8_t {
  none,
  draining,   ///< The sources stop, and the rest finish what is under way.
  cancelled,  ///< No data has flowed, and the devices are told to go.
  stopped,    ///< They are killed.
};

/// As `tailrace status` spells it.
inline const char* name_of(detail::RunStage stage) {
  if (stage == detail::RunStage::none) return "stopped";
  if (stage == detail::RunStage::start) return "starting";
  return stage == detail::RunStage::go ? "running" : "stopping";
}

struct ReplicaId {
  std::uint32_t device = 0;  ///< An index into Topology::devices.
  std::uint32_t replica = 0;

  auto operator<=>(const ReplicaId&) const = default;
};

struct OptionChange {
  static constexpr std::uint32_t every_replica = ~std::uint32_t{0};

  std::uint32_t replica = every_replica;
  std::string key;
  detail::Setting setting;

  bool is_for(std::uint32_t index) const { return replica == every_replica || replica == index; }
};

/// What start-up has found out about a device.
struct Brief {
  bool produces = false;
  bool follows_stalls = false;  ///< As in Connect.
  detail::Start start{};
  std::uint32_t depth = 0;  ///< The most channels by which data reaches it.
};

struct DeviceState {
  /// Of each replica that there has been. No index is used twice.
  std::vector<Rank> hosts{};
  std::uint32_t admitted = 0;  ///< Its senders know of the first so many.
  std::vector<std::uint32_t> retired{};
  std::map<std::uint32_t, detail::Fate> gone{};
  Brief brief{};
  std::vector<OptionChange> options{};  ///< In the order that they were made.
  std::vector<detail::MessageId> set_aside{};
  /// As in ShareFrames, for the by-frame channels that lead to it.
  std::vector<detail::FrameTable> tables{};
  std::uint32_t tables_kept = 0;
  bool frames_held = false;
};

/// All that the root has decreed. Every host has a copy, from which a replica's plan and standing
/// orders are made afresh for each of its lives, and a host that joins late is given one.
struct RunState {
  std::vector<DeviceState> devices;
  Stage allowed = Stage::configuring;  ///< How far a replica may go.
  /// Where other hosts reach the root's host. Empty if no link can have to cross a network.
  std::string root_address{};
  bool paused = false;
  Ending ending = Ending::none;
  /// The latest numbered run, or else the only one.
  detail::RunInfo run{};
  detail::RunStage run_stage = detail::RunStage::none;

  bool configured() const noexcept { return allowed >= Stage::connecting; }
  /// Whether data may be flowing.
  bool started() const noexcept { return allowed == Stage::starting; }
  /// Whether the devices are being ended, so that their deaths are no news.
  bool dismissing() const noexcept { return ending >= Ending::cancelled; }
};

}  // namespace tailrace::runner

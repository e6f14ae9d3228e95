#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "run/document.hpp"

namespace tailrace::stock {
struct Entry;
}  // namespace tailrace::stock

namespace tailrace::runner {

inline constexpr std::uint32_t replica_limit = 1024;
inline constexpr std::size_t device_limit = 4096;
inline constexpr std::size_t channel_limit = 8192;

struct DeviceSpec {
  Table table;                          ///< As written, with the runner's own keys.
  const stock::Entry* stock = nullptr;  ///< Null for a `command`, and for an unknown type.
  std::string program;                  ///< Where the command's first word was found.
  std::string program_fault;            ///< Or why it was not, where that is no mistake yet.
  std::vector<std::string> command;
  std::uint32_t replicas = 1;
  std::size_t memory = std::size_t{1} << 30U;
  bool restart = false;
  std::uint32_t max_restarts = 10;
  std::uint32_t max_tries = 3;
  std::chrono::nanoseconds start_timeout = std::chrono::seconds(60);
  std::vector<std::uint32_t> hosts;
  std::vector<std::uint32_t> cores, numa;
  std::map<std::string, detail::Setting> options;

  /// Indices into Topology::channels, in rising order: all its own, by ChannelPlan::end; and the
  /// same by direction.
  std::vector<std::size_t> ends, inputs, outputs;

  // What follows from all that is upstream of it.
  std::uint32_t depth = 0;       ///< The most channels by which data reaches it.
  bool may_see_repeats = false;  ///< As in detail::Plan.
  bool behind_filter = false;

  const std::string& name() const noexcept { return table.name; }
  /// Whether it is a stock device of that type.
  bool is(std::string_view type) const noexcept;
  /// Its `path`, if it is a stock device with one; or "".
  std::string path() const;
  bool reads_standard_input() const { return path() == "-" && !is("file-sink"); }
  bool writes_standard_output() const { return path() == "-" && is("file-sink"); }
  std::string replica_name(std::uint32_t replica) const;
};

struct Endpoint {
  std::size_t device = 0;  ///< An index into Topology::devices.
  std::string port;
  Place place;

  bool same_port(const Endpoint& other) const {
    return device == other.device && port == other.port;
  }
};

/// From one port to one port: a [[channel]] with a list of receivers makes several.
struct ChannelSpec {
  Endpoint from;
  Endpoint to;
  detail::Pattern pattern = detail::Pattern::push;
  bool at_least_once = false;
  std::size_t window = std::size_t{16} << 20U;
  Overflow overflow = Overflow::block;
  Filter filter{};
  Compression compression{};
  std::chrono::nanoseconds idle_timeout = std::chrono::seconds(10);
  bool balance = true;

  bool has_filter() const;
};

using ChannelList = std::vector<std::reference_wrapper<const ChannelSpec>>;
/// A flag for each device of a topology.
using DeviceSet = std::vector<bool>;

/// Its channels form no cycle.
struct Topology {
  std::string path;  ///< As the user gave it.
  std::string base;  ///< Its directory, as an absolute path.
  std::vector<DeviceSpec> devices;
  std::vector<ChannelSpec> channels;
  /// False if a mistake made us leave a channel out. What seems unconnected is then not reported.
  bool all_channels_read = true;
  bool stock_checked = false;     ///< The constructors of its stock devices have been tried.
  std::uint64_t fingerprint = 0;  ///< Of all its keys and values.
  std::string text;               ///< As in Document.
  bool numbered_runs = false;
  std::uint32_t first_run = 1;

  /// These keep the indices, so they are the only way to add either.
  void add(DeviceSpec device);
  void add(ChannelSpec channel);

  std::optional<std::size_t> find(const std::string& name) const;
  /// Says that there is no such device, and which may have been meant.
  std::string describe_unknown(const std::string& name) const;
  /// As in "readout.out".
  std::string name_of(const Endpoint& endpoint) const;

  /// Whether no channel leads to it.
  bool is_source(std::size_t device) const { return devices[device].inputs.empty(); }
  /// Its channels, in the topology's order.
  ChannelList inputs_of(std::size_t device) const { return listed(devices[device].inputs); }
  ChannelList outputs_of(std::size_t device) const { return listed(devices[device].outputs); }
  /// Those from which data flows to any of these, through one channel or more.
  DeviceSet upstream_of(const DeviceSet& these) const;
  DeviceSet downstream_of(std::size_t device) const;
  /// The devices at the other ends of its channels.
  std::set<std::uint32_t> senders_of(std::size_t device) const;
  std::set<std::uint32_t> receivers_of(std::size_t device) const;

 private:
  ChannelList listed(const std::vector<std::size_t>& indices) const;

  std::map<std::string, std::size_t> by_name_;
};

/// The keys of a device's table that the runner reads. The rest are the device's options.
const std::vector<std::string>& runner_keys();

/// Reads a topology and checks all that can be known without starting anything. The result may be
/// run only if there are no mistakes. Throws InputError if the file cannot be read. With `partial`,
/// programs and stock devices are left to the hosts that run them, which may have other files.
Topology load_topology(const std::string& path, const std::vector<std::string>& overrides,
                       bool partial, Mistakes& mistakes);

}  // namespace tailrace::runner

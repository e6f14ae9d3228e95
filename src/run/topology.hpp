#pragma once

#include <chrono>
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
};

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

  /// For each device, whether data flows from it to this one, through one channel or more.
  std::vector<bool> upstream_of(std::size_t device) const {
    return reached(device, &ChannelSpec::to, &ChannelSpec::from);
  }
  std::vector<bool> downstream_of(std::size_t device) const {
    return reached(device, &ChannelSpec::from, &ChannelSpec::to);
  }
  bool feeds(std::size_t upstream, std::size_t downstream) const {
    return downstream_of(upstream)[downstream];
  }
  /// The devices at the other ends of its channels.
  std::set<std::uint32_t> senders_of(std::size_t device) const;
  std::set<std::uint32_t> receivers_of(std::size_t device) const;
  /// The indices of the channels to and from it. Their places in this list are ChannelPlan::end.
  std::vector<std::size_t> channels_of(std::size_t device) const;

 private:
  std::vector<bool> reached(std::size_t start, Endpoint ChannelSpec::* near,
                            Endpoint ChannelSpec::* far) const;
};

/// The keys of a device's table that the runner reads. The rest are the device's options.
const std::vector<std::string>& runner_keys();

/// Reads a topology and checks all that can be known without starting anything. The result may be
/// run only if there are no mistakes. Throws InputError if the file cannot be read. With `partial`,
/// programs and stock devices are left to the hosts that run them, which may have other files.
Topology load_topology(const std::string& path, const std::vector<std::string>& overrides,
                       bool partial, Mistakes& mistakes);

}  // namespace tailrace::runner

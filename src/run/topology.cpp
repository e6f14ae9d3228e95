#include "run/topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "message/sieve.hpp"
#include "os/identity.hpp"
#include "os/process.hpp"
#include "os/text.hpp"
#include "run/channels.hpp"
#include "run/dropping.hpp"
#include "run/file_use.hpp"
#include "run/run_options.hpp"
#include "run/table_reader.hpp"
#include "run/validation.hpp"
#include "stock/catalogue.hpp"

namespace tailrace::runner {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> programs_in(const fs::path& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (os::is_executable(entry->path())) names.push_back(entry->path().filename());
  }
  return names;
}

/// Throws InputError.
std::string find_program(const std::string& word, const fs::path& base) {
  if (word.find('/') != std::string::npos) {
    const fs::path path = base / (word.starts_with("./") ? word.substr(2) : word);
    if (os::is_executable(path)) return path;
    std::error_code error;
    if (fs::exists(path, error)) {
      throw InputError(text::quoted(path.native()) + " is not an executable file");
    }
    const std::string near =
        text::nearest(path.filename().native(), programs_in(path.parent_path()));
    throw InputError("there is no program " + text::quoted(path.native()) +
                     (near.empty() ? "" : "; did you mean " + text::quoted(near) + "?"));
  }
  const std::string search = os::environment("PATH");
  for (std::size_t at = 0; at < search.size();) {
    const std::size_t end = std::min(search.find(':', at), search.size());
    const fs::path path = fs::path(search.substr(at, end - at)) / word;
    if (os::is_executable(path)) return path;
    at = end + 1;
  }
  throw InputError(
      "there is no program " + text::quoted(word) + " in PATH" +
      (os::is_executable(base / word) ? "; did you mean " + text::quoted("./" + word) + "?" : ""));
}

void report_missing_kind(const Table& table, Mistakes& mistakes) {
  for (const auto& [key, value] : table.values) {
    const std::string meant = text::nearest(key, {"type", "command"});
    if (meant.empty() || key.find('.') != std::string::npos) continue;
    return mistakes.add(value.place,
                        "unknown key " + text::quoted(key) + text::suggestion(key, {meant}));
  }
  mistakes.add(table.place, "device " + text::quoted(table.name) +
                                " needs a 'type', for a stock device, or a 'command'");
}

void read_kind(DeviceSpec& device, const std::string& base, bool partial, Mistakes& mistakes) {
  const TableReader reader(device.table, mistakes);
  if (reader.has("type") && reader.has("command")) {
    reader.reject("command", "a device has a 'type' or a 'command', not both");
  } else if (reader.has("type")) {
    const std::span<const stock::Entry> catalogue = stock::catalogue();
    std::vector<std::string> types;
    for (const stock::Entry& entry : catalogue) types.emplace_back(entry.name);
    if (const auto index = reader.choice("type", types)) device.stock = &catalogue[*index];
  } else if (reader.has("command")) {
    device.command = reader.list("command");
    try {
      if (!device.command.empty()) device.program = find_program(device.command[0], base);
    } catch (const InputError& error) {
      const bool spaced = device.command[0].find(' ') != std::string::npos;
      device.program_fault =
          std::string(error.what()) +
          (spaced ? R"(; give arguments as a list, as in ["./mine", "-v"])" : "");
      if (!partial) reader.reject("command", device.program_fault);
    }
  } else {
    report_missing_kind(device.table, mistakes);
  }
}

DeviceSpec read_device(Table table, const std::string& base, bool partial, Mistakes& mistakes) {
  constexpr std::uint32_t most = std::numeric_limits<std::uint32_t>::max();
  constexpr std::uint32_t most_cores = 65535;
  DeviceSpec device;
  device.table = std::move(table);
  check_name("device", device.name(), device.table.place, mistakes);
  read_kind(device, base, partial, mistakes);

  const TableReader reader(device.table, mistakes);
  device.replicas = reader.count("replicas", 1, replica_limit).value_or(device.replicas);
  device.memory = reader.size("memory").value_or(device.memory);
  device.restart = reader.choice("restart", {"never", "on-failure"}) == 1U;
  device.max_restarts = reader.count("max_restarts", 0, most).value_or(device.max_restarts);
  device.max_tries = reader.count("max_tries", 1, most).value_or(device.max_tries);
  device.start_timeout = reader.duration("start_timeout").value_or(device.start_timeout);
  device.hosts = reader.counts("hosts", host_limit - 1);
  device.cores = reader.counts("pin.cores", most_cores);
  device.numa = reader.counts("pin.numa", most_cores);
  for (const auto& [key, value] : device.table.values) {
    if (std::ranges::count(runner_keys(), key) == 0) device.options[key] = value.setting;
  }
  return device;
}

void read_runs(const std::optional<Table>& table, Topology& topology, Mistakes& mistakes) {
  topology.numbered_runs =
      table || std::ranges::any_of(topology.devices, [](const DeviceSpec& device) {
        return device.is("file-sink") && device.path().find("{run}") != std::string::npos;
      });
  if (!table) return;
  const std::uint32_t most = std::numeric_limits<std::uint32_t>::max();
  topology.first_run = TableReader(*table, mistakes).count("first", 1, most).value_or(1);
  for (const auto& [key, value] : table->values) {
    if (key == "first") continue;
    mistakes.add(value.place, "unknown key " + text::quoted(key) + " in [runs]" +
                                  text::suggestion(key, {"first"}));
  }
}

/// Takes each device after all that send to it.
void trace_flow(Topology& topology) {
  std::vector<std::size_t> inputs_left, ready;
  for (const DeviceSpec& device : topology.devices) {
    if (device.inputs.empty()) ready.push_back(inputs_left.size());
    inputs_left.push_back(device.inputs.size());
  }
  while (!ready.empty()) {
    const DeviceSpec& sender = topology.devices[ready.back()];
    ready.pop_back();
    // A restarted source starts again with the last frame that it had begun.
    const bool repeats = sender.inputs.empty() ? sender.restart : sender.may_see_repeats;
    for (const std::size_t index : sender.outputs) {
      const ChannelSpec& channel = topology.channels[index];
      DeviceSpec& receiver = topology.devices[channel.to.device];
      receiver.depth = std::max(receiver.depth, sender.depth + 1);
      receiver.may_see_repeats |= repeats || channel.at_least_once;
      receiver.behind_filter |= sender.behind_filter || channel.has_filter();
      if (--inputs_left[channel.to.device] == 0) ready.push_back(channel.to.device);
    }
  }
}

/// The devices at the `far` ends of the `ways` of those that are `open`, and so on from them.
DeviceSet reached(const Topology& topology, std::vector<std::size_t> open,
                  std::vector<std::size_t> DeviceSpec::* ways, Endpoint ChannelSpec::* far) {
  DeviceSet found(topology.devices.size());
  while (!open.empty()) {
    const DeviceSpec& device = topology.devices[open.back()];
    open.pop_back();
    for (const std::size_t channel : device.*ways) {
      const std::size_t other = (topology.channels[channel].*far).device;
      if (found[other]) continue;
      found[other] = true;
      open.push_back(other);
    }
  }
  return found;
}

}  // namespace

const std::vector<std::string>& runner_keys() {
  static const std::vector<std::string> keys{
      "type",      "command",       "replicas", "memory",    "restart", "max_restarts",
      "max_tries", "start_timeout", "hosts",    "pin.cores", "pin.numa"};
  return keys;
}

bool DeviceSpec::is(std::string_view type) const noexcept {
  return stock != nullptr && stock->name == type;
}

std::string DeviceSpec::path() const {
  const auto found = options.find("path");
  return stock == nullptr || found == options.end() || found->second.list
             ? ""
             : found->second.values.front();
}

std::string DeviceSpec::replica_name(std::uint32_t replica) const {
  return detail::replica_name(name(), replicas, replica);
}

bool ChannelSpec::has_filter() const { return !detail::Sieve(filter).passes_all(); }

void Topology::add(DeviceSpec device) {
  by_name_.emplace(device.name(), devices.size());
  devices.push_back(std::move(device));
}

void Topology::add(ChannelSpec channel) {
  DeviceSpec& sender = devices[channel.from.device];
  DeviceSpec& receiver = devices[channel.to.device];
  for (auto* const list : {&sender.ends, &sender.outputs, &receiver.ends, &receiver.inputs})
    list->push_back(channels.size());
  channels.push_back(std::move(channel));
}

std::optional<std::size_t> Topology::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return std::nullopt;
  return found->second;
}

std::string Topology::describe_unknown(const std::string& name) const {
  std::vector<std::string> names(devices.size());
  std::ranges::transform(devices, names.begin(), &DeviceSpec::name);
  return "unknown device " + text::quoted(name) + text::suggestion(name, names);
}

std::string Topology::name_of(const Endpoint& endpoint) const {
  return devices[endpoint.device].name() + "." + endpoint.port;
}

ChannelList Topology::listed(const std::vector<std::size_t>& indices) const {
  ChannelList list;
  list.reserve(indices.size());
  for (const std::size_t index : indices) list.emplace_back(channels[index]);
  return list;
}

DeviceSet Topology::upstream_of(const DeviceSet& these) const {
  std::vector<std::size_t> starts;
  for (std::size_t device = 0; device < these.size(); ++device) {
    if (these[device]) starts.push_back(device);
  }
  return reached(*this, std::move(starts), &DeviceSpec::inputs, &ChannelSpec::from);
}

DeviceSet Topology::downstream_of(std::size_t device) const {
  return reached(*this, {device}, &DeviceSpec::outputs, &ChannelSpec::to);
}

std::set<std::uint32_t> Topology::senders_of(std::size_t device) const {
  std::set<std::uint32_t> found;
  for (const ChannelSpec& channel : inputs_of(device))
    found.insert(static_cast<std::uint32_t>(channel.from.device));
  return found;
}

std::set<std::uint32_t> Topology::receivers_of(std::size_t device) const {
  std::set<std::uint32_t> found;
  for (const ChannelSpec& channel : outputs_of(device))
    found.insert(static_cast<std::uint32_t>(channel.to.device));
  return found;
}

Topology load_topology(const std::string& path, const std::vector<std::string>& overrides,
                       bool partial, Mistakes& mistakes) {
  Topology topology;
  topology.path = path;
  std::optional<Document> document = read_document(path, overrides, mistakes);
  if (!document) return topology;
  topology.base = fs::canonical(fs::absolute(path).parent_path());
  if (document->devices.empty()) {
    if (!mistakes.any()) {
      mistakes.add({path + ":1", 1}, "there is no device; add a table such as [device.readout]");
    }
    return topology;
  }
  if (document->devices.size() > device_limit) {
    mistakes.add(document->devices[device_limit].place,
                 fmt::format("a topology has at most {} devices; give alike ones as one, with "
                             "'replicas'",
                             device_limit));
    return topology;
  }
  topology.fingerprint = document->fingerprint();
  topology.all_channels_read = !document->channels.empty() || !mistakes.any();
  for (Table& table : document->devices) {
    topology.add(read_device(std::move(table), topology.base, partial, mistakes));
  }
  for (const Table& table : document->channels) {
    read_channel(table, topology, mistakes);
    if (topology.channels.size() <= channel_limit) continue;
    mistakes.add(table.place, fmt::format("a topology has at most {} channels", channel_limit));
    return topology;
  }
  trace_flow(topology);
  topology.text = std::move(document->text);
  read_runs(document->runs, topology, mistakes);
  topology.stock_checked = !partial;
  if (!partial) check_stock_devices(topology, mistakes);
  check_files(topology, mistakes);
  check_dropping(topology, guess_builders(topology), mistakes);
  return topology;
}

}  // namespace tailrace::runner

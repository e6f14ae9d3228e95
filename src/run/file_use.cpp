#include "run/file_use.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <set>

#include "formats/path_pattern.hpp"
#include "os/file.hpp"
#include "os/text.hpp"

namespace tailrace::runner {
namespace {

namespace fs = std::filesystem;

/// What a stock device's `path` names: a file for each replica, and all that match a pattern.
std::set<fs::path> files_of(const Topology& topology, const DeviceSpec& device) {
  using formats::PathPattern;
  if (device.path().empty() || device.path() == "-") return {};
  const PathPattern pattern(fs::path(topology.base) / device.path());
  std::set<fs::path> files;
  if (!device.is("file-sink")) {
    for (const std::string& path : pattern.expand()) files.insert(path);
    files.insert(pattern.text());
    return files;
  }
  for (std::uint32_t replica = 0; replica < device.replicas; ++replica) {
    files.insert(pattern.with(PathPattern::replica, replica).text());
  }
  // Otherwise those that exist are left alone.
  if (device.options.contains("overwrite")) {
    for (const PathPattern::Match& match : pattern.find()) files.insert(match.path);
  }
  return files;
}

/// Special files such as /dev/null may be shared.
bool same_regular_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::exists(a, error)) return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const fs::path full = fs::weakly_canonical(a, error);
  return !error && full == fs::weakly_canonical(b, error);
}

/// Answers as same_regular_file() does, without comparing each new file with every other.
class FileUsers {
 public:
  explicit FileUsers(const Topology& topology) {
    for (std::size_t device = 0; device < topology.devices.size(); ++device) {
      for (const fs::path& file : files_of(topology, topology.devices[device])) {
        std::error_code error;
        by_path_[fs::weakly_canonical(file, error)].insert(device);
        if (fs::is_regular_file(file, error)) existing_[file].insert(device);
      }
    }
  }

  std::set<std::size_t> of(const fs::path& file) const {
    std::error_code error;
    std::set<std::size_t> users;
    if (!fs::exists(file, error)) {
      const auto found = by_path_.find(fs::weakly_canonical(file, error));
      if (!error && found != by_path_.end()) users = found->second;
    } else if (fs::is_regular_file(file, error)) {
      for (const auto& [other, devices] : existing_) {
        if (fs::equivalent(file, other, error)) users.insert(devices.begin(), devices.end());
      }
    }
    return users;
  }

 private:
  std::map<fs::path, std::set<std::size_t>> by_path_;
  /// No path tells that two of these are hard links to one file.
  std::map<fs::path, std::set<std::size_t>> existing_;
};

void check_written(const Topology& topology, const DeviceSpec& writer, const fs::path& file,
                   const FileUsers& users, Mistakes& mistakes) {
  const Place& place = writer.table.place_of("path");
  if (same_regular_file(file, topology.path)) mistakes.add(place, "this path is the topology file");
  for (const std::size_t user : users.of(file)) {
    const DeviceSpec& other = topology.devices[user];
    // Of two writers, the later one is told.
    const bool writes = other.is("file-sink");
    if (writes && &other >= &writer) continue;
    mistakes.add(place, fmt::format("device {} would write {}, which device {} {}",
                                    text::quoted(writer.name()), text::quoted(file.native()),
                                    text::quoted(other.name()), writes ? "also writes" : "reads"));
  }
}

void check_restart_on_pipe(const Topology& topology, const DeviceSpec& sink, Mistakes& mistakes) {
  if (sink.restart &&
      (sink.path() == "-" || os::is_named_pipe(fs::path(topology.base) / sink.path()))) {
    mistakes.add(
        sink.table.place_of("restart"),
        "a sink cannot be restarted on a pipe, where it could not take back a torn record");
  }
}

/// `owner` is the first device that asked for the stream, or null.
void claim_stream(const DeviceSpec& device, const char* stream, const DeviceSpec*& owner,
                  Mistakes& mistakes) {
  if (owner == nullptr) {
    owner = &device;
    return;
  }
  mistakes.add(device.table.place_of("path"), fmt::format("device {} has standard {} already",
                                                          text::quoted(owner->name()), stream));
}

}  // namespace

void check_files(const Topology& topology, Mistakes& mistakes) {
  const FileUsers users(topology);
  const DeviceSpec* input_owner = nullptr;
  const DeviceSpec* output_owner = nullptr;
  for (const DeviceSpec& device : topology.devices) {
    if (device.reads_standard_input()) claim_stream(device, "input", input_owner, mistakes);
    if (!device.is("file-sink")) continue;
    check_restart_on_pipe(topology, device, mistakes);
    if (device.writes_standard_output()) claim_stream(device, "output", output_owner, mistakes);
    for (const fs::path& file : files_of(topology, device))
      check_written(topology, device, file, users, mistakes);
  }
}

const DeviceSpec* user_of_file(const Topology& topology, const std::string& path) {
  const std::set<std::size_t> users = FileUsers(topology).of(fs::absolute(path));
  return users.empty() ? nullptr : &topology.devices[*users.begin()];
}

}  // namespace tailrace::runner

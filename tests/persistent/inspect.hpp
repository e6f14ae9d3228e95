#pragma once

// Persistent buffers that can be checked, and what the kernel says that a process has of them.

#include <cinttypes>
#include <tailrace/persistent.hpp>

#include "sandbox.hpp"

namespace tailrace::test {

inline constexpr std::size_t slice_offset = 5000;
inline constexpr std::size_t slice_size = 20000;

/// The seed is in the header, and marks a slice of the bytes.
inline Result<std::uint64_t> publish_marked(Node& node, const std::string& name,
                                            std::uint64_t seed) {
  const auto fill = [&](std::span<std::byte> bytes) {
    mark(bytes.subspan(slice_offset, slice_size), seed);
  };
  return persistent::publish(node, name, 64 * kib, fill, {.frame = seed});
}

/// "VERSION:SEED". Throws if the bytes are not those of the seed.
inline std::string describe(const persistent::Snapshot& snapshot) {
  const std::uint64_t seed = snapshot.part().header.frame;
  if (snapshot.view().size() != 64 * kib ||
      !is_marked(snapshot.view().subspan(slice_offset, slice_size), seed)) {
    throw Error("a persistent buffer is damaged");
  }
  return std::to_string(snapshot.version()) + ":" + std::to_string(seed);
}

/// As in "a@1 b@3".
inline std::string listed(Node& node) {
  std::string text;
  for (const persistent::Entry& entry : persistent::list(node, ample).value()) {
    text += (text.empty() ? "" : " ") + entry.name + "@" + std::to_string(entry.version);
  }
  return text;
}

inline std::size_t files_open(const std::string& name) {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    count += target.starts_with("/memfd:tailrace-persistent-" + name + " ") ? 1 : 0;
  }
  return count;
}

inline std::size_t files_mapped(const std::string& name) {
  std::size_t count = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    count += line.find("/memfd:tailrace-persistent-" + name + " ") != std::string::npos ? 1 : 0;
  }
  return count;
}

inline std::uint64_t inode_under(const void* data) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t from = 0;
    std::uintptr_t to = 0;
    std::uint64_t inode = 0;
    std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %*s %*s %*s %" SCNu64, &from, &to, &inode);
    if (inode != 0 && from <= address && address < to) return inode;
  }
  throw Error("these bytes are in private memory");
}

}  // namespace tailrace::test

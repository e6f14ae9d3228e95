// What `tailrace doctor` makes of this process's limits, and of the domains' directory.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <sstream>

#include "os/domain.hpp"
#include "os/file.hpp"
#include "os/mapping.hpp"
#include "os/process.hpp"
#include "os/text.hpp"
#include "run/topology.hpp"
#include "run/watch/doctor.hpp"

namespace tailrace::runner {
namespace {

constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20U;

/// Anything but a number, such as "max", "unlimited" or nothing, is no limit.
std::uint64_t limit_in(const std::string& word) {
  return word.empty() || word[0] < '0' || word[0] > '9' ? no_limit
                                                        : std::strtoull(word.c_str(), nullptr, 10);
}

/// A word of the line that starts with `label`, counted from after it.
std::string word_after(const std::string& path, const std::string& label, int skip = 0) {
  const std::string all = "\n" + read_setting(path);
  const std::size_t at = all.find("\n" + label);
  std::istringstream rest(at == std::string::npos ? "" : all.substr(at + 1 + label.size()));
  std::string word;
  for (; skip >= 0; --skip) rest >> word;
  return word;
}

std::uint64_t soft_limit(const std::string& what) {
  return limit_in(word_after("/proc/self/limits", "Max " + what));
}

bool has_capability(unsigned number) {
  // In a user namespace, a capability does not lift these limits.
  const bool outermost = read_setting("/proc/self/uid_map").ends_with(" 4294967295");
  return outermost &&
         (std::strtoull(word_after("/proc/self/status", "CapEff:").c_str(), nullptr, 16) >> number &
          1U) != 0;
}

/// The lowest that a file gives, in this process's control group and those above it. `controller`
/// is "" for version 2.
std::uint64_t group_limit(const std::string& controller, const std::string& file) {
  std::istringstream groups(read_setting("/proc/self/cgroup"));
  std::uint64_t lowest = no_limit;
  for (std::string line; std::getline(groups, line);) {
    const std::size_t at = line.find(":" + controller + ":/");
    if (at == std::string::npos) continue;
    for (std::filesystem::path group = line.substr(at + controller.size() + 2);;
         group = group.parent_path()) {
      lowest = std::min(lowest, limit_in(read_setting(fmt::format(
                                    "/sys/fs/cgroup/{}{}/{}", controller, group.native(), file))));
      if (!group.has_relative_path()) break;
    }
  }
  return lowest;
}

std::string bytes_or_none(std::uint64_t limit) {
  return limit == no_limit ? "no limit" : text::bytes(limit);
}
std::string count_or_none(std::uint64_t limit) {
  return limit == no_limit ? "no limit" : std::to_string(limit);
}

Finding graded(const char* check, bool good, Finding::Grade otherwise, std::string found,
               std::string remedy) {
  return {check, good ? Finding::ok : otherwise, std::move(found), good ? "" : std::move(remedy)};
}

Finding check_descriptors() {
  // A run raises its soft limit by itself.
  const std::uint64_t hard = limit_in(word_after("/proc/self/limits", "Max open files", 1));
  return graded("descriptors", hard >= 16384, Finding::warning, count_or_none(hard) + " a process",
                "links use several each, and payloads are copied when they run short: raise "
                "`nofile` to 65536 in "
                "/etc/security/limits.conf, or LimitNOFILE= in a systemd unit");
}

Finding check_processes() {
  const std::uint64_t limit = std::min(
      {soft_limit("processes"), group_limit("", "pids.max"), group_limit("pids", "pids.max")});
  return graded("processes", limit >= 4096, Finding::note,
                count_or_none(limit) + ", threads included",
                "a replica has two threads or more: for many, raise `nproc` in "
                "/etc/security/limits.conf, or TasksMax= in a systemd unit");
}

Finding check_locked_memory() {
  constexpr unsigned ipc_lock = 14;
  const std::uint64_t limit = has_capability(ipc_lock) ? no_limit : soft_limit("locked memory");
  return graded("locked memory", limit >= DeviceSpec{}.memory, Finding::note, bytes_or_none(limit),
                "RDMA, and a device that locks its memory, need a whole pool's worth: set "
                "`memlock` to unlimited in "
                "/etc/security/limits.conf, or LimitMEMLOCK=infinity in a systemd unit");
}

Finding check_priority() {
  constexpr unsigned sys_nice = 23;
  const std::uint64_t limit =
      has_capability(sys_nice) ? 99 : std::min<std::uint64_t>(soft_limit("realtime priority"), 99);
  return graded("real-time priority", limit != 0, Finding::note,
                limit == 0 ? "not allowed" : fmt::format("up to {}", limit),
                "for a device that must not miss its turn, set `rtprio` to 99 in "
                "/etc/security/limits.conf, or LimitRTPRIO=99 in a systemd unit");
}

void check_socket_buffers(std::vector<Finding>& findings) {
  // Some kernels do not show this in a network namespace.
  if (const std::uint64_t most = limit_in(read_setting("/proc/sys/net/core/rmem_max"));
      most != no_limit) {
    findings.push_back(graded("UDP buffers", most >= 32 * mebibyte, Finding::note,
                              "up to " + text::bytes(most),
                              "a udp-source loses datagrams in a burst that its buffer cannot "
                              "hold: sysctl -w net.core.rmem_max=268435456"));
  } else {
    findings.push_back({"UDP buffers", Finding::note, "this network namespace hides the limit",
                        "look at net.core.rmem_max outside it"});
  }
  const std::uint64_t in = limit_in(word_after("/proc/sys/net/ipv4/tcp_rmem", "", 2));
  const std::uint64_t out = limit_in(word_after("/proc/sys/net/ipv4/tcp_wmem", "", 2));
  if (in == no_limit || out == no_limit) return;
  findings.push_back(graded(
      "TCP buffers", std::min(in, out) >= 4 * mebibyte, Finding::note,
      fmt::format("up to {} in and {} out", text::bytes(in), text::bytes(out)),
      "a fast or distant rail needs more: sysctl -w net.ipv4.tcp_rmem='4096 131072 16777216' "
      "net.ipv4.tcp_wmem='4096 16384 16777216'"));
}

void check_memory(std::vector<Finding>& findings) {
  const auto meminfo = [](const char* label) {
    return 1024 * std::strtoull(word_after("/proc/meminfo", label).c_str(), nullptr, 10);
  };
  const std::uint64_t pool = DeviceSpec{}.memory;
  const std::uint64_t available = meminfo("MemAvailable:");
  const std::string lower_pools = "a device's pool may grow to " + text::bytes(pool) +
                                  " by default: set `memory` in the topology so that all fit";
  findings.push_back(graded(
      "memory", available >= 2 * pool, Finding::warning,
      fmt::format("{} available, of {}", text::bytes(available), text::bytes(meminfo("MemTotal:"))),
      lower_pools));

  std::uint64_t group = std::min({group_limit("", "memory.max"), group_limit("", "memory.high"),
                                  group_limit("memory", "memory.limit_in_bytes")});
  if (group >= meminfo("MemTotal:")) group = no_limit;
  findings.push_back(graded(
      "cgroup memory", group >= 2 * pool, Finding::warning, bytes_or_none(group),
      lower_pools +
          ", or raise MemoryMax= or the container's limit; past it, the kernel kills devices"));

  const std::uint64_t addresses = soft_limit("address space");
  findings.push_back(
      graded("address space", addresses == no_limit, Finding::warning, bytes_or_none(addresses),
             "a device maps the pools of those that send to it: ulimit -v unlimited"));
  const std::uint64_t file_size = soft_limit("file size");
  findings.push_back(graded("file size", file_size == no_limit, Finding::warning,
                            bytes_or_none(file_size),
                            "it bounds shared memory as well as recordings: ulimit -f unlimited"));
  try {
    os::create_sealed_memory("tailrace-doctor", std::min<std::uint64_t>(os::page_size, file_size));
    findings.push_back({"shared memory", Finding::ok, "sealed memfd works"});
  } catch (const Error& error) {
    findings.push_back({"shared memory", Finding::failure, error.what(),
                        "allow memfd_create() in the sandbox or the container"});
  }
}

Finding check_cores() {
  const std::size_t cores = os::usable_cores();
  const std::string found = fmt::format("{} usable", cores);
  const bool has_quota =
      std::min({group_limit("", "cpu.max"), group_limit("cpu", "cpu.cfs_quota_us"),
                group_limit("cpu,cpuacct", "cpu.cfs_quota_us")}) != no_limit;
  return graded("cores", !has_quota, Finding::note,
                has_quota ? found + ", under a cgroup's quota" : found,
                "when the quota is used up every device stands still at once: give the run whole "
                "cores, by a cpuset, in its place");
}

Finding check_directory() {
  namespace fs = std::filesystem;
  const char* const remedy = "set TAILRACE_DIR to a directory of your own, on a local file system";
  const fs::path root = fs::path(os::DomainDirectory("default").path()).parent_path();
  const std::string name = text::quoted(root.native());
  const os::PathKind kind = os::kind_of(root);
  if (kind != os::PathKind::absent && kind != os::PathKind::directory)
    return {"directory", Finding::failure, name + " is not a directory", remedy};
  const bool exists = kind == os::PathKind::directory;
  if (const std::string why = os::why_unwritable(exists ? root / ".doctor" : root); !why.empty())
    return {"directory", Finding::failure,
            fmt::format("cannot {} {}: {}", exists ? "write in" : "make", name, why), remedy};
  std::error_code unknown;
  const fs::perms mode = fs::status(root, unknown).permissions();
  const bool shared =
      exists && (mode & (fs::perms::group_write | fs::perms::others_write)) != fs::perms::none &&
      (mode & fs::perms::sticky_bit) == fs::perms::none;
  return graded("directory", !shared, Finding::warning,
                name + (shared   ? " lets others move its domains"
                        : exists ? " holds the domains' sockets"
                                 : " will be made for the domains' sockets"),
                "chmod go-w " + name);
}

}  // namespace

std::vector<Finding> check_limits() {
  std::vector<Finding> findings{check_descriptors(), check_processes(), check_locked_memory(),
                                check_priority()};
  check_socket_buffers(findings);
  check_memory(findings);
  findings.push_back(check_cores());
  findings.push_back(check_directory());
  return findings;
}

}  // namespace tailrace::runner

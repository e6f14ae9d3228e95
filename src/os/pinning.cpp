#include "os/pinning.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>

#include "os/fd.hpp"

namespace tailrace::os {
namespace {

/// The most that Linux can be built for.
constexpr unsigned numa_node_limit = 1024;
constexpr unsigned numa_word_bits = sizeof(unsigned long) * CHAR_BIT;
constexpr unsigned numa_mask_words = numa_node_limit / numa_word_bits;
/// The kernel reads one bit fewer than it is told.
constexpr unsigned long numa_mask_bits = numa_node_limit + 1;

/// A kernel without NUMA has the one node.
std::vector<unsigned> usable_numa_nodes() {
  std::array<unsigned long, numa_mask_words> mask{};
  if (::syscall(SYS_get_mempolicy, nullptr, mask.data(), numa_mask_bits, nullptr,
                MPOL_F_MEMS_ALLOWED) != 0) {
    if (errno == ENOSYS) return {0};
    throw InputError(SystemError("cannot pin to NUMA nodes on this system", errno).what());
  }
  std::vector<unsigned> nodes;
  for (unsigned node = 0; node < numa_node_limit; ++node) {
    if (((mask[node / numa_word_bits] >> (node % numa_word_bits)) & 1U) != 0) nodes.push_back(node);
  }
  return nodes;
}

/// Those of `allowed` that lie in the nodes.
Cores cores_in_numa_nodes(const std::vector<unsigned>& nodes, Cores allowed) {
  Cores within;
  for (const unsigned node : nodes) {
    const std::string path = fmt::format("/sys/devices/system/node/node{}/cpulist", node);
    const Fd file = Fd::open([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC); });
    if (!file && usable_numa_nodes().size() == 1) return allowed;
    if (!file) throw InputError(SystemError("cannot read " + path, errno).what());
    std::string text;
    std::array<char, 4096> block{};
    for (ssize_t got = 0; (got = ::read(file.get(), block.data(), block.size())) > 0;) {
      text.append(block.data(), got);
    }
    for (const unsigned core : parse_ranges(text)) within.push_back(core);
  }
  std::erase_if(allowed, [&](unsigned core) { return std::ranges::count(within, core) == 0; });
  return allowed;
}

/// The end of an error.
std::string cores_on_offer(const Cores& allowed) {
  const bool narrowed = static_cast<long>(allowed.size()) < ::sysconf(_SC_NPROCESSORS_ONLN);
  return fmt::format("this process may use only core{} {}{}", allowed.size() == 1 ? "" : "s",
                     format_ranges(allowed),
                     narrowed ? " (a launcher gives more with `mpirun --bind-to none` or `srun "
                                "--cpus-per-task`)"
                              : "");
}

}  // namespace

Pinned::Pinned(const Pinning& pinning) {
  if (pinning.cores.empty() && pinning.numa.empty()) return;
  const Cores allowed = cores_of_thread();
  for (const unsigned core : pinning.cores) {
    if (std::ranges::binary_search(allowed, core)) continue;
    throw InputError(fmt::format("cannot pin to core {}: {}", core, cores_on_offer(allowed)));
  }
  Cores cores = pinning.cores;
  if (!pinning.numa.empty()) {
    const std::vector<unsigned> usable = usable_numa_nodes();
    for (const unsigned node : pinning.numa) {
      if (std::ranges::binary_search(usable, node)) continue;
      throw InputError(
          fmt::format("cannot pin to NUMA node {}: this process may use only node{} {}", node,
                      usable.size() == 1 ? "" : "s", format_ranges(usable)));
    }
    if (cores.empty()) cores = cores_in_numa_nodes(pinning.numa, allowed);
    if (cores.empty()) {
      throw InputError(fmt::format("cannot pin to the cores of NUMA node {}: {}",
                                   format_ranges(pinning.numa), cores_on_offer(allowed)));
    }
    bind_memory(pinning.numa);
  }
  cores_before_ = allowed;
  confine_this_thread(cores);
}

Pinned::~Pinned() {
  if (!cores_before_.empty()) confine_this_thread(cores_before_);
  if (policy_before_) {
    ::syscall(SYS_set_mempolicy, policy_before_->mode, policy_before_->nodes.data(),
              numa_mask_bits);
  }
}

void Pinned::bind_memory(const std::vector<unsigned>& nodes) {
  MemoryPolicy before{.nodes = std::vector<unsigned long>(numa_mask_words)};
  std::array<unsigned long, numa_mask_words> mask{};
  for (const unsigned node : nodes) mask[node / numa_word_bits] |= 1UL << (node % numa_word_bits);
  if (::syscall(SYS_get_mempolicy, &before.mode, before.nodes.data(), numa_mask_bits, nullptr, 0) ==
          0 &&
      ::syscall(SYS_set_mempolicy, MPOL_BIND, mask.data(), numa_mask_bits) == 0) {
    policy_before_ = std::move(before);
  } else if (const int code = errno; code != ENOSYS) {
    throw InputError(
        SystemError("cannot take memory from NUMA node " + format_ranges(nodes), code).what());
  }
}

std::string format_ranges(const std::vector<unsigned>& numbers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", numbers[first]);
    if (last > first) text += fmt::format("-{}", numbers[last]);
  }
  return text;
}

std::vector<unsigned> parse_ranges(std::string_view text) {
  std::vector<unsigned> numbers;
  for (const char* at = text.begin(); at != text.end();) {
    unsigned first = 0;
    auto parsed = std::from_chars(at, text.end(), first);
    if (parsed.ec != std::errc()) break;
    unsigned last = first;
    if (parsed.ptr != text.end() && *parsed.ptr == '-') {
      parsed = std::from_chars(parsed.ptr + 1, text.end(), last);
    }
    for (unsigned number = first; number <= last; ++number) numbers.push_back(number);
    at = parsed.ptr == text.end() ? parsed.ptr : parsed.ptr + 1;
  }
  return numbers;
}

}  // namespace tailrace::os

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/cores.hpp"

namespace tailrace::os {

/// In any order. What is empty is left as it is; but with `numa` alone, the cores are those of its
/// nodes that the thread may use.
struct Pinning {
  Cores cores;
  std::vector<unsigned> numa;  ///< The nodes that all new memory comes from.
};

/// Confines the calling thread while it lives, so that a process or thread started meanwhile is
/// confined for good. It never widens what a launcher or the user has allowed. The same thread must
/// destroy it.
class Pinned {
 public:
  /// Throws InputError, and changes nothing, if the pinning is impossible here.
  explicit Pinned(const Pinning& pinning);
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned();

 private:
  struct MemoryPolicy {
    int mode = 0;
    std::vector<unsigned long> nodes;
  };

  void bind_memory(const std::vector<unsigned>& nodes);

  Cores cores_before_;
  std::optional<MemoryPolicy> policy_before_;
};

/// To and from the kernel's lists of rising numbers, such as "0-3,8".
std::string format_ranges(const std::vector<unsigned>& numbers);
std::vector<unsigned> parse_ranges(std::string_view text);

}  // namespace tailrace::os

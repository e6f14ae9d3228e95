#pragma once

// Tying a child's life to its parent's, with no signal handler in either; and what else a
// parent needs to know.

#include <string>
#include <vector>

#include "os/fd.hpp"

namespace tailrace::os {

/// Readable once the child has ended. Empty if it has been reaped already.
Fd watch_child(int child);

/// While the child's end of a socket pair is armed, the kernel kills the process group that it is
/// aimed at as soon as the other end closes, or sends anything. Every copy of it shares both.
void arm_lifeline(const Fd& socket, bool armed) noexcept;
void aim_lifeline(const Fd& socket, int child) noexcept;
/// Kills that group now, and ends this process even if it has left the group.
[[noreturn]] void cut_lifeline(const Fd& socket) noexcept;

/// How many more descriptors this process may open.
int spare_descriptors();

/// The words with which this program was started. There is at least one.
std::vector<std::string> own_command();

}  // namespace tailrace::os

#pragma once

namespace tailrace::os {

/// A step at which a test can have the process killed: with TAILRACE_KILL_AT=NAME:N in its
/// environment, a process dies when it comes to that step for the Nth time. Test builds only.
#ifdef TAILRACE_KILL_POINTS
void kill_point(const char* name) noexcept;
#else
inline void kill_point(const char* /*name*/) noexcept {}
#endif

}  // namespace tailrace::os

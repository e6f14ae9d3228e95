#pragma once

#include <cstdint>
#include <string>

namespace tailrace::os {

/// An id that no other object, in any process, is likely ever to have. Never 0.
std::uint64_t random_id();

/// As in "readout[4711]".
std::string process_label();

/// The variable's value, or "" if it is not set.
std::string environment(const char* name);

}  // namespace tailrace::os

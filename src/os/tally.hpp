#pragma once

#include <cstdint>
#include <string>

/// A tally is a count that processes share, and that only rises: the length of a file. The kernel
/// makes each step whole, so a process that dies or pauses in one holds nobody up.
namespace tailrace::os {

/// 0 if there is no such file.
std::uint64_t read_tally(const std::string& path);

/// Makes the count at least `count`.
void raise_tally(const std::string& path, std::uint64_t count);

/// Adds one, and returns a count that no other call does.
std::uint64_t advance_tally(const std::string& path);

}  // namespace tailrace::os

#pragma once

#include <string>
#include <utility>
#include <vector>

/// All but find_program() are for the program only.
namespace tailrace::os {

/// Where a shell would find the program; "" if nowhere.
std::string find_program(const std::string& name);

/// Runs the program in place of this one, with these variables set, to be killed when `parent`
/// ends. Throws Error if it cannot, or if that has happened already.
[[noreturn]] void become(int parent, std::vector<std::string> words,
                         const std::vector<std::pair<const char*, std::string>>& variables);

/// Sends SIGTERM to the process group of a child that has not been waited for.
void ask_to_end(int child) noexcept;

}  // namespace tailrace::os

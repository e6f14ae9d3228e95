#pragma once

#include <string_view>

namespace CLI {
class App;
}  // namespace CLI

namespace tailrace::cli {

/// The build runs the program with this, and puts what it prints into tailrace.1.in.
inline constexpr std::string_view manual_flag = "--manual-commands";

/// Prints every command and option that `--help` shows, as roff. Returns the exit status.
int print_manual(const CLI::App& app);

}  // namespace tailrace::cli

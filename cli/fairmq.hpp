#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::cli {

/// What follows its TYPE is FairMQ's command line, which CLI11 does not get to see.
inline constexpr std::string_view stand_in_command = "stand-in";

/// Adds `import`, whose file goes to `configuration`, and the help of `stand-in`.
void define_fairmq(CLI::App& app, std::string& configuration);

/// Runs a stock device in a FairMQ device's place. Returns the exit status.
int stand_in(const std::string& type, const std::vector<std::string>& words);

}  // namespace tailrace::cli

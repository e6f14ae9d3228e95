#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::runner {

struct LaunchOptions {
  std::uint32_t ranks = 0;
  std::vector<std::string> words;  ///< The program, and its arguments.
};

/// `tailrace launch`. Returns 0 if every rank does; otherwise the status of the first to fail, or
/// 128 plus the signal that ended it.
int launch_ranks(const LaunchOptions& options);

/// Each rank starts as this program, with this word and then: PARENT RANK SIZE PROGRAM ARGUMENT...
inline constexpr std::string_view rank_subcommand = "--as-rank";
[[noreturn]] void become_rank(const std::vector<std::string>& words);

}  // namespace tailrace::runner

#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "run/run_options.hpp"
#include "run/watch/top.hpp"

namespace tailrace::cli {

/// `top`, `doctor`, and the flags of `run` that are for watching it.
class WatchCommands {
 public:
  static void define_flags(CLI::App& run, runner::RunOptions& options);
  void define(CLI::App& app);
  /// Gives nothing if another command was chosen.
  std::optional<int> dispatch(const CLI::App& app) const;

 private:
  runner::TopOptions top_;
  bool json_ = false;
};

}  // namespace tailrace::cli

#pragma once

#include <string>
#include <vector>

namespace tailrace::runner {

struct CtlOptions {
  std::string action;
  std::vector<std::string> arguments;
  std::string domain;  ///< Empty means the only live run.
  bool now = false;
};

/// `tailrace ctl`. It returns and throws as those of commands.hpp do.
int control_run(const CtlOptions& options);

}  // namespace tailrace::runner

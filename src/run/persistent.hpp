#pragma once

#include <string>

namespace tailrace::runner {

struct PersistentOptions {
  std::string action;  ///< "list", "put", "get" or "remove".
  std::string name;
  std::string file;
  std::string domain;
  bool json = false;
};

/// `tailrace persistent`. It returns and throws as those of commands.hpp do.
int manage_persistent(const PersistentOptions& options);

}  // namespace tailrace::runner

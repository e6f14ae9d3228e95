#pragma once

#include <string>

#include "os/fd.hpp"

namespace tailrace::os {

/// A pipe whose reader never blocks, and whose writer does.
struct Pipe {
  Pipe();

  /// Appends up to 64 KiB. Returns false if there was nothing.
  bool read(std::string& text) const;

  Fd out;
  Fd in;  ///< For a child to write to.
};

}  // namespace tailrace::os

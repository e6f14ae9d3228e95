#pragma once

#include <tailrace/header.hpp>

#pragma GCC visibility push(default)
namespace tailrace {

/// How to compress payloads on their way. Receivers get them as they were before.
struct Compression {
  Encoding codec = Encoding::none;
  /// Higher is smaller and slower: up to 22 for zstd and 12 for LZ4. Negative levels are faster.
  int level = 1;
};

}  // namespace tailrace
#pragma GCC visibility pop

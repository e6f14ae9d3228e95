#pragma once

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "formats/bytes.hpp"
#include "os/file.hpp"

namespace tailrace::fuzz {

/// A finding, unless the condition holds.
inline void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

/// A file with a path, that never touches a disk.
class MemoryFile {
 public:
  explicit MemoryFile(formats::Bytes contents = {}) {
    os::File::for_writing(path(), false).write(0, contents);
  }

  std::string path() const { return "/proc/self/fd/" + std::to_string(fd_.get()); }

 private:
  os::Fd fd_ = os::Fd::open([] { return ::memfd_create("fuzz", MFD_CLOEXEC); });
};

}  // namespace tailrace::fuzz

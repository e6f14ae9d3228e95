#include "os/paths.hpp"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/fd.hpp"
#include "os/file.hpp"
#include "os/text.hpp"

namespace tailrace::os {

std::vector<std::string> matching_paths(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only its expansion of '~' is, which is not asked for
  if (::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  return paths;
}

void make_directories_for(const std::string& path) {
  for (auto slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    const std::string directory = path.substr(0, slash);
    if (kind_of(directory) != PathKind::absent || ::mkdir(directory.c_str(), 0777) == 0) continue;
    const int code = errno;
    if (code != EEXIST) throw SystemError("cannot create " + text::printable(directory), code);
  }
}

void remove_file(const std::string& path) {
  const int code = ::unlink(path.c_str()) == 0 ? ENOENT : errno;
  if (code != ENOENT) throw SystemError("cannot remove " + text::printable(path), code);
}

}  // namespace tailrace::os

#include "os/tally.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/mapping.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

Fd open_tally(const std::string& path, int flags, std::uint64_t count) {
  if (count > sealed_memory_limit()) {  // Trying would raise SIGXFSZ.
    throw SystemError("cannot write " + text::quoted(path) + " (see `ulimit -f`)", EFBIG);
  }
  // The sticky bit asks those who clean /tmp of old files to pass this one over.
  Fd file = Fd::open([&] {
    return ::open(path.c_str(), flags | O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                  S_ISVTX | 0600);
  });
  if (!file) fail("cannot write " + text::quoted(path));
  return file;
}

}  // namespace

std::uint64_t read_tally(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0) return static_cast<std::uint64_t>(status.st_size);
  if (errno != ENOENT) fail("cannot examine " + text::quoted(path));
  return 0;
}

void raise_tally(const std::string& path, std::uint64_t count) {
  if (read_tally(path) >= count) return;
  // Unlike setting the length, a write cannot shorten a file that has grown meanwhile.
  const Fd file = open_tally(path, 0, count);
  if (::pwrite(file.get(), "", 1, static_cast<off_t>(count - 1)) != 1) {
    fail("cannot write " + text::quoted(path));
  }
}

std::uint64_t advance_tally(const std::string& path) {
  const Fd file = open_tally(path, O_APPEND, read_tally(path) + 1);
  if (::write(file.get(), "", 1) != 1) fail("cannot write " + text::quoted(path));
  return static_cast<std::uint64_t>(::lseek(file.get(), 0, SEEK_CUR));
}

}  // namespace tailrace::os

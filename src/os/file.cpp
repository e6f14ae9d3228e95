#include "os/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "os/identity.hpp"
#include "os/terminal.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

std::string cause(int code) { return std::generic_category().message(code); }

std::string directory_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
}

/// Captures errno before building the text can disturb it.
[[noreturn]] void fail_on(std::string_view verb, const std::string& name) {
  const int code = errno;
  throw SystemError(fmt::format("cannot {} {}", verb, name), code);
}

/// Calls `move(vectors, count, offset)` until every piece is done, whatever it manages each time.
template <class Piece, class Move>
void transfer(std::uint64_t offset, std::span<const Piece> pieces, const Move& move) {
  std::array<iovec, IOV_MAX> vectors;
  std::size_t done = 0;  // Of the first piece.
  while (true) {
    for (; !pieces.empty() && done >= pieces.front().size(); pieces = pieces.subspan(1)) {
      done -= pieces.front().size();
    }
    if (pieces.empty()) return;
    std::size_t count = 0;
    for (std::size_t i = 0; i < pieces.size() && count < vectors.size(); ++i) {
      const Piece piece = pieces[i].subspan(i == 0 ? done : 0);
      if (!piece.empty()) vectors[count++] = {const_cast<std::byte*>(piece.data()), piece.size()};
    }
    const std::size_t moved = move(vectors.data(), static_cast<int>(count), offset);
    done += moved;
    offset += moved;
  }
}

}  // namespace

PathKind kind_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return PathKind::absent;
  if (S_ISREG(status.st_mode)) return PathKind::regular;
  if (S_ISDIR(status.st_mode)) return PathKind::directory;
  return S_ISCHR(status.st_mode) ? PathKind::device : PathKind::other;
}

bool is_named_pipe(const std::string& path) noexcept {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
}

std::string why_unreadable(const std::string& path) {
  if (::faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) != 0) return cause(errno);
  const PathKind kind = kind_of(path);
  if (kind == PathKind::directory) return "it is a directory";
  return kind == PathKind::regular ? "" : "it is not a regular file";
}

std::string why_unwritable(const std::string& path) {
  const PathKind kind = kind_of(path);
  if (kind == PathKind::directory) return "it is a directory";
  if (kind == PathKind::other && !is_named_pipe(path)) return "it is not a regular file";
  if (kind != PathKind::absent) {
    return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 ? "" : cause(errno);
  }
  const std::string directory = directory_of(path);
  if (kind_of(directory) != PathKind::directory) {
    return "there is no directory " + text::printable(directory);
  }
  return ::faccessat(AT_FDCWD, directory.c_str(), W_OK | X_OK, AT_EACCESS) == 0 ? "" : cause(errno);
}

File::File(Fd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {
  struct stat status{};
  if (::fstat(fd_.get(), &status) != 0) fail_on("examine", name_);
  regular_ = S_ISREG(status.st_mode);
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  if (regular_) ::getrlimit(RLIMIT_FSIZE, &limit);
  size_limit_ = limit.rlim_cur;
}

File File::for_reading(const std::string& path) {
  std::string why = why_unreadable(path);
  if (why.empty()) {
    Fd fd = Fd::open([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY); });
    if (fd) return {std::move(fd), text::printable(path)};
    why = SystemError("open failed", errno).what();
  }
  throw InputError(fmt::format("cannot read {}: {}", text::printable(path), why));
}

File File::for_writing(const std::string& path, bool exclusive) {
  std::string name = text::printable(path);
  const int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | (exclusive ? O_EXCL : 0);
  Fd fd = Fd::open([&] { return ::open(path.c_str(), flags, 0666); });
  if (!fd) fail_on("create", name);
  return {std::move(fd), std::move(name)};
}

File File::for_streaming(const std::string& path) {
  std::string name = path == "-" ? "standard output" : text::printable(path);
  Fd fd = path == "-" ? data_output() : Fd::open([&] {
    return ::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  });
  // Fd::open() holds a lock, so it must not be what waits.
  if (!fd && errno == ENXIO && is_named_pipe(path)) {
    const int waiting = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
    fd = Fd::open([&] { return waiting; });
  }
  if (!fd) fail_on("open", name);
  File file(std::move(fd), std::move(name));
  // Standard output may be a file that has more before this, or is opened for appending.
  file.regular_ = false;
  return file;
}

File File::spool(const std::string& path, std::span<const std::byte> magic) {
  File file = temporary();
  const std::string name = path == "-" ? "standard input" : text::printable(path);
  const int number =
      path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  const Fd stream = Fd::open([&] { return number; });
  if (!stream) throw InputError(SystemError("cannot read " + name, errno).what());
  std::vector<std::byte> buffer(std::size_t{1} << 20U);
  for (std::uint64_t size = 0;;) {
    const ssize_t got = ::read(stream.get(), buffer.data(), buffer.size());
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_on("read", name);
    if (got < 0) continue;
    file.write(size, std::span(buffer).first(got));
    size += got;
    const auto due = magic.first(std::min<std::size_t>(magic.size(), got));
    if (!std::equal(due.begin(), due.end(), buffer.begin())) break;
    magic = magic.subspan(due.size());
  }
  file.name_ = name;
  return file;
}

File File::duplicate() const {
  Fd fd = os::duplicate(fd_);
  if (!fd) fail_on("open", name_);
  return {std::move(fd), name_};
}

File File::temporary() {
  std::string directory = environment("TMPDIR");
  // /tmp is often held in memory, which a temporary file is meant to spare.
  if (directory.empty()) directory = why_unwritable("/var/tmp/-").empty() ? "/var/tmp" : "/tmp";
  std::string name = "a temporary file in " + text::printable(directory) + " (see $TMPDIR)";
  Fd fd = Fd::open([&] { return ::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600); });
  if (!fd) {
    // Some file systems have no O_TMPFILE.
    std::string path = directory + "/tailrace-XXXXXX";
    fd = Fd::open([&] { return ::mkostemp(path.data(), O_CLOEXEC); });
    if (!fd) fail_on("create", name);
    ::unlink(path.c_str());
  }
  return {std::move(fd), std::move(name)};
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(fd_.get(), &status) != 0) fail_on("examine", name_);
  return static_cast<std::uint64_t>(status.st_size);
}

void File::read(std::uint64_t offset, std::span<const std::span<std::byte>> pieces) const {
  transfer(offset, pieces, [&](const iovec* vectors, int count, std::uint64_t at) -> std::size_t {
    const ssize_t moved = ::preadv(fd_.get(), vectors, count, static_cast<off_t>(at));
    if (moved > 0) return static_cast<std::size_t>(moved);
    if (moved == 0) {
      throw InputError(fmt::format("{}: offset {}: the file shrank while being read", name_, at));
    }
    if (errno != EINTR) fail_on("read", name_);
    return 0;
  });
}

void File::write(std::uint64_t offset, std::span<const std::span<const std::byte>> pieces) const {
  transfer(offset, pieces, [&](const iovec* vectors, int count, std::uint64_t at) -> std::size_t {
    // The kernel shortens a write that crosses the limit, but answers the next one with SIGXFSZ.
    if (at >= size_limit_) {
      throw SystemError(fmt::format("cannot write {} past the `ulimit -f` of {}", name_,
                                    text::bytes(size_limit_)),
                        EFBIG);
    }
    const ssize_t moved = regular_ ? ::pwritev(fd_.get(), vectors, count, static_cast<off_t>(at))
                                   : ::writev(fd_.get(), vectors, count);
    if (moved > 0) return static_cast<std::size_t>(moved);
    if (moved == 0) errno = ENOSPC;
    if (errno == EAGAIN) {
      pollfd room{fd_.get(), POLLOUT, 0};
      ::poll(&room, 1, -1);
      return 0;
    }
    if (errno != EINTR) fail_on("write", name_);
    return 0;
  });
}

bool File::try_lock() const {
  // Some cluster file systems have no locks at all, which is no reason to refuse to record.
  return !regular_ || ::flock(fd_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void File::truncate(std::uint64_t size) const {
  while (regular_ && ::ftruncate(fd_.get(), static_cast<off_t>(size)) != 0) {
    if (errno != EINTR) fail_on("truncate", name_);
  }
}

void File::sync() const {
  while (regular_ && ::fdatasync(fd_.get()) != 0 && errno != EINVAL) {
    if (errno != EINTR) fail_on("finish writing", name_);
  }
}

void File::close() {
  // Fd closes silently. Closing any duplicate flushes just the same, and says how that went.
  const int duplicate = ::fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0);
  if (duplicate >= 0 && ::close(duplicate) != 0 && errno != EINTR) fail_on("close", name_);
  fd_.close();
}

}  // namespace tailrace::os

#include "os/mapped_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace tailrace::os {
namespace {

/// A line of /proc/self/maps.
struct MappedRange {
  explicit MappedRange(const std::string& line) {
    char dash = 0;
    std::string device;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> access >> offset >> device >>
        std::dec >> inode;
  }
  bool writable() const { return access.find('w') != std::string::npos; }
  bool shared() const { return access.ends_with('s'); }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::string access;
  std::uint64_t offset = 0;
  std::uint64_t inode = 0;
};

/// The inode that the file's mappings show, where that is sure: a stacked file system has two.
std::optional<std::uint64_t> mapped_inode(const Fd& file) {
  struct statfs system{};
  struct stat status{};
  if (::fstatfs(file.get(), &system) != 0 || ::fstat(file.get(), &status) != 0) return std::nullopt;
  if (system.f_type != TMPFS_MAGIC && system.f_type != HUGETLBFS_MAGIC &&
      system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC) {
    return std::nullopt;
  }
  return status.st_ino;
}

}  // namespace

MappedFile examine_for_mapping(int descriptor, bool writable) {
  MappedFile file;
  file.fd = Fd::open([&] { return ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0); });
  struct stat status{};
  struct statfs system{};
  if (!file.fd || ::fstat(file.fd.get(), &status) != 0 || ::fstatfs(file.fd.get(), &system) != 0) {
    fail(fmt::format("cannot use descriptor {}", descriptor));
  }
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISDIR(status.st_mode)) {
    throw Error(fmt::format(
        "descriptor {} is a pipe, a socket or a directory, and cannot be mapped", descriptor));
  }
  const int access = ::fcntl(file.fd.get(), F_GETFL) & O_ACCMODE;
  if (access == O_WRONLY || (writable && access != O_RDWR)) {
    throw Error(fmt::format("descriptor {} is not open for {}", descriptor,
                            writable ? "both reading and writing" : "reading"));
  }
  if (S_ISREG(status.st_mode)) file.size = status.st_size;
  file.page_size = system.f_type == HUGETLBFS_MAGIC ? system.f_bsize : ::sysconf(_SC_PAGESIZE);
  return file;
}

void check_is_mapping_of(const MappedFile& file, std::uint64_t offset, const void* address,
                         std::size_t size, bool writable) {
  std::ifstream maps("/proc/self/maps");
  if (!file.size || !maps) return;
  const std::optional<std::uint64_t> inode = mapped_inode(file.fd);
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  const auto refuse = [&](const std::string& why) {
    throw Error(fmt::format("the memory at {} {}", address, why));
  };
  std::uintptr_t at = first;
  for (std::string line; at - first < size && std::getline(maps, line);) {
    const MappedRange range(line);
    if (at < range.begin || at >= range.end) continue;
    if (range.inode == 0 || range.inode != inode.value_or(range.inode)) {
      refuse("is not a mapping of the descriptor that was given with it");
    }
    if (const std::uint64_t found = range.offset + first - range.begin; found != offset) {
      refuse(fmt::format("is at offset {} of its file, not {}", found, offset));
    }
    if (range.writable() && !range.shared()) {
      refuse("is a private copy of its file, which no other process can see: use MAP_SHARED");
    }
    if (writable && !range.writable()) refuse("is mapped read-only");
    at = range.end;
  }
  if (at - first < size) refuse(fmt::format("is mapped for {} bytes, not {}", at - first, size));
}

}  // namespace tailrace::os

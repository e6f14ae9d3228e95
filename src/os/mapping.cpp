#include "os/mapping.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace tailrace::os {
namespace {

/// A huge page can be mapped as one only at an address that is a multiple of its size.
void* map_aligned(std::size_t size, int protection, int flags, int fd, off_t offset) {
  if (size % huge_page_size != 0) return ::mmap(nullptr, size, protection, flags, fd, offset);
  void* room = ::mmap(nullptr, size + huge_page_size, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return room;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(room) % huge_page_size;
  std::byte* start = static_cast<std::byte*>(room) + lead;
  if (lead != 0) ::munmap(room, lead);
  ::munmap(start + size, huge_page_size - lead);
  void* address = ::mmap(start, size, protection, flags | MAP_FIXED, fd, offset);
  if (address == MAP_FAILED) {
    const int cause = errno;
    ::munmap(start, size);
    // A file of still larger pages needs an address of the kernel's choosing.
    if (cause == EINVAL) return ::mmap(nullptr, size, protection, flags, fd, offset);
    errno = cause;
  }
  return address;
}

}  // namespace

std::size_t sealed_memory_limit() noexcept {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

Fd create_sealed_memory(const char* name, std::size_t size) {
  if (size > sealed_memory_limit()) {  // Trying would raise SIGXFSZ.
    throw Error(fmt::format(
        "cannot create {} bytes of shared memory: files are limited to {} bytes; raise `ulimit -f`",
        size, sealed_memory_limit()));
  }
  Fd memory = Fd::open([&] { return ::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail(fmt::format("cannot create {} bytes of shared memory", size));
  }
  return memory;
}

std::size_t sealed_size(const Fd& memory) {
  const int seals = ::fcntl(memory.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(memory.get(), &status) != 0) {
    throw Error("its shared memory is not sealed");
  }
  return static_cast<std::size_t>(status.st_size);
}

void check_holds(const Fd& file, std::uint64_t offset, std::uint64_t size) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail("cannot examine a file to be mapped");
  const auto length = static_cast<std::uint64_t>(status.st_size);
  if (S_ISREG(status.st_mode) && (offset > length || size > length - offset)) {
    throw Error(fmt::format("{} bytes at offset {} do not fit in a file of {} bytes", size, offset,
                            length));
  }
}

Mapping::~Mapping() {
  if (data_ != nullptr && generation_ == fork_generation()) ::munmap(data_, size_);
}

Mapping Mapping::shared(const Fd& memory, std::size_t size, bool writable, std::uint64_t offset) {
  return map(size, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, memory.get(), offset);
}

Mapping Mapping::anonymous(std::size_t size) {
  Mapping mapping =
      map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ::madvise(mapping.data_, size, MADV_HUGEPAGE);
  return mapping;
}

Mapping Mapping::map(std::size_t size, int protection, int flags, int fd, std::uint64_t offset) {
  const ForkFence fence;
  void* address = map_aligned(size, protection, flags, fd, static_cast<off_t>(offset));
  if (address == MAP_FAILED) {
    fail(fmt::format("cannot map {} bytes (see `ulimit -v` and vm.max_map_count)", size));
  }
  ::madvise(address, size, MADV_DONTFORK);
  // A core dump would otherwise commit and write the whole of a sparse pool.
  ::madvise(address, size, MADV_DONTDUMP);
  Mapping mapping;
  mapping.data_ = static_cast<std::byte*>(address);
  mapping.size_ = size;
  mapping.shared_ = fd >= 0;
  mapping.generation_ = fork_generation();
  return mapping;
}

void Mapping::discard(std::size_t offset, std::size_t length) const noexcept {
  ::madvise(data_ + offset, length, shared_ ? MADV_REMOVE : MADV_DONTNEED);
}

bool Mapping::make_huge(std::size_t offset) const noexcept {
  // Shared memory gets no huge pages by default, but Linux 6.1 and later collapse it on request,
  // provided that one page is there already.
  constexpr int collapse = 25;  // MADV_COLLAPSE
  return ::madvise(data_ + offset, page_size, MADV_POPULATE_WRITE) == 0 &&
         ::madvise(data_ + offset, huge_page_size, collapse) == 0;
}

void Mapping::swap(Mapping& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(shared_, other.shared_);
  std::swap(generation_, other.generation_);
}

}  // namespace tailrace::os

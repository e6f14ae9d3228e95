#include "os/frozen_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/mapping.hpp"

namespace tailrace::os {
namespace {

constexpr int frozen_seals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW;

}  // namespace

Fd create_frozen_memory(const char* name, std::size_t size,
                        const std::function<void(std::span<std::byte>)>& fill) {
  const std::string action = fmt::format("cannot create {} bytes of shared memory", size);
  // Trying would raise SIGXFSZ.
  if (size > sealed_memory_limit()) throw SystemError(action + " (see `ulimit -f`)", EFBIG);
  const Fd memory = Fd::open([&] { return ::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(size)) != 0) fail(action);
  {
    const Mapping pages = size == 0 ? Mapping() : Mapping::shared(memory, size, true);
    fill({pages.data(), size});
  }
  if (::fcntl(memory.get(), F_ADD_SEALS, frozen_seals | F_SEAL_SEAL) != 0) {
    fail("cannot make shared memory read-only");
  }
  // Before Linux 6.7, such a file can be mapped shared only through a read-only descriptor.
  const std::string path = fmt::format("/proc/self/fd/{}", memory.get());
  Fd read_only = Fd::open([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC); });
  if (!read_only) fail(action);
  return read_only;
}

bool is_frozen_memory(const Fd& memory, std::uint64_t size) noexcept {
  const int seals = ::fcntl(memory.get(), F_GET_SEALS);
  struct stat status{};
  return seals >= 0 && (seals & frozen_seals) == frozen_seals &&
         (::fcntl(memory.get(), F_GETFL) & O_ACCMODE) == O_RDONLY &&
         ::fstat(memory.get(), &status) == 0 && static_cast<std::uint64_t>(status.st_size) == size;
}

}  // namespace tailrace::os

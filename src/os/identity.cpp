#include "os/identity.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "os/fd.hpp"
#include "os/process.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

constexpr std::size_t short_file_limit = 4096;

/// Up to a byte past the limit.
std::string read_short_file(const std::string& path, struct stat& status) {
  const Fd file = Fd::open([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  std::string text(short_file_limit + 1, '\0');
  const ssize_t size =
      file && ::fstat(file.get(), &status) == 0 ? ::read(file.get(), text.data(), text.size()) : -1;
  if (size < 0) fail("cannot read " + text::quoted(path));
  text.resize(static_cast<std::size_t>(size));
  return text;
}

}  // namespace

std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (id == 0) {
    if (::getrandom(&id, sizeof id, 0) < 0 && errno != EINTR) fail("cannot get random bytes");
  }
  return id;
}

std::string process_label() {
  return fmt::format("{:.40}[{}]", program_invocation_short_name, ::getpid());
}

std::uint64_t directory_token(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  const std::string parent = path.substr(0, slash);
  try {
    struct stat status{};
    const std::string boot = read_short_file("/proc/sys/kernel/random/boot_id", status);
    ::mkdir(parent.c_str(), 0700);
    if (::stat(parent.c_str(), &status) != 0) return 0;
    return fingerprint(
        fmt::format("{} {} {} {}", boot, status.st_dev, status.st_ino, path.substr(slash)));
  } catch (const Error&) {
    return 0;
  }
}

std::uint64_t host_token(const std::string& domain_path) {
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  return fingerprint(
      fmt::format("{} {} {}", directory_token(domain_path), host_name(), network.st_ino));
}

std::uint64_t fingerprint(std::string_view text) noexcept {
  std::uint64_t hash = 0xcbf29ce484222325U;  // FNV-1a
  for (const char letter : text)
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
  return hash;
}

std::string read_secret(const std::string& path) {
  struct stat status{};
  std::string secret = read_short_file(path, status);
  if ((status.st_mode & S_IRWXO) != 0) {
    throw Error(fmt::format("{} is open to all users, so it is no secret: run chmod 600 on it",
                            text::quoted(path)));
  }
  if (secret.size() > short_file_limit)
    throw Error(text::quoted(path) + " is too long for a key: the limit is 4 KiB");
  return secret;
}

std::string environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace tailrace::os

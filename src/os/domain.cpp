#include "os/domain.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/identity.hpp"
#include "os/kill_point.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"

namespace tailrace::os {
namespace {

constexpr std::string_view unnamed_prefix = ".new-";

constexpr std::size_t domain_name_limit = 64;

Fd new_socket(int type) {
  Fd socket = Fd::open([&] { return ::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
  if (!socket) fail("cannot create a socket");
  return socket;
}

/// A socket's address holds 107 bytes, so files are reached through an open descriptor.
sockaddr_un address_through(const Fd& opened, std::string_view rest) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  fmt::format("/proc/self/fd/{}{}", opened.get(), rest)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

/// Whoever can write to the directory can pose as a peer, so it must be ours alone.
void check_private(const Fd& directory, const std::string& path) {
  struct stat status{};
  if (::fstat(directory.get(), &status) != 0) fail("cannot examine " + text::quoted(path));
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error(fmt::format(
        "{} belongs to another user, or others can write to it; a domain is private to one user, "
        "so choose another domain or set TAILRACE_DIR",
        text::quoted(path)));
  }
}

}  // namespace

DomainDirectory::DomainDirectory(std::string_view domain, std::string_view root)
    : name_(domain), root_(root) {
  if (name_.empty()) name_ = environment("TAILRACE_DOMAIN");
  if (name_.empty()) name_ = "default";
  if (!text::is_plain_name(name_, domain_name_limit)) {
    throw InputError(
        fmt::format("{} cannot name a domain: use up to {} letters, digits, '_', '-' and '.', with "
                    "no '.' first",
                    text::quoted(name_), domain_name_limit));
  }
  if (root_.empty()) root_ = environment("TAILRACE_DIR");
  if (root_.empty()) root_ = fmt::format("/tmp/tailrace-{}", ::geteuid());
  path_ = root_ + "/" + name_;
}

Fd DomainDirectory::open(bool create) const {
  for (;;) {
    if (create) {
      if (::mkdir(root_.c_str(), 0700) != 0 && errno != EEXIST) {
        fail("cannot create " + text::quoted(root_));
      }
      if (::mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) {
        fail("cannot create " + text::quoted(path_));
      }
    }
    Fd directory = Fd::open(
        [&] { return ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC); });
    if (directory) {
      check_private(directory, path_);
      return directory;
    }
    if (errno != ENOENT) fail("cannot open the domain's directory " + text::quoted(path_));
    if (!create) return {};
  }
}

Fd DomainDirectory::listen(std::string_view entry, int queue) const {
  // The domain's last member removes the directory as it leaves, which may be just now.
  constexpr int most_tries = 100;
  for (int tries = 1;; ++tries) {
    const Fd directory = open(true);
    Fd socket = new_socket(SOCK_SEQPACKET);
    const std::string unfinished = fmt::format("{}{:016x}", unnamed_prefix, random_id());
    const sockaddr_un address = address_through(directory, "/" + unfinished);
    const int bound =
        ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
    kill_point("connect.bound");
    if (bound == 0 && ::listen(socket.get(), queue == 0 ? SOMAXCONN : queue) == 0 &&
        ::renameat(directory.get(), unfinished.c_str(), directory.get(),
                   std::string(entry).c_str()) == 0) {
      return socket;
    }
    if (errno != ENOENT || tries == most_tries) fail("cannot listen in " + text::quoted(path_));
  }
}

Fd DomainDirectory::connect(std::string_view entry) const { return dial(entry, SOCK_SEQPACKET); }

bool DomainDirectory::is_listening(std::string_view entry) const {
  // A living socket of another type turns a caller away with an error of its own.
  try {
    return static_cast<bool>(dial(entry, SOCK_STREAM));
  } catch (const SystemError& error) {
    if (error.code() != EPROTOTYPE) throw;
    return true;
  }
}

Fd DomainDirectory::dial(std::string_view entry, int type) const {
  const std::string path = fmt::format("{}/{}", path_, entry);
  const Fd file = Fd::open([&] { return ::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC); });
  if (!file && errno == ENOENT) return {};
  if (!file) fail("cannot reach " + text::quoted(path));
  Fd socket = new_socket(type);
  const sockaddr_un address = address_through(file, "");
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return is_own_user(socket) ? std::move(socket) : Fd();
  }
  if (errno != ECONNREFUSED) fail("cannot connect to " + text::quoted(path));
  ::unlink(path.c_str());
  return {};
}

std::vector<std::string> DomainDirectory::list(std::string_view prefix) const {
  std::vector<std::string> entries;
  const Fd directory = open(false);
  if (!directory) return entries;
  alignas(dirent64) std::array<char, 16384> batch{};
  for (ssize_t size = 0; (size = ::getdents64(directory.get(), batch.data(), batch.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(batch.data() + at);
      const std::string_view name = static_cast<const char*>(entry->d_name);
      if (name.starts_with(prefix) && name != "." && name != "..") entries.emplace_back(name);
      at += entry->d_reclen;
    }
  }
  return entries;
}

void DomainDirectory::remove(std::string_view entry) const noexcept {
  ::unlink((path_ + "/").append(entry).c_str());
  ::rmdir(path_.c_str());
}

// Should one be a living process's after all, its listen() finds it gone and starts again.
void DomainDirectory::sweep_unnamed() const {
  for (const std::string& entry : list(unnamed_prefix)) is_listening(entry);
}

void DomainDirectory::sweep() const noexcept {
  try {
    for (const std::string& entry : list("")) {
      if (!entry.starts_with(tally_prefix)) is_listening(entry);
    }
  } catch (const std::exception&) {
    return;  // What is left is harmless, and the next to meet it removes it.
  }
  ::rmdir(path_.c_str());
}

}  // namespace tailrace::os

#include "os/stream_state.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "os/fd.hpp"

namespace tailrace::os {
namespace {

std::size_t queue_length(int socket, unsigned long which) noexcept {
  int bytes = 0;
  return ::ioctl(socket, which, &bytes) == 0 && bytes > 0 ? static_cast<std::size_t>(bytes) : 0;
}

}  // namespace

std::size_t unsent_bytes(int socket) noexcept { return queue_length(socket, SIOCOUTQ); }

std::size_t unread_bytes(int socket) noexcept { return queue_length(socket, SIOCINQ); }

bool is_socket(const std::string& path) noexcept {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode);
}

bool has_listener(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd probe =
      Fd::open([] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
  if (!probe) fail("cannot create a socket");
  return ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno == EAGAIN || errno == EPROTOTYPE;
}

}  // namespace tailrace::os

#pragma once

#include <cstddef>
#include <string>

/// Looks at stream sockets that another library owns.
namespace tailrace::os {

/// What has been written, and has neither reached the peer's host nor, on a Unix socket, been read.
/// 0 if the descriptor is no longer a socket's.
std::size_t unsent_bytes(int socket) noexcept;
/// What has arrived, and has not been read. Likewise.
std::size_t unread_bytes(int socket) noexcept;

bool is_socket(const std::string& path) noexcept;
/// Whether a living process listens at that Unix socket's path. It sees a call that hangs up.
bool has_listener(const std::string& path);

}  // namespace tailrace::os

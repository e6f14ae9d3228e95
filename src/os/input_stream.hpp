#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <tailrace/deadline.hpp>

#include "os/fd.hpp"

namespace tailrace::os {

/// Sleeps until `wanted` or `other` can be read without blocking, if only to report an error or
/// the end. It may return early. Throws Error if `wanted` is not open.
struct Readable {
  bool wanted = false;
  bool other = false;
};
Readable wait_for_either(int wanted, const Fd& other, Deadline deadline);

/// Bytes that can be read only once.
class InputStream {
 public:
  /// A named pipe, or descriptor 0 for "-". It waits for no writer. Throws InputError.
  explicit InputStream(const std::string& path);

  const Fd& descriptor() const noexcept { return fd_; }
  /// Safe to print.
  const std::string& name() const noexcept { return name_; }
  /// Call it only once the descriptor is readable: until then a pipe that has never had a writer
  /// looks as if it had ended. Returns how much it read, or nothing at the end.
  std::optional<std::size_t> read(std::span<std::byte> room) const;
  /// How much a pipe or a socket holds. It is 0 for anything else, whose rest may be vast.
  std::size_t waiting() const noexcept;
  /// Whether a pipe is empty, and its last writer has gone.
  bool has_ended() const noexcept;

 private:
  std::string name_;
  Fd fd_;
};

}  // namespace tailrace::os

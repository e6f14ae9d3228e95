#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "os/fd.hpp"

namespace tailrace::os {

enum class PathKind : std::uint8_t { absent, regular, directory, device, other };

/// What a path leads to, through any symbolic links. Only character devices count as devices.
PathKind kind_of(const std::string& path);

/// Opens nothing.
bool is_named_pipe(const std::string& path) noexcept;

/// Why the file could not be read, or "" if it could. Opens nothing.
std::string why_unreadable(const std::string& path);

/// Why the file could not be made or written, or "" if it could. Opens nothing.
std::string why_unwritable(const std::string& path);

/// An open file. Every failure throws SystemError, with the file's name in its text.
class File {
 public:
  File() = default;

  /// Throws InputError unless the path is a readable regular file.
  static File for_reading(const std::string& path);
  /// Makes the file if it is absent, and never truncates it. If `exclusive`, it must be absent.
  static File for_writing(const std::string& path, bool exclusive);
  /// A named pipe, once it has a reader, or with "-" standard output. It is written in order.
  static File for_streaming(const std::string& path);
  /// A temporary file with all that a named pipe gives, or with "-" standard input. It stops
  /// early if that does not begin with `magic`.
  static File spool(const std::string& path, std::span<const std::byte> magic);
  /// A file with no name in $TMPDIR, or else /var/tmp or /tmp. It goes when it is closed.
  static File temporary();

  explicit operator bool() const noexcept { return static_cast<bool>(fd_); }
  /// The path, made safe to print.
  const std::string& name() const noexcept { return name_; }
  std::uint64_t size() const;
  File duplicate() const;

  /// Fills the pieces in turn, from `offset` on. Throws InputError if the file ends first.
  void read(std::uint64_t offset, std::span<const std::span<std::byte>> pieces) const;
  void read(std::uint64_t offset, std::span<std::byte> bytes) const { read(offset, {&bytes, 1}); }

  /// Writes all of the pieces in turn, from `offset` on, in as few calls as the system allows.
  void write(std::uint64_t offset, std::span<const std::span<const std::byte>> pieces) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    write(offset, {&bytes, 1});
  }

  /// Takes an exclusive lock until the file is closed. Returns false if someone else has it.
  bool try_lock() const;
  void truncate(std::uint64_t size) const;
  /// Waits for the data to reach the disk. Another thread may be writing.
  void sync() const;
  /// Reports the errors that a write may put off.
  void close();
  void sync_and_close() {
    sync();
    close();
  }

 private:
  File(Fd fd, std::string name);

  Fd fd_;
  std::string name_;
  bool regular_ = true;  // A device such as /dev/null cannot be locked, truncated or synced.
  std::uint64_t size_limit_ = 0;
};

}  // namespace tailrace::os

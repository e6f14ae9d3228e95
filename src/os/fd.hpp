#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <tailrace/error.hpp>
#include <utility>

namespace tailrace::os {

/// A system call failed. The text names the action, the cause and any limit that was hit.
class SystemError : public Error {
 public:
  SystemError(std::string_view action, int code);
  int code() const noexcept { return code_; }

 private:
  int code_;
};

/// Throws SystemError for the current errno. `action` reads as in "cannot open its.raw".
[[noreturn]] void fail(std::string_view action);

/// How many forks lie between the first process and this one.
std::uint32_t fork_generation() noexcept;

/// Owns a descriptor. The child of a fork closes every one of them, so that it cannot hide its
/// parent's death from a peer.
class Fd {
 public:
  Fd() noexcept = default;
  Fd(Fd&& other) noexcept
      : number_(std::exchange(other.number_, -1)), generation_(other.generation_) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  /// Owns what `call` returns; no fork can fall in between. `call` must not block. If it returns
  /// -1 the result is empty, and errno is kept.
  static Fd open(const std::function<int()>& call);

  int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }
  /// Whether it is the parent process's. Its number may then stand for something else.
  bool inherited() const noexcept { return generation_ != fork_generation(); }
  void close() noexcept;

 private:
  friend class ForkFence;

  int number_ = -1;
  std::uint32_t generation_ = 0;
};

/// Holds off fork() while a call makes several descriptors. No Fd may be closed under it.
class ForkFence {
 public:
  ForkFence();
  Fd adopt(int number) const;

 private:
  std::unique_lock<std::mutex> lock_;
};

/// The process's limit on open descriptors.
int descriptor_limit() noexcept;

/// The same thing under the lowest free number; empty if there is none.
Fd duplicate(int fd);
inline Fd duplicate(const Fd& fd) { return duplicate(fd.get()); }

}  // namespace tailrace::os

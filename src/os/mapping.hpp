#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "os/fd.hpp"

namespace tailrace::os {

inline constexpr std::size_t page_size = 4096;
inline constexpr std::size_t huge_page_size = std::size_t{2} << 20U;

/// The process's limit on the size of a file, which covers memory files too.
std::size_t sealed_memory_limit() noexcept;

/// An anonymous file whose size is sealed, so that no peer can make a mapping of it fault.
Fd create_sealed_memory(const char* name, std::size_t size);

/// The size of a peer's memory file. Throws Error if it could still shrink.
std::size_t sealed_size(const Fd& memory);

/// Throws Error if this is an ordinary file that ends before those bytes do.
void check_holds(const Fd& file, std::uint64_t offset, std::uint64_t size);

/// Owns a range of address space. The child of a fork does not inherit it.
class Mapping {
 public:
  Mapping() noexcept = default;
  Mapping(Mapping&& other) noexcept { swap(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    Mapping(std::move(other)).swap(*this);
    return *this;
  }
  ~Mapping();

  static Mapping shared(const Fd& memory, std::size_t size, bool writable,
                        std::uint64_t offset = 0);
  static Mapping anonymous(std::size_t size);

  std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

  /// Gives whole pages back to the system, in every process that maps them.
  void discard(std::size_t offset, std::size_t length) const noexcept;

  /// Asks for the huge page at `offset`, which commits all of it. Returns false if there is none.
  bool make_huge(std::size_t offset) const noexcept;

 private:
  static Mapping map(std::size_t size, int protection, int flags, int fd, std::uint64_t offset);
  void swap(Mapping& other) noexcept;

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  bool shared_ = false;
  std::uint32_t generation_ = 0;
};

}  // namespace tailrace::os

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "os/mapping.hpp"

namespace tailrace::detail {

/// A range of memory that buffers point into: a pool's own, or a peer's. Immutable once made.
class Segment {
 public:
  static std::shared_ptr<Segment> create_shared(std::size_t size);
  static std::shared_ptr<Segment> create_heap(std::size_t size);
  /// Maps a peer's segment twice, so that a read-only buffer cannot be written even by mistake.
  /// It takes the descriptor only if it succeeds.
  static std::shared_ptr<Segment> import(std::uint64_t id, os::Fd& memory);

  /// The same in every process that maps it.
  std::uint64_t id() const noexcept { return id_; }
  std::size_t size() const noexcept { return writable_.size(); }
  /// Empty for heap memory, which no other process can map.
  const os::Fd& descriptor() const noexcept { return memory_; }

  std::byte* base(bool writable) const noexcept {
    return writable || read_only_.data() == nullptr ? writable_.data() : read_only_.data();
  }
  std::size_t offset_of(const std::byte* address) const noexcept {
    const auto from = [&](const os::Mapping& mapping) {
      return reinterpret_cast<std::uintptr_t>(address) -
             reinterpret_cast<std::uintptr_t>(mapping.data());
    };
    return from(writable_) < size() ? from(writable_) : from(read_only_);
  }
  void discard(std::size_t offset, std::size_t length) const noexcept {
    writable_.discard(offset, length);
  }
  bool make_huge(std::size_t offset) const noexcept { return writable_.make_huge(offset); }

 private:
  std::uint64_t id_ = 0;
  os::Fd memory_;
  os::Mapping writable_;
  os::Mapping read_only_;
};

}  // namespace tailrace::detail

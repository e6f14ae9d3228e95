#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "os/mapping.hpp"

namespace tailrace::detail {

/// The part of a file that a segment covers, where that is not a pool's own sealed memory.
struct FileWindow {
  std::uint64_t offset = 0;  ///< A multiple of the file's page size.
  std::uint64_t size = 0;
  std::uint64_t writable = 0;
};

/// A range of memory that buffers point into: a pool's, a region's or a peer's. Immutable once
/// made.
class Segment {
 public:
  static std::shared_ptr<Segment> create_shared(std::size_t size);
  static std::shared_ptr<Segment> create_heap(std::size_t size);
  /// Maps a part of any file that can be mapped, for other processes to map too.
  static std::shared_ptr<Segment> over_file(os::Fd file, const FileWindow& window);
  /// As over_file(), for a window that somebody else has mapped at `address`, and goes on owning.
  /// With no file, it is private memory.
  static std::shared_ptr<Segment> over_mapping(std::byte* address, os::Fd file,
                                               const FileWindow& window);
  /// Maps a peer's segment twice, so that a read-only buffer cannot be written even by mistake.
  /// It takes the descriptor only if it succeeds.
  static std::shared_ptr<Segment> import(std::uint64_t id, os::Fd& memory,
                                         const FileWindow& window);

  /// The same in every process that maps it.
  std::uint64_t id() const noexcept { return id_; }
  std::size_t size() const noexcept { return size_; }
  /// Empty for heap memory, which no other process can map.
  const os::Fd& descriptor() const noexcept { return memory_; }
  const FileWindow& window() const noexcept { return window_; }
  bool writable() const noexcept { return window_.size == 0 || window_.writable != 0; }

  std::byte* base(bool writable) const noexcept {
    return writable || read_only_.data() == nullptr ? base_ : read_only_.data();
  }
  std::size_t offset_of(const std::byte* address) const noexcept {
    const auto from = [&](const std::byte* start) {
      return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
    };
    return from(base_) < size_ ? from(base_) : from(read_only_.data());
  }
  void discard(std::size_t offset, std::size_t length) const noexcept {
    primary_.discard(offset, length);
  }
  bool make_huge(std::size_t offset) const noexcept { return primary_.make_huge(offset); }

 private:
  void own(os::Mapping mapping) noexcept;

  std::uint64_t id_ = 0;
  std::byte* base_ = nullptr;
  std::size_t size_ = 0;
  os::Fd memory_;
  FileWindow window_;
  os::Mapping primary_;
  os::Mapping read_only_;
};

}  // namespace tailrace::detail

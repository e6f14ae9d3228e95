#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/bytes.hpp"
#include "os/file.hpp"

namespace tailrace::formats {

/// Looks at a file through a buffer. It reads further ahead the longer the caller stays close to
/// what it last saw, so small records cost few calls and large ones only their headers.
class FileWindow {
 public:
  /// A good size for the views in which to go through a long stretch.
  static constexpr std::size_t stride = std::size_t{256} << 10U;

  /// The file must outlive the window. What is appended to it from now on is not seen.
  explicit FileWindow(const os::File& file) : file_(file), size_(file.size()) {}

  std::uint64_t size() const noexcept { return size_; }

  /// `length` bytes from `offset`, or as many as the file has. Valid until the next call.
  Bytes view(std::uint64_t offset, std::size_t length) {
    if (offset < begin_ || offset + length > end_) return refill(offset, length);
    last_ = offset + length;
    return Bytes(buffer_).subspan(offset - begin_, length);
  }

 private:
  Bytes refill(std::uint64_t offset, std::size_t length);

  const os::File& file_;
  std::uint64_t size_;
  std::vector<std::byte> buffer_;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t last_ = 0;  // Where the last view ended.
  std::size_t ahead_ = 0;
};

/// Reads stretches of a file straight into their places, neighbours with one call.
class ScatterReader {
 public:
  void add(std::uint64_t offset, std::span<std::byte> place);
  /// Fills the places added since the last call.
  void read(const os::File& file);

 private:
  struct Request {
    std::uint64_t offset;
    std::span<std::byte> place;
  };

  std::vector<Request> requests_;
  std::vector<std::span<std::byte>> pieces_;
  std::vector<std::byte> gap_;
};

/// The one wording for a fault in a data file.
std::string fault_at(const os::File& file, std::uint64_t offset, std::string_view cause);

}  // namespace tailrace::formats

// Walks the frames of RFC 8878 and of the LZ4 frame format, block by block.

#include "message/blocks.hpp"

#include <algorithm>
#include <array>

namespace tailrace::codec {
namespace {

/// Reads zeros past the end, and remembers having done so.
class FrameCursor {
 public:
  explicit FrameCursor(std::span<const std::byte> bytes) : bytes_(bytes) {}

  std::uint64_t number(std::size_t width) noexcept {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < width && at_ + i < bytes_.size(); ++i) {
      value |= std::to_integer<std::uint64_t>(bytes_[at_ + i]) << (8 * i);
    }
    skip(width);
    return value;
  }
  void skip(std::size_t count) noexcept { at_ += count; }
  bool overrun() const noexcept { return at_ > bytes_.size(); }
  bool at_end() const noexcept { return at_ == bytes_.size(); }

 private:
  std::span<const std::byte> bytes_;
  std::size_t at_ = 0;
};

SizeBounds walk_zstd(FrameCursor& frame) noexcept {
  constexpr std::uint64_t largest_block = 128 << 10U;
  constexpr std::array<std::size_t, 4> dictionary_width{0, 1, 2, 4};
  constexpr std::array<std::size_t, 4> size_width{0, 2, 4, 8};
  const std::uint64_t descriptor = frame.number(1);
  const bool single_segment = (descriptor & 0x20U) != 0;
  frame.skip((single_segment ? 0 : 1) + dictionary_width[descriptor & 3U] +
             std::max<std::size_t>(size_width[descriptor >> 6U], single_segment ? 1 : 0));
  SizeBounds bounds;
  for (bool last = false; !last && !frame.overrun();) {
    const std::uint64_t header = frame.number(3);
    const std::uint64_t size = header >> 3U;
    const bool repeated = (header >> 1U & 3U) == 1;
    const bool compressed = (header >> 1U & 3U) >= 2;
    last = (header & 1U) != 0;
    bounds.least += compressed ? 0 : size;
    bounds.most += compressed ? largest_block : size;
    frame.skip(repeated ? 1 : size);
  }
  if ((descriptor & 0x04U) != 0) frame.skip(4);  // A checksum.
  return bounds;
}

SizeBounds walk_lz4(FrameCursor& frame) noexcept {
  constexpr std::uint64_t best_ratio = 255;
  constexpr std::uint64_t stored_bit = 0x8000'0000U;
  const std::uint64_t options = frame.number(1);
  const auto optional = [&](unsigned bit, std::size_t width) {
    return (options & bit) != 0 ? width : 0;
  };
  const std::uint64_t largest_block = std::uint64_t{256} << (2 * (frame.number(1) >> 4U & 7U));
  frame.skip(optional(0x08, 8) + optional(0x01, 4) + 1);  // Size, dictionary and checksum.
  SizeBounds bounds;
  for (std::uint64_t header = frame.number(4); header != 0; header = frame.number(4)) {
    const std::uint64_t size = header & ~stored_bit;
    const bool stored = size != header;
    bounds.least += stored ? size : 0;
    bounds.most += stored ? size : std::min(largest_block, size * best_ratio);
    frame.skip(size + optional(0x10, 4));
  }
  frame.skip(optional(0x04, 4));
  return bounds;
}

}  // namespace

std::optional<SizeBounds> size_bounds(Encoding encoding,
                                      std::span<const std::byte> payload) noexcept {
  FrameCursor frame(payload);
  frame.skip(4);  // The magic number.
  const SizeBounds bounds = encoding == Encoding::zstd ? walk_zstd(frame) : walk_lz4(frame);
  if (!frame.at_end()) return std::nullopt;
  return bounds;
}

}  // namespace tailrace::codec

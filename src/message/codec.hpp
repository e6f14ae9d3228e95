#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <tailrace/header.hpp>

/// An encoded payload is one standard zstd or LZ4 frame that states its decoded size.
namespace tailrace::codec {

std::string_view name(Encoding encoding) noexcept;

struct Levels {
  int lowest = 0;
  int highest = 0;
  int usual = 0;
};
Levels levels(Encoding encoding) noexcept;

/// Room that is always enough to compress `size` bytes.
std::size_t bound(Encoding encoding, std::size_t size) noexcept;

/// The size that a payload says it decodes to, if it says. The claim is not checked.
std::optional<std::uint64_t> declared_size(Encoding encoding,
                                           std::span<const std::byte> payload) noexcept;

/// As declared_size(), for a caller about to allocate that much. Throws InputError if the size is
/// not stated, is over `limit`, or is more than a payload of this length could hold.
std::size_t checked_size(Encoding encoding, std::span<const std::byte> payload, std::size_t limit);

/// Keeps its working memory from one payload to the next. One thread at a time.
class Compressor {
 public:
  /// `encoding` is not Encoding::none.
  Compressor(Encoding encoding, int level);
  ~Compressor();

  /// The bytes written, or nothing if `output` is too small, which bound() never is.
  std::optional<std::size_t> compress(std::span<const std::byte> input,
                                      std::span<std::byte> output);

 private:
  struct Contexts;
  Encoding encoding_;
  int level_;
  std::unique_ptr<Contexts> contexts_;
};

/// Keeps its working memory from one payload to the next, and is usable after an error. One thread
/// at a time. `encoding` is never Encoding::none.
class Decompressor {
 public:
  Decompressor();
  ~Decompressor();

  /// Throws InputError unless `input` is one sound frame that fills `output` exactly.
  void decompress(Encoding encoding, std::span<const std::byte> input, std::span<std::byte> output);

  /// Decodes a payload of any size in bounded memory. `read` gives its next piece, or an empty one
  /// at its end. Throws InputError unless it is one sound frame.
  void stream(Encoding encoding, const std::function<std::span<const std::byte>()>& read,
              const std::function<void(std::span<const std::byte>)>& write);

 private:
  struct Contexts;
  std::unique_ptr<Contexts> contexts_;
};

}  // namespace tailrace::codec

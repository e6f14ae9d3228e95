// The devices that change a payload's encoding. Each part goes straight into the pool.

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "device/runtime.hpp"
#include "message/codec.hpp"
#include "stock/devices.hpp"
#include "stock/pool_use.hpp"

namespace tailrace::stock {
namespace {

class Compress final : public Device {
 public:
  Compress() {
    const codec::Levels levels = codec::levels(encoding_);
    level_ = option("level", levels.usual);
    if (level_ < levels.lowest || level_ > levels.highest) {
      reject_option("level", fmt::format("{} has levels from 1 to {}, and faster ones down to {}",
                                         codec::name(encoding_), levels.highest, levels.lowest));
    }
  }

  void on_connect() override { compressor_.emplace(encoding_, level_); }

  void on_message(Message message) override {
    std::size_t held = 0;
    for (Part& part : message) {
      if (part.header.encoding == Encoding::none && !part.payload.empty()) {
        held += compress(part, held);
      }
    }
    send(std::move(message));
  }

 private:
  /// Returns the room that the part now takes, on top of what its message already `held`.
  std::size_t compress(Part& part, std::size_t held) {
    const std::size_t bound = codec::bound(encoding_, part.payload.size());
    const std::size_t room = std::min(bound, memory_ - std::min(held, memory_));
    Buffer packed = allocate(room);
    const auto size = compressor_->compress(part.payload.view(), packed.bytes());
    if (!size) fail_to_fit(*this, part.header.frame, held + bound);
    if (*size >= part.payload.size()) return 0;
    packed.truncate(*size);
    part.payload = std::move(packed);
    part.header.encoding = encoding_;
    // However short it is now, a buffer that began in the pool stays there.
    return room <= inline_limit ? 0 : footprint(std::max(*size, inline_limit + 1));
  }

  const Encoding encoding_ =
      choice_option("codec", {"zstd", "lz4"}, "zstd") == "zstd" ? Encoding::zstd : Encoding::lz4;
  const std::size_t memory_ = detail::memory_of(*this);
  int level_ = 0;
  std::optional<codec::Compressor> compressor_;
};

class Decompress final : public Device {
 public:
  void on_message(Message message) override {
    std::size_t held = 0;
    for (Part& part : message) {
      if (part.header.encoding == Encoding::none) continue;
      try {
        held += decompress(part, held);
      } catch (const InputError& error) {
        throw InputError(fmt::format("frame {}, source {}: {}", part.header.frame,
                                     part.header.source, error.what()));
      }
    }
    send(std::move(message));
  }

 private:
  std::size_t decompress(Part& part, std::size_t held) {
    const Encoding encoding = std::exchange(part.header.encoding, Encoding::none);
    if (part.payload.empty()) return 0;
    const std::size_t size =
        codec::checked_size(encoding, part.payload.view(), std::numeric_limits<std::size_t>::max());
    if (size > inline_limit && held + size > memory_) {
      fail_to_fit(*this, part.header.frame, held + size);
    }
    Buffer plain = allocate(size);
    decompressor_.decompress(encoding, part.payload.view(), plain.bytes());
    part.payload = std::move(plain);
    return footprint(size);
  }

  const std::size_t memory_ = detail::memory_of(*this);
  codec::Decompressor decompressor_;
};

}  // namespace

detail::DeviceType compress_type() { return detail::device_type<Compress>(); }
detail::DeviceType decompress_type() { return detail::device_type<Decompress>(); }

}  // namespace tailrace::stock

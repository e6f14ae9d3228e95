// The devices that change a payload's encoding. Each part goes straight into the pool.

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "device/runtime.hpp"
#include "message/codec.hpp"
#include "message/packing.hpp"
#include "stock/devices.hpp"
#include "stock/pool_use.hpp"

namespace tailrace::stock {
namespace {

class Compress final : public Device {
 public:
  Compress() { read_level(); }

  void on_option(const std::string& key) override {
    key == "level" ? read_level() : Device::on_option(key);
  }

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
  void read_level() {
    const int level = option("level", codec::levels(encoding_).usual);
    const std::string why = detail::compression_fault({encoding_, level});
    if (!why.empty()) reject_option("level", why);
    level_ = level;
  }

  /// Returns the room that the part now takes, on top of what its message already `held`.
  std::size_t compress(Part& part, std::size_t held) {
    const std::size_t bound = codec::bound(encoding_, part.payload.size());
    const std::size_t room = std::min(bound, memory_ - std::min(held, memory_));
    Buffer packed = allocate(room);
    const detail::Shrunk outcome = detail::encode(part, {encoding_, level_}, packed);
    if (outcome == detail::Shrunk::no_room) fail_to_fit(*this, part.header.frame, held + bound);
    if (outcome == detail::Shrunk::no) return 0;
    // However short it is now, a buffer that began in the pool stays there.
    return room <= inline_limit ? 0 : footprint(std::max(part.payload.size(), inline_limit + 1));
  }

  const Encoding encoding_ =
      choice_option("codec", {"zstd", "lz4"}, "zstd") == "zstd" ? Encoding::zstd : Encoding::lz4;
  const std::size_t memory_ = detail::memory_of(*this);
  int level_ = 0;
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
    const Encoding encoding = part.header.encoding;
    if (part.payload.empty()) {
      part.header.encoding = Encoding::none;
      return 0;
    }
    const std::size_t size =
        codec::checked_size(encoding, part.payload.view(), std::numeric_limits<std::size_t>::max());
    if (size > inline_limit && held + size > memory_) {
      fail_to_fit(*this, part.header.frame, held + size);
    }
    detail::decode(part, allocate(size));
    return footprint(size);
  }

  const std::size_t memory_ = detail::memory_of(*this);
};

}  // namespace

detail::DeviceType compress_type() { return detail::device_type<Compress>(); }
detail::DeviceType decompress_type() { return detail::device_type<Decompress>(); }

}  // namespace tailrace::stock

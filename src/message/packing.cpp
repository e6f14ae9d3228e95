#include "message/packing.hpp"

#include <fmt/core.h>

#include "memory/block.hpp"
#include "memory/extents.hpp"
#include "memory/thread_cache.hpp"
#include "message/codec.hpp"

namespace tailrace::detail {
namespace {

struct Codecs {
  codec::Compressor& compressor_for(Compression wanted) {
    if (!compressor || wanted.codec != setting.codec || wanted.level != setting.level) {
      compressor.emplace(wanted.codec, wanted.level);
      setting = wanted;
    }
    return *compressor;
  }

  Compression setting;
  std::optional<codec::Compressor> compressor;
  codec::Decompressor decompressor;
  Codecs* next_spare = nullptr;
};

auto borrow_codecs() {
  using Cache = ThreadCache<Codecs, 1>;
  return std::unique_ptr<Codecs, void (*)(Codecs*)>(Cache::take(), &Cache::give);
}

}  // namespace

std::string compression_fault(Compression compression) {
  if (compression.codec == Encoding::none) return "";
  if (compression.codec > Encoding::lz4) return "the codec must be zstd or lz4";
  const codec::Levels levels = codec::levels(compression.codec);
  if (compression.level >= levels.lowest && compression.level <= levels.highest) return "";
  return fmt::format("{} has levels from 1 to {}, and faster ones down to {}",
                     codec::name(compression.codec), levels.highest, levels.lowest);
}

std::size_t pool_room(std::uint64_t size) noexcept {
  // More than any pool, and small enough to add up over every part of a message.
  constexpr std::uint64_t largest = std::uint64_t{1} << 47U;
  constexpr std::size_t grain = Extents::grain;
  return size <= inline_limit ? 0 : (std::min(size, largest) + grain - 1) / grain * grain;
}

std::size_t room_to_pack(Encoding codec, std::size_t size) noexcept {
  // zstd gives up when it runs out of room. LZ4 will not start without enough for the worst case.
  return codec == Encoding::zstd ? size : codec::bound(codec, size);
}

std::size_t room_to_unpack(Encoding encoding, std::span<const std::byte> payload) noexcept {
  return pool_room(codec::declared_size(encoding, payload).value_or(0));
}

std::size_t room_to_unpack(const Message& message) noexcept {
  std::size_t room = 0;
  for (const auto& [header, payload] : message) {
    if (!is_packed(header)) continue;
    room += room_to_unpack(header.encoding, {BufferAccess::data(payload), payload.size()});
  }
  return room;
}

Shrunk encode(Part& part, Compression compression, Buffer& room) {
  const auto size =
      borrow_codecs()->compressor_for(compression).compress(part.payload.view(), room.bytes());
  if (!size) return Shrunk::no_room;
  if (*size >= part.payload.size()) return Shrunk::no;
  room.truncate(*size);
  std::swap(part.payload, room);
  part.header.encoding = compression.codec;
  return Shrunk::yes;
}

Shrunk pack(Part& part, Compression compression, Buffer& room) {
  const Shrunk outcome = encode(part, compression, room);
  if (outcome != Shrunk::yes) return outcome;
  part.header.flags |= flag::packed;
  if (!room.writable()) BufferAccess::make_read_only(part.payload);
  return outcome;
}

void decode(Part& part, Buffer room) {
  borrow_codecs()->decompressor.decompress(part.header.encoding, part.payload.view(), room.bytes());
  part.payload = std::move(room);
  part.header.encoding = Encoding::none;
}

void unpack(Part& part, Buffer room) {
  const bool writable = part.payload.writable();
  decode(part, std::move(room));
  part.header.flags &= ~flag::packed;
  if (!writable) BufferAccess::make_read_only(part.payload);
}

}  // namespace tailrace::detail

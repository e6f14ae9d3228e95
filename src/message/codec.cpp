#include "message/codec.hpp"

#include <fmt/core.h>
#include <lz4frame.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <new>
#include <tailrace/error.hpp>
#include <vector>

#include "os/text.hpp"

namespace tailrace::codec {
namespace {

using Bytes = std::span<const std::byte>;

template <auto free>
struct Freer {
  void operator()(auto* context) const noexcept { free(context); }
};

[[noreturn]] void refuse(Encoding encoding, std::string_view why) {
  throw InputError(fmt::format("the {} payload is corrupt: {}", name(encoding), why));
}

LZ4F_preferences_t lz4_preferences(std::size_t size, int level) {
  LZ4F_preferences_t preferences{};
  preferences.frameInfo.contentSize = size;
  preferences.compressionLevel = level;
  // Straight from the input to the output, with no buffer in between.
  preferences.autoFlush = 1;
  return preferences;
}

std::uint64_t little_endian(Bytes bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) {
    value = value << 8U | std::to_integer<unsigned>(bytes[i]);
  }
  return value;
}

/// By hand, since liblz4 needs a context for this, and cannot tell "empty" from "not stated".
std::optional<std::uint64_t> lz4_declared_size(Bytes frame) {
  constexpr std::size_t empty_frame_size = 11;
  constexpr std::byte states_size{0x08};
  if (frame.size() < empty_frame_size || little_endian(frame.first(4)) != LZ4F_MAGICNUMBER) {
    return std::nullopt;
  }
  if ((frame[4] & states_size) != std::byte{0}) {
    if (frame.size() < 14) return std::nullopt;
    return little_endian(frame.subspan(6, 8));
  }
  if (little_endian(frame.subspan(7, 4)) == 0) return 0;
  return std::nullopt;
}

}  // namespace

std::string_view name(Encoding encoding) noexcept {
  switch (encoding) {
    case Encoding::none: return "none";
    case Encoding::zstd: return "zstd";
    case Encoding::lz4: return "lz4";
  }
  return "unknown";
}

Levels levels(Encoding encoding) noexcept {
  if (encoding == Encoding::zstd) return {ZSTD_minCLevel(), ZSTD_maxCLevel(), 1};
  return {-65536, LZ4F_compressionLevel_max(), 1};
}

std::size_t bound(Encoding encoding, std::size_t size) noexcept {
  if (encoding == Encoding::zstd) return ZSTD_compressBound(size);
  const LZ4F_preferences_t preferences = lz4_preferences(size, 0);
  return LZ4F_compressFrameBound(size, &preferences);
}

std::optional<std::uint64_t> declared_size(Encoding encoding, Bytes payload) noexcept {
  if (encoding == Encoding::none) return payload.size();
  if (encoding == Encoding::lz4) return lz4_declared_size(payload);
  const std::uint64_t size = ZSTD_getFrameContentSize(payload.data(), payload.size());
  if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR) return std::nullopt;
  return size;
}

std::size_t checked_size(Encoding encoding, Bytes payload, std::size_t limit) {
  const auto size = declared_size(encoding, payload);
  if (!size) refuse(encoding, "it is not a frame that states its decoded size");
  // At best, zstd makes 128 KiB out of four bytes, and LZ4 makes 255 bytes out of one.
  const std::uint64_t best_ratio = encoding == Encoding::zstd ? 32768 : 255;
  if (*size / best_ratio > payload.size()) {
    refuse(encoding, fmt::format("{} bytes cannot decode to {}", payload.size(), *size));
  }
  if (*size > limit) {
    throw InputError(fmt::format("the {} payload decodes to {}, and the limit is {}",
                                 name(encoding), text::bytes(*size), text::bytes(limit)));
  }
  return *size;
}

struct Compressor::Contexts {
  std::unique_ptr<ZSTD_CCtx, Freer<ZSTD_freeCCtx>> zstd;
  std::unique_ptr<LZ4F_cctx, Freer<LZ4F_freeCompressionContext>> lz4;
};

Compressor::Compressor(Encoding encoding, int level)
    : encoding_(encoding), level_(level), contexts_(std::make_unique<Contexts>()) {
  if (encoding == Encoding::zstd) {
    contexts_->zstd.reset(ZSTD_createCCtx());
  } else {
    LZ4F_cctx* context = nullptr;
    LZ4F_createCompressionContext(&context, LZ4F_VERSION);
    contexts_->lz4.reset(context);
  }
  if (!contexts_->zstd && !contexts_->lz4) throw std::bad_alloc();
}

Compressor::~Compressor() = default;

std::optional<std::size_t> Compressor::compress(Bytes input, std::span<std::byte> output) {
  if (encoding_ == Encoding::zstd) {
    const std::size_t size = ZSTD_compressCCtx(contexts_->zstd.get(), output.data(), output.size(),
                                               input.data(), input.size(), level_);
    if (ZSTD_isError(size) == 0) return size;
    if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) return std::nullopt;
    throw Error(fmt::format("zstd cannot compress: {}", ZSTD_getErrorName(size)));
  }
  if (output.size() < bound(encoding_, input.size())) return std::nullopt;
  std::span<std::byte> room = output;
  const auto advance = [&](std::size_t size) {
    if (LZ4F_isError(size) != 0) {
      throw Error(fmt::format("lz4 cannot compress: {}", LZ4F_getErrorName(size)));
    }
    room = room.subspan(size);
  };
  const LZ4F_preferences_t preferences = lz4_preferences(input.size(), level_);
  LZ4F_compressOptions_t options{};
  options.stableSrc = 1;
  LZ4F_cctx* context = contexts_->lz4.get();
  advance(LZ4F_compressBegin(context, room.data(), room.size(), &preferences));
  if (!input.empty()) {
    advance(LZ4F_compressUpdate(context, room.data(), room.size(), input.data(), input.size(),
                                &options));
  }
  advance(LZ4F_compressEnd(context, room.data(), room.size(), &options));
  return output.size() - room.size();
}

struct Decompressor::Contexts {
  /// Readies the encoding's context for a new frame.
  void begin(Encoding encoding) {
    if (encoding == Encoding::zstd) {
      if (!zstd) zstd.reset(ZSTD_createDCtx());
      if (!zstd) throw std::bad_alloc();
      ZSTD_DCtx_reset(zstd.get(), ZSTD_reset_session_only);
    } else if (!lz4 || !lz4_at_rest) {
      // A reset would keep what an unfinished frame still owed of its stated size.
      LZ4F_dctx* context = nullptr;
      LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
      lz4.reset(context);
      if (!lz4) throw std::bad_alloc();
    }
  }

  /// Drops what it used from the front of both spans. Returns true at the end of the frame.
  bool step(Encoding encoding, Bytes& input, std::span<std::byte>& output) {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    std::size_t wanted = 0;
    if (encoding == Encoding::zstd) {
      wanted = ZSTD_decompressStream(zstd.get(), &out, &in);
      if (ZSTD_isError(wanted) != 0) refuse(encoding, ZSTD_getErrorName(wanted));
    } else {
      in.pos = in.size;
      out.pos = out.size;
      wanted = LZ4F_decompress(lz4.get(), out.dst, &out.pos, in.src, &in.pos, nullptr);
      lz4_at_rest = wanted == 0;
      if (LZ4F_isError(wanted) != 0) refuse(encoding, LZ4F_getErrorName(wanted));
    }
    if (wanted != 0 && in.pos == 0 && out.pos == 0) {
      refuse(encoding, input.empty() ? "it ends early" : "it holds more than its stated size");
    }
    input = input.subspan(in.pos);
    output = output.subspan(out.pos);
    return wanted == 0;
  }

  std::unique_ptr<ZSTD_DCtx, Freer<ZSTD_freeDCtx>> zstd;
  std::unique_ptr<LZ4F_dctx, Freer<LZ4F_freeDecompressionContext>> lz4;
  bool lz4_at_rest = true;
  std::vector<std::byte> window;
};

Decompressor::Decompressor() : contexts_(std::make_unique<Contexts>()) {}

Decompressor::~Decompressor() = default;

void Decompressor::decompress(Encoding encoding, Bytes input, std::span<std::byte> output) {
  contexts_->begin(encoding);
  for (bool ended = false; !ended;) ended = contexts_->step(encoding, input, output);
  if (!output.empty()) refuse(encoding, "it holds less than its stated size");
  if (!input.empty()) refuse(encoding, "other bytes follow its frame");
}

void Decompressor::stream(Encoding encoding, const std::function<Bytes()>& read,
                          const std::function<void(Bytes)>& write) {
  contexts_->begin(encoding);
  std::vector<std::byte>& window = contexts_->window;
  window.resize(std::size_t{256} << 10U);
  Bytes input;
  for (bool ended = false; !ended;) {
    if (input.empty()) input = read();
    std::span<std::byte> room = window;
    ended = contexts_->step(encoding, input, room);
    write(Bytes(window).first(window.size() - room.size()));
  }
  if (!input.empty() || !read().empty()) refuse(encoding, "other bytes follow its frame");
}

}  // namespace tailrace::codec

#include "message/codec.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>
#include <random>
#include <tailrace/error.hpp>
#include <vector>

namespace tailrace::codec {
namespace {

using Blob = std::vector<std::byte>;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Random bytes below `spread`, so that a small spread compresses well.
Blob sample(std::size_t size, unsigned spread) {
  std::minstd_rand random(spread);
  Blob bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() % spread);
  return bytes;
}

class Codec : public testing::TestWithParam<Encoding> {
 protected:
  Blob pack(const Blob& plain) {
    Blob packed(bound(encoding, plain.size()));
    packed.resize(compressor.compress(plain, packed).value());
    return packed;
  }

  Blob unpack(const Blob& packed, std::size_t size) {
    Blob plain(size);
    decompressor.decompress(encoding, packed, plain);
    return plain;
  }

  Blob unpack_in_pieces(std::span<const std::byte> packed, std::size_t piece_size) {
    Blob plain;
    const auto read = [&] {
      const auto piece = packed.first(std::min(piece_size, packed.size()));
      packed = packed.subspan(piece.size());
      return piece;
    };
    decompressor.stream(encoding, read, [&](std::span<const std::byte> piece) {
      plain.insert(plain.end(), piece.begin(), piece.end());
    });
    return plain;
  }

  const Encoding encoding = GetParam();
  Compressor compressor{encoding, levels(encoding).usual};
  Decompressor decompressor;
};

TEST_P(Codec, GivesBackAnyPayloadWholeOrInPieces) {
  EXPECT_TRUE(rc::check([&] {
    const Blob plain = sample(*rc::gen::element<std::size_t>(0, 1, 97, 65536, 65537, 300'000),
                              *rc::gen::element(1U, 4U, 256U));
    const Blob packed = pack(plain);
    RC_ASSERT(checked_size(encoding, packed, plain.size()) == plain.size());
    RC_ASSERT((unpack(packed, plain.size()) == plain));
    RC_ASSERT((unpack_in_pieces(packed, *rc::gen::inRange<std::size_t>(1, 100'000)) == plain));
  }));
}

TEST_P(Codec, WritesTheStandardFrameFormatAtEveryEndOfItsLevels) {
  const Blob plain = sample(10'000, 1);
  for (const int level : {levels(encoding).lowest, 0, levels(encoding).highest}) {
    Blob packed(bound(encoding, plain.size()));
    packed.resize(Compressor(encoding, level).compress(plain, packed).value());
    EXPECT_EQ(packed[0], encoding == Encoding::zstd ? std::byte{0x28} : std::byte{0x04});
    EXPECT_EQ(unpack(packed, plain.size()), plain);
  }
}

TEST_P(Codec, SaysWhenTheOutputHasNoRoomAndThenGoesOn) {
  const Blob plain = sample(5000, 256);
  Blob small(1000);
  EXPECT_EQ(compressor.compress(plain, small), std::nullopt);
  EXPECT_EQ(unpack(pack(plain), plain.size()), plain);
}

TEST_P(Codec, RefusesASizeOverTheLimitBeforeAnythingIsAllocated) {
  const Blob packed = pack(sample(1 << 20, 1));
  EXPECT_THAT([&] { checked_size(encoding, packed, 1024); },
              ThrowsMessage<InputError>(HasSubstr("decodes to 1 MiB, and the limit is 1 KiB")));
}

TEST_P(Codec, RefusesASizeThatThePayloadCouldNotHold) {
  Blob packed = pack(sample(1 << 20, 1));
  packed.resize(20);
  EXPECT_THAT([&] { checked_size(encoding, packed, 1 << 30); },
              ThrowsMessage<InputError>(HasSubstr("20 bytes cannot decode to 1048576")));
  EXPECT_THROW(checked_size(encoding, sample(100, 256), 1 << 30), InputError);
}

TEST_P(Codec, RefusesAFrameThatDoesNotFillItsOutputExactlyAndThenGoesOn) {
  const Blob plain = sample(200'000, 4);
  const Blob packed = pack(plain);
  const Blob cut(packed.begin(), packed.end() - 1);
  Blob extended = packed;
  extended.push_back({});
  EXPECT_THROW(unpack(packed, plain.size() - 1), InputError);
  EXPECT_THROW(unpack(packed, plain.size() + 1), InputError);
  EXPECT_THROW(unpack(cut, plain.size()), InputError);
  EXPECT_THROW(unpack(extended, plain.size()), InputError);
  EXPECT_THROW(unpack_in_pieces(cut, 1000), InputError);
  EXPECT_THROW(unpack_in_pieces(extended, 1000), InputError);
  EXPECT_THROW(unpack({}, 0), InputError);
  EXPECT_EQ(unpack(pack({}), 0), Blob());
  EXPECT_EQ(unpack(packed, plain.size()), plain);
}

TEST_P(Codec, RefusesAFrameWhoseStatedSizeWasChanged) {
  Blob packed = pack(sample(200, 4));
  packed[encoding == Encoding::zstd ? 5 : 6] = std::byte{190};
  ASSERT_EQ(declared_size(encoding, packed), 190);
  EXPECT_THROW(unpack(packed, 190), InputError);
  EXPECT_THROW(unpack_in_pieces(packed, 7), InputError);
}

INSTANTIATE_TEST_SUITE_P(Both, Codec, testing::Values(Encoding::zstd, Encoding::lz4),
                         [](const auto& test) { return std::string(name(test.param)); });

}  // namespace
}  // namespace tailrace::codec

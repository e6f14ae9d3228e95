#pragma once

// FlatBuffers that are built in the pool, and verified and read in place. This header needs those
// of FlatBuffers, so <tailrace/tailrace.hpp> leaves it out.
//
//     tailrace::FlatBuilder builder(node);
//     const auto root = CreateEvent(builder, builder.CreateVector(energies));
//     out.send(builder.finish({.frame = 7}, root)).value();
//
//     const Event& event = tailrace::read<Event>(message);

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tailrace/pmr.hpp>

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {

template <class T>
concept FlatTable = std::is_base_of_v<flatbuffers::Table, T>;

template <FlatTable T>
struct FormOf<T> {
  using Element = T;
  static constexpr TypeInfo info{required_name<T>(), Form::flatbuffer, 1,
                                 alignof(flatbuffers::largest_scalar_t)};

  template <class Byte>
  static ConstLike<T, Byte>& view(std::span<Byte> bytes) {
    auto* data = reinterpret_cast<ConstLike<std::uint8_t, Byte>*>(bytes.data());
    if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE || !verify(data, bytes.size())) {
      throw Error("cannot read a part as " + std::string(info.name) + ": its " +
                  std::to_string(bytes.size()) + " bytes fail the FlatBuffers verifier");
    }
    return *reinterpret_cast<ConstLike<T, Byte>*>(
        data + flatbuffers::ReadScalar<flatbuffers::uoffset_t>(data));
  }

  static bool verify(const std::uint8_t* data, std::size_t size) {
    // The usual limit of a million tables would refuse a large buffer that is sound.
    const auto tables = static_cast<flatbuffers::uoffset_t>(std::max<std::size_t>(size, 1000000));
    return flatbuffers::Verifier(data, size, 64, tables).VerifyBuffer<T>(nullptr);
  }
};

/// A base class of FlatBuilder, so that it is made before the builder proper and goes after it.
class FlatAllocator : public flatbuffers::Allocator {
 protected:
  FlatAllocator(Node& node, std::chrono::nanoseconds timeout) : resource_(node, timeout) {}

  PoolResource resource_;
};

}  // namespace detail

/// A FlatBufferBuilder whose memory is the pool's. One thread at a time.
///
/// Each message starts in an allocation of `capacity` bytes, all of which stay in use until the
/// message is let go. If it outgrows that, FlatBuffers moves it to a larger one, which counts in
/// bytes_copied. A full pool is waited for as by PoolResource; after an Error from that, the
/// builder is empty.
class FlatBuilder final : private detail::FlatAllocator, public flatbuffers::FlatBufferBuilder {
 public:
  explicit FlatBuilder(Node& node, std::size_t capacity = std::size_t{64} << 10U,
                       std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max())
      : FlatAllocator(node, timeout),
        FlatBufferBuilder(std::min<std::size_t>(capacity, FLATBUFFERS_MAX_BUFFER_SIZE), this, false,
                          alignment) {}
  FlatBuilder(const FlatBuilder&) = delete;
  FlatBuilder& operator=(const FlatBuilder&) = delete;
  // Now, while deallocate() is still this class's.
  ~FlatBuilder() override { Reset(); }

  /// Takes the place of Finish(). Gives a message of one part, and leaves the builder ready for the
  /// next.
  template <detail::FlatTable T>
  Message finish(Header header, flatbuffers::Offset<T> root,
                 const char* file_identifier = nullptr) {
    if (finished) throw Error("this FlatBuffer is finished already: call finish(), not Finish()");
    if (nested) throw Error("this FlatBuffer has a table or a vector that has not been ended");
    if (root.IsNull() || root.o > GetSize()) {
      throw Error("the root is not in this builder; was it sent already?");
    }
    TrackMinAlign(detail::Traits<T>::info.alignment);
    Finish(root, file_identifier);
    std::size_t size = 0;
    std::size_t unused = 0;
    const std::uint8_t* data = ReleaseRaw(size, unused);
    Buffer payload = detail::ResourceAccess::take(&resource_, data, size);
    Reset();
    payload.split(unused);  // It is built downwards, from the end.
    return detail::labelled<T>(std::move(header), std::move(payload));
  }

 private:
  static constexpr std::size_t alignment = 64;

  // These would let the memory outlive its allocator.
  using FlatBufferBuilder::Release;
  using FlatBufferBuilder::ReleaseRaw;
  using FlatBufferBuilder::Swap;
  using FlatBufferBuilder::SwapBufAllocator;

  std::uint8_t* allocate(std::size_t size) override {
    try {
      if (size >= FLATBUFFERS_MAX_BUFFER_SIZE) throw Error("a FlatBuffer must stay under 2 GiB");
      return static_cast<std::uint8_t*>(resource_.allocate(size, alignment));
    } catch (...) {
      Reset();  // FlatBuffers has already taken the new size for granted.
      throw;
    }
  }

  void deallocate(std::uint8_t* data, std::size_t size) override {
    resource_.deallocate(data, size, alignment);
  }

  std::uint8_t* reallocate_downward(std::uint8_t* data, std::size_t size, std::size_t new_size,
                                    std::size_t built, std::size_t scratch) override {
    std::uint8_t* moved = FlatAllocator::reallocate_downward(data, size, new_size, built, scratch);
    detail::ResourceAccess::count_copy(resource_, built);
    return moved;
  }
};

}  // namespace tailrace
#pragma GCC visibility pop

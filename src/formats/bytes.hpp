#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace tailrace::formats {

using Bytes = std::span<const std::byte>;

static_assert(std::endian::native == std::endian::little,
              "file layouts are copied to and from memory as they are");

/// The little-endian number, or the struct of such numbers, at `offset`.
template <class T>
T load(Bytes bytes, std::size_t offset = 0) {
  T value;
  std::memcpy(&value, bytes.subspan(offset, sizeof(T)).data(), sizeof(T));
  return value;
}

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace tailrace::formats

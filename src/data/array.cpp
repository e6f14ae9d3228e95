// The prefix of an array's payload, as docs/formats.md describes it. Recordings hold it, so it may
// never change.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <tailrace/array.hpp>

#include "data/type_words.hpp"

namespace tailrace::detail {
namespace {

struct ArrayPrefix {
  std::array<char, 4> magic{'T', 'L', 'R', 'A'};
  std::uint32_t rank = 0;
  std::uint64_t element_size = 0;
  std::array<std::uint64_t, array_rank_limit> extents{};
};

static_assert(sizeof(ArrayPrefix) == array_prefix_size &&
              std::has_unique_object_representations_v<ArrayPrefix> &&
              std::endian::native == std::endian::little);

/// With the prefix; nothing if it overflows. An extent of 0 does not excuse the others, whose
/// product is a stride.
std::optional<std::size_t> array_bytes(std::span<const std::uint64_t> extents, std::size_t size) {
  bool empty = false;
  for (const std::uint64_t extent : extents) {
    empty |= extent == 0;
    if (extent != 0 && __builtin_mul_overflow(size, extent, &size)) return std::nullopt;
  }
  if (size > PTRDIFF_MAX - array_prefix_size) return std::nullopt;
  return array_prefix_size + (empty ? 0 : size);
}

std::string shape_words(std::span<const std::uint64_t> extents) {
  std::string words;
  for (const std::uint64_t extent : extents) {
    words += (words.empty() ? "" : " x ") + std::to_string(extent);
  }
  return words;
}

}  // namespace

Result<Buffer> allocate_array(Node& node, const TypeInfo& info,
                              std::span<const std::uint64_t> extents, Deadline deadline) {
  const std::optional<std::size_t> size = array_bytes(extents, info.size);
  if (!size) {
    return Result<>(Status::too_large, fmt::format("the size of {} elements of {} overflows",
                                                   shape_words(extents), info.name));
  }
  Result<Buffer> buffer = node.allocate(*size, deadline);
  if (!buffer) return buffer;
  ArrayPrefix prefix{.rank = static_cast<std::uint32_t>(info.rank), .element_size = info.size};
  std::copy(extents.begin(), extents.end(), prefix.extents.begin());
  std::memcpy(buffer->bytes().data(), &prefix, sizeof prefix);
  return buffer;
}

void read_extents(std::span<const std::byte> payload, const TypeInfo& info,
                  std::span<std::uint64_t> extents) {
  const auto bad = [&](std::string_view why) {
    return Error(fmt::format("cannot read a part as {}: {}", type_words(info), why));
  };
  ArrayPrefix prefix;
  if (payload.size() < sizeof prefix) {
    throw bad(fmt::format("its {} bytes are too few for an array's prefix", payload.size()));
  }
  // A copy, so that what is used is what was checked.
  std::memcpy(&prefix, payload.data(), sizeof prefix);
  if (prefix.magic != ArrayPrefix().magic) throw bad("it does not begin with an array's prefix");
  if (prefix.rank != info.rank || prefix.element_size != info.size) {
    throw bad(fmt::format("its prefix gives {} dimensions, and elements of {} bytes", prefix.rank,
                          prefix.element_size));
  }
  for (const std::uint64_t unused : std::span(prefix.extents).subspan(info.rank)) {
    if (unused != 0) throw bad("its prefix has more extents than dimensions");
  }
  std::copy_n(prefix.extents.begin(), info.rank, extents.begin());
  const std::optional<std::size_t> size = array_bytes(extents, info.size);
  if (!size) throw bad(fmt::format("the size of {} elements overflows", shape_words(extents)));
  if (*size != payload.size()) {
    throw bad(fmt::format("it has {} bytes, and the prefix with {} elements would have {}",
                          payload.size(), shape_words(extents), *size));
  }
}

}  // namespace tailrace::detail

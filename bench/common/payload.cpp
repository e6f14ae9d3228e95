#include "common/payload.hpp"

#include <sys/mman.h>

#if defined(__x86_64__)
#define WIDEST_VECTORS [[gnu::target_clones("avx2", "default")]]
#else
#define WIDEST_VECTORS
#endif

namespace bench {
namespace {

using Lanes [[gnu::vector_size(32)]] = std::uint64_t;

// Four independent vectors a turn leave memory, and not the additions, as the bound.
WIDEST_VECTORS void write_lanes(std::byte* data, std::size_t size, std::uint64_t stamp) {
  auto* lanes = reinterpret_cast<Unaligned<Lanes>*>(data);
  Lanes next = {stamp, stamp + 1, stamp + 2, stamp + 3};
  for (std::size_t index = 0; index < size / sizeof(Lanes); index += 4, next += 16) {
    lanes[index].words = next;
    lanes[index + 1].words = next + 4;
    lanes[index + 2].words = next + 8;
    lanes[index + 3].words = next + 12;
  }
}

WIDEST_VECTORS std::uint64_t sum_lanes(const std::byte* data, std::size_t size) {
  const auto* lanes = reinterpret_cast<const Unaligned<Lanes>*>(data);
  Lanes sum = {};
  for (std::size_t index = 0; index < size / sizeof(Lanes); index += 4) {
    sum += (lanes[index].words + lanes[index + 1].words) +
           (lanes[index + 2].words + lanes[index + 3].words);
  }
  return sum[0] + sum[1] + sum[2] + sum[3];
}

}  // namespace

void write_large(std::byte* data, std::size_t size, std::uint64_t stamp) {
  write_lanes(data, size, stamp);
}

std::uint64_t sum_large(const std::byte* data, std::size_t size) { return sum_lanes(data, size); }

Storage make_storage(std::size_t size) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  const std::size_t alignment = size >= huge_page / 2 ? huge_page : small_size;
  const std::size_t rounded = (size + alignment - 1) / alignment * alignment;
  Storage storage(static_cast<std::byte*>(std::aligned_alloc(alignment, rounded)));
  require(storage != nullptr, "out of memory");
  if (alignment == huge_page) madvise(storage.get(), rounded, MADV_HUGEPAGE);
  std::memset(storage.get(), 0, size);
  return storage;
}

}  // namespace bench

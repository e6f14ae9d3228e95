#pragma once

// The vector kernels that suit this processor. They have a folder to themselves, and so a
// translation unit, since Highway compiles it once for each instruction set.

#include <array>
#include <cstddef>

namespace tailrace::detail::reorg {

struct VectorKernels {
  /// Element j of the source's row i becomes element i of the destination's row j. Pitches are in
  /// bytes. It needs least_row bytes in each row of the destination, and 16 in each of the source.
  using Transpose = void (*)(const std::byte* from, std::size_t from_pitch, std::byte* to,
                             std::size_t to_pitch, std::size_t rows, std::size_t columns);

  /// For elements of 1, 2, 4 and 8 bytes. All are null where there are no vectors.
  std::array<Transpose, 4> narrow{};
  /// The same, two vectors at a time.
  std::array<Transpose, 4> wide{};
  std::size_t least_row = 0;

  /// As memcpy(), past the caches. Other cores may not see it until flush().
  void (*stream)(std::byte* to, const std::byte* from, std::size_t size) = nullptr;
  void (*flush)() = nullptr;
};

const VectorKernels& vector_kernels() noexcept;

}  // namespace tailrace::detail::reorg

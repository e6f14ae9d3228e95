#include "formats/checksum.hpp"

#include <xxhash.h>

#include <memory>
#include <new>

namespace tailrace::formats {

std::uint64_t checksum(Bytes bytes) noexcept { return XXH3_64bits(bytes.data(), bytes.size()); }

std::uint64_t checksum_of_pieces(const std::function<Bytes()>& next) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_64bits_reset(state.get());
  for (Bytes piece = next(); !piece.empty(); piece = next()) {
    XXH3_64bits_update(state.get(), piece.data(), piece.size());
  }
  return XXH3_64bits_digest(state.get());
}

}  // namespace tailrace::formats

#pragma once

#include <cstddef>
#include <cstdint>
#include <tailrace/device.hpp>

/// Keeps a stock device from waiting for memory that only it could free.
namespace tailrace::stock {

/// The room that a buffer takes in its pool.
std::size_t footprint(std::size_t size);

/// A builder holds a frame until it is whole, so a source that cannot hold one would stall it.
void warn_of_large_frame(Device& source, std::uint64_t frame);

/// Throws the Error for a message whose own parts would overfill the pool.
[[noreturn]] void fail_to_fit(Device& device, std::uint64_t frame, std::uint64_t needed);

}  // namespace tailrace::stock

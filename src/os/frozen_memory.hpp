#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "os/fd.hpp"

/// Frozen memory is an anonymous file that no process can write to or resize.
namespace tailrace::os {

/// Has `fill` write the contents, which start as zeros, and then freezes them.
Fd create_frozen_memory(const char* name, std::size_t size,
                        const std::function<void(std::span<std::byte>)>& fill);

/// Whether a peer's descriptor is frozen memory of this size, and can be mapped.
bool is_frozen_memory(const Fd& memory, std::uint64_t size) noexcept;

}  // namespace tailrace::os

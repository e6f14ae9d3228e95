#pragma once

#include <cstdint>
#include <string>

namespace tailrace::os {

/// Nanoseconds since 1970.
std::uint64_t calendar_time() noexcept;

/// Such a time in UTC, as in "2026-03-01T22:15:07.250Z".
std::string iso_time(std::uint64_t nanoseconds);

}  // namespace tailrace::os

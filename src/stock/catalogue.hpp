#pragma once

#include <span>
#include <string_view>
#include <tailrace/device.hpp>

namespace tailrace::stock {

struct Entry {
  std::string_view name;  ///< As a topology's `type` spells it.
  detail::DeviceType type;
};

/// Every device that ships with the program.
std::span<const Entry> catalogue();

}  // namespace tailrace::stock

#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace tailrace {

/// An option that is a size, written as 65536, "64KiB", "64 kib" or "1.5GB".
struct Size {
  std::size_t bytes = 0;
};

namespace detail {

// Each reads the whole of an option's text, or throws InputError saying what was expected.
void parse_option(std::string_view text, bool& value);
void parse_option(std::string_view text, float& value);
void parse_option(std::string_view text, double& value);
void parse_option(std::string_view text, std::string& value);
void parse_option(std::string_view text, Size& value);
void parse_option(std::string_view text, std::chrono::nanoseconds& value);
std::int64_t parse_signed(std::string_view text, std::int64_t low, std::int64_t high);
std::uint64_t parse_unsigned(std::string_view text, std::uint64_t high);

template <std::integral T>
void parse_option(std::string_view text, T& value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::is_signed) {
    value = static_cast<T>(parse_signed(text, Limits::min(), Limits::max()));
  } else {
    value = static_cast<T>(parse_unsigned(text, Limits::max()));
  }
}

}  // namespace detail
}  // namespace tailrace
#pragma GCC visibility pop

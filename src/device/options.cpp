#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <tailrace/error.hpp>
#include <tailrace/options.hpp>

#include "os/text.hpp"

namespace tailrace::detail {
namespace {

struct Unit {
  std::string_view name;
  long double scale;
};

constexpr std::array size_units{
    Unit{"", 1},         Unit{"b", 1},        Unit{"byte", 1},     Unit{"bytes", 1},
    Unit{"kib", 0x1p10}, Unit{"mib", 0x1p20}, Unit{"gib", 0x1p30}, Unit{"tib", 0x1p40},
    Unit{"k", 0x1p10},   Unit{"m", 0x1p20},   Unit{"g", 0x1p30},   Unit{"t", 0x1p40},
    Unit{"kb", 1e3},     Unit{"mb", 1e6},     Unit{"gb", 1e9},     Unit{"tb", 1e12}};

constexpr std::array time_units{Unit{"ns", 1},    Unit{"us", 1e3},   Unit{"µs", 1e3},
                                Unit{"μs", 1e3},  Unit{"ms", 1e6},   Unit{"s", 1e9},
                                Unit{"sec", 1e9}, Unit{"min", 60e9}, Unit{"h", 3600e9}};

[[noreturn]] void expected(std::string_view what, std::string_view text) {
  throw InputError(fmt::format("expected {}, not {}", what, text::quoted(text)));
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

template <class Number, class... Base>
std::optional<Number> whole_number(std::string_view text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

/// Decimal, hexadecimal, or a float such as 1e6 that is exactly a whole number.
template <class Integer>
std::optional<Integer> integer(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with("0x-")) return std::nullopt;
  if (text.starts_with("0x")) return whole_number<Integer>(text.substr(2), 16);
  if (const auto exact = whole_number<Integer>(text)) return exact;
  const auto real = whole_number<double>(text);
  const double lowest = std::is_signed_v<Integer> ? -0x1p53 : 0;
  if (!real || *real != std::floor(*real) || *real < lowest || *real > 0x1p53) return std::nullopt;
  return static_cast<Integer>(*real);
}

/// A number that is not negative, times its unit, if that is under 2^62.
std::optional<long double> quantity(std::string_view text, std::span<const Unit> units) {
  text = trimmed(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || !std::isfinite(number) || number < 0) return std::nullopt;
  const std::string name = text::lower_case(trimmed({end, text.end()}));
  if (number == 0 && name.empty()) return 0;
  for (const Unit& unit : units) {
    if (unit.name == name && number * unit.scale < 0x1p62) return number * unit.scale;
  }
  return std::nullopt;
}

}  // namespace

void parse_option(std::string_view text, bool& value) {
  const std::string word = text::lower_case(trimmed(text));
  if (word != "true" && word != "false") expected("true or false", text);
  value = word == "true";
}

void parse_option(std::string_view text, double& value) {
  const auto number = whole_number<double>(trimmed(text));
  if (!number || !std::isfinite(*number)) expected("a number", text);
  value = *number;
}

void parse_option(std::string_view text, float& value) {
  double wide = 0;
  parse_option(text, wide);
  if (std::abs(wide) > std::numeric_limits<float>::max())
    expected("a number that fits a float", text);
  value = static_cast<float>(wide);
}

void parse_option(std::string_view text, std::string& value) { value = text; }

void parse_option(std::string_view text, Size& value) {
  const auto bytes = quantity(text, size_units);
  if (!bytes) expected(R"(a size such as 65536, "64KiB" or "1.5GB")", text);
  value.bytes = static_cast<std::size_t>(std::llround(*bytes));
}

void parse_option(std::string_view text, std::chrono::nanoseconds& value) {
  const auto count = quantity(text, time_units);
  if (!count) expected(R"(a time with its unit, such as "750ms", "20us" or "2s")", text);
  value = std::chrono::nanoseconds(std::llround(*count));
}

std::int64_t parse_signed(std::string_view text, std::int64_t low, std::int64_t high) {
  const auto value = integer<std::int64_t>(text);
  if (!value || *value < low || *value > high) {
    expected(fmt::format("a whole number from {} to {}", low, high), text);
  }
  return *value;
}

std::uint64_t parse_unsigned(std::string_view text, std::uint64_t high) {
  const auto value = integer<std::uint64_t>(text);
  if (!value || *value > high) expected(fmt::format("a whole number from 0 to {}", high), text);
  return *value;
}

}  // namespace tailrace::detail

#pragma once

#include <cstdint>
#include <string_view>

namespace tailrace::detail {

enum class Pattern : std::uint8_t { push, by_frame, publish, request, pair };

/// As a topology spells it.
constexpr std::string_view to_string(Pattern pattern) noexcept {
  if (pattern == Pattern::push) return "push";
  if (pattern == Pattern::request) return "request";
  if (pattern == Pattern::pair) return "pair";
  return pattern == Pattern::by_frame ? "by-frame" : "publish";
}

}  // namespace tailrace::detail

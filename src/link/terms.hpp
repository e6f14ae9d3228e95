#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tailrace::detail {

enum class Pattern : std::uint8_t { push, by_frame, publish, request, pair };

/// As a topology spells it.
constexpr std::string_view to_string(Pattern pattern) noexcept {
  if (pattern == Pattern::push) return "push";
  if (pattern == Pattern::request) return "request";
  if (pattern == Pattern::pair) return "pair";
  return pattern == Pattern::by_frame ? "by-frame" : "publish";
}

/// A hash of a frame's id picks one of so many slots. They also limit a by-frame channel's
/// receivers.
inline constexpr std::uint32_t frame_slots = 4096;

/// How a by-frame channel's slots are dealt out, from one frame on.
struct FrameTable {
  std::uint64_t from = 0;
  std::vector<std::uint16_t> slots;  ///< The length of each receiver's run. They add up to all.
};

/// How a supervised peer ended for good.
enum class Fate : std::uint8_t {
  finished,  ///< It had all that was meant for it.
  failed,
  lost,  ///< With its host. Others are to do its work.
};

}  // namespace tailrace::detail
